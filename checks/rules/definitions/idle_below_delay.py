"""An idle timeout that ends while a lone request is still held back for a batch."""

from collections.abc import Iterator
from functools import partial
from math import ceil

from stallproof.checks.rules.definitions._examples import one_config
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.sequence_fields import IDLE, with_idle
from stallproof.checks.rules.stalls.search import stalls_of
from stallproof.checks.rules.stalls.steps import flat_steps, idle_ms, lone_delay_us, longest_wait_ms, sequence_steps
from stallproof.checks.rules.stalls.suspects import Cure, StallKind, StallTrial, Suspect, conversation
from stallproof.checks.rules.words import duration
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.config import System

ENTRY = Entry(
    id="idle-below-delay",
    level=Level.WARNING,
    summary="A lone sequence times out while its first request waits for a batch",
    cause="A sequence is idle from the arrival of its last request, even while that request waits. A request that "
    "comes alone sits out the batching delay, and in an ensemble the delay of each step along the way. Where those add "
    "up to max_sequence_idle_microseconds, the sequence is gone before its client has the answer.",
    symptom="On a quiet server, a sequence's second request fails with an error that asks for the START flag. Under "
    "load it works.",
    cure="Raise max_sequence_idle_microseconds well above the delays, or lower them.",
    example=one_config(
        "captioner",
        """
        backend: "python"
        max_batch_size: 4
        sequence_batching {
          max_sequence_idle_microseconds: 500000
          oldest { max_candidate_sequences: 8 max_queue_delay_microseconds: 800000 }
        }
        """,
        ("500000", "5000000"),
    ),
)
PAUSE_MS = 50


def _suspects(system: System) -> Iterator[Suspect]:
    """Each sequence model is reported once: for the slowest way to it, unless its own delay is enough."""
    slowest: dict[str, tuple[float, str]] = {}
    for name in system.models:
        steps = flat_steps(system, name)
        wait_ms = longest_wait_ms(steps)
        for step in steps:
            if step.config.sequences and wait_ms >= idle_ms(step.config):
                slowest[step.model] = max(slowest.get(step.model, (0, name)), (wait_ms, name))
    for model, (longest_ms, entry) in slowest.items():
        config = system.models[model]
        wait_ms = longest_ms
        if lone_delay_us(config) / 1000 >= idle_ms(config):
            wait_ms, entry = lone_delay_us(config) / 1000, model
        holder = "Its batcher holds" if entry == model else f"The batchers along {entry} together hold"
        enough_us = 1_000_000 * ceil(2 * longest_ms / 1000 + 1)
        yield Suspect(
            nodes=(model, entry),
            subject="",
            setting=IDLE,
            message=f"A lone sequence to {entry} is lost after its first request, even with no pause.\n{holder} that "
            f"request for {duration(round(wait_ms * 1000))}, and {model} forgets the sequence "
            f"{duration(round(idle_ms(config) * 1000))} after it arrives.",
            trials=partial(_trials, entry),
            cures=[
                Cure(
                    f"Raise max_sequence_idle_microseconds to {enough_us}, or more for clients that pause. An "
                    "abandoned sequence then keeps its slot for that long.",
                    partial(_with_longer_idle, entry, enough_us),
                    ((model, IDLE, enough_us),),
                )
            ],
        )


def _trials(entry: str) -> Iterator[StallTrial]:
    yield StallTrial(tuple(conversation(1, entry, [0, PAUSE_MS])))


def _with_longer_idle(entry: str, idle_us: int, system: System) -> System:
    """The other steps whose timeouts are too short have findings of their own, with the same cure."""
    wait_ms = longest_wait_ms(flat_steps(system, entry))
    for step in sequence_steps(system, entry):
        system = with_idle(step.model, idle_us, system) if idle_ms(step.config) <= wait_ms else system
    return system


def _find(deployment: Deployment) -> Iterator[Result]:
    return stalls_of(StallKind(_suspects), RULE, deployment)


RULE = Rule(ENTRY, Deployment, _find)
