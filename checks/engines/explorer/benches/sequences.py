"""Benches of one model with a sequence batcher."""

from collections.abc import Iterator
from dataclasses import replace

from stallproof.checks.engines.explorer.benches._bench import DELAY_US, TIMEOUT_US, Bench, BenchFamily
from stallproof.checks.harness.stepped import Send
from stallproof.spec.situations import Situation
from stallproof.spec.triton.config import (
    Direct,
    Instance,
    ModelConfig,
    Oldest,
    Resource,
    SequenceBatching,
    ServerConfig,
    System,
)

IDLE_US = 400_000  # less than a tick, and more than the delay


def sequence_model(
    instances: int, max_batch_size: int, strategy: Direct | Oldest, idle_us: int = IDLE_US
) -> ModelConfig:
    return ModelConfig(max_batch_size, (Instance(),) * instances, sequences=SequenceBatching(strategy, idle_us))


def first(sequence: int, **more: int) -> Send:
    return Send("m", sequence=sequence, start=True)._replace(**more)  # type: ignore[arg-type]


def middle(sequence: int) -> Send:
    return Send("m", sequence=sequence)


def last(sequence: int) -> Send:
    return Send("m", sequence=sequence, end=True)


def whole(sequence: int) -> Send:
    return Send("m", sequence=sequence, start=True, end=True)


def _in_order(title: str, system: System, sends: tuple[Send, ...], *reaches: Situation) -> Bench:
    return Bench(title, system, sends, requests=len(sends), in_order=True, reaches=reaches)


def _all(instances: int) -> Iterator[Bench]:
    for name, strategy in (("Direct", Direct()), ("Oldest", Oldest())):
        yield _in_order(
            f"{name} with 1 slot, for 2 sequences that may go idle, one with a timeout",
            System({"m": sequence_model(1, 1, strategy)}),
            (first(1), first(2, timeout_us=TIMEOUT_US), last(1), middle(2)),
            *(Situation.BACKLOG, Situation.BACKLOG_TIMEOUT, Situation.REAPED, Situation.SEQUENCE_REFUSED),
        )
    yield _in_order(
        "Direct with 2 slots and a delay until both are ready, with 2 shapes",
        System({"m": replace(sequence_model(1, 2, Direct(1, DELAY_US)), variable_shape=True)}),
        (first(1), first(2), middle(2), Send("m", shape=1, sequence=1)),
        *(Situation.NULL_REQUEST, Situation.BATCH),
    )
    yield _in_order(
        "Oldest with 2 slots, a preferred size of 1 and a delay",
        System({"m": sequence_model(1, 2, Oldest(2, (1,), DELAY_US))}),
        (first(1), whole(2), last(1)),
        *(Situation.HAND_OVER, Situation.MERGE),
    )
    limited = replace(sequence_model(2, 2, Direct()), instances=(Instance((Resource("R", 1),)),) * 2)
    yield _in_order(
        "Direct on 2 instances that share a resource, with requests that it must refuse",
        System({"m": limited}, server=ServerConfig(True)),
        (first(1, batch=2), first(0), whole(1), whole(2), whole(1)),
        *(Situation.CONTENTION, Situation.SEQUENCE_REFUSED),
    )


BENCHES = BenchFamily(_all)
