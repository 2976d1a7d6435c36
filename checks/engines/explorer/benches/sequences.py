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


def _send(sequence: int, start: bool = False, end: bool = False) -> Send:
    return Send("m", sequence=sequence, start=start, end=end)


def _in_order(title: str, system: System, sends: tuple[Send, ...], reaches: tuple[Situation, ...]) -> Bench:
    return Bench(title, system, sends, requests=len(sends), in_order=True, reaches=reaches)


def _all(instances: int) -> Iterator[Bench]:
    start_1, start_2, whole_1, whole_2 = (_send(each, True, end) for end in (False, True) for each in (1, 2))
    impatient_2 = start_2._replace(timeout_us=TIMEOUT_US)
    yield _in_order(
        "a Direct sequence batcher with 1 slot, for 2 sequences that may go idle, one with a timeout",
        System({"m": sequence_model(1, 1, Direct())}),
        (start_1, impatient_2, _send(1, end=True), _send(2)),
        (Situation.BACKLOG, Situation.BACKLOG_TIMEOUT, Situation.REAPED, Situation.SEQUENCE_REFUSED),
    )
    yield _in_order(
        "an Oldest sequence batcher with 1 slot, for 2 sequences that may go idle",
        System({"m": sequence_model(1, 1, Oldest())}),
        (start_1, whole_2, _send(1), _send(1, end=True)),
        (Situation.BACKLOG, Situation.REAPED),
    )
    yield _in_order(
        "a Direct sequence batcher with 2 slots and a delay until both have a request, with 2 shapes",
        System({"m": replace(sequence_model(1, 2, Direct(1, DELAY_US)), variable_shape=True)}),
        (start_1, start_2, _send(2), _send(1)._replace(shape=1)),
        (Situation.NULL_REQUEST, Situation.BATCH),
    )
    yield _in_order(
        "an Oldest sequence batcher with 2 slots, a preferred size of 1 and a delay",
        System({"m": sequence_model(1, 2, Oldest(2, (1,), DELAY_US))}),
        (whole_1, whole_2, whole_1),
        (Situation.HAND_OVER, Situation.MERGE),
    )
    limited = replace(sequence_model(2, 2, Direct()), instances=(Instance((Resource("R", 1),)),) * 2)
    yield _in_order(
        "a Direct sequence batcher on 2 instances that share a resource, with requests that it must refuse",
        System({"m": limited}, server=ServerConfig(True)),
        (start_1._replace(batch=2), _send(0, start=True), whole_1, whole_2),
        (Situation.CONTENTION, Situation.SEQUENCE_REFUSED),
    )


BENCHES = BenchFamily(_all)
