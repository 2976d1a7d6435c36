"""A caller whose instances all wait for slots that only they can free."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from stallproof.checks.rules.definitions._examples import calling, edited, sequence_model
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.sequence_fields import CANDIDATES, IDLE
from stallproof.checks.rules.stalls.search import stalls_of
from stallproof.checks.rules.stalls.steps import FlatStep, idle_ms, lone_delay_us, sequence_steps, slots_of
from stallproof.checks.rules.stalls.suspects import Cure, StallKind, StallTrial, Suspect, conversation
from stallproof.checks.rules.subsystems import with_model
from stallproof.checks.rules.words import counted, duration
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.config import ModelConfig, Oldest, SequenceBatching, System

ENTRY = Entry(
    id="caller-waits-for-slot",
    level=Level.WARNING,
    summary="New sequences block the instances that the open sequences need",
    cause="A Python model passes its clients' sequences on to a sequence model, and waits for each answer. When that "
    "model's slots are taken, a call that starts a sequence waits for one, and keeps the caller's instance. Once every "
    "instance waits, the sequences that own the slots cannot send their next request, nor their last.",
    symptom="With more clients than the callee has slots, everything stops for the length of its idle timeout. The "
    "open sequences are then lost, with an error that asks for the START flag.",
    cure="Give the caller a sequence batcher with no more slots than the callee, so that new sequences wait before "
    "they take an instance.",
    example=edited(
        {
            "models/gateway/config.pbtxt": """
                backend: "python"
                max_batch_size: 1
                instance_group { count: 2 kind: KIND_CPU }
                """,
            "models/gateway/1/model.py": calling("decoder", in_its_sequence=True),
            "models/decoder/config.pbtxt": sequence_model(slots=2),
        },
        (
            "KIND_CPU }\n                ",
            f"KIND_CPU }}\n{' ' * 16}sequence_batching {{ max_sequence_idle_microseconds: 5000000 }}\n",
        ),
    ),
)
SPACING_MS = 100


def _suspects(system: System) -> Iterator[Suspect]:
    for caller, callees in system.calls.items():
        config = system.models[caller]
        instances = len(config.instances)
        for callee in callees:
            narrowest = min(sequence_steps(system, callee), key=lambda step: step.slots, default=None)
            if narrowest is None or narrowest.model == caller:
                continue
            if config.sequences and slots_of(config) - instances < narrowest.slots:
                continue  # some instance is always left for the slots' owners
            yield Suspect(
                nodes=(caller, callee, narrowest.model),
                subject=callee,
                setting=None,
                message=f"{caller} stalls, and loses its open sequences, once it has {narrowest.slots + instances} at "
                f"a time.\n{narrowest.model} has {counted(narrowest.slots, 'slot')}. Calls for further sequences wait "
                f"for one and keep the {counted(instances, 'instance')} of {caller}, so the slots' owners cannot go on "
                f"until they are forgotten, after {duration(round(idle_ms(narrowest.config) * 1000))}.",
                trials=partial(_trials, system, caller, callee, narrowest),
                cures=[_admit_fewer(caller, config, narrowest)],
            )


def _trials(system: System, caller: str, callee: str, narrowest: FlatStep) -> Iterator[StallTrial]:
    """The owners start, a newcomer comes to each instance, and then all send their last request."""
    config = system.models[caller]
    clients = narrowest.slots + len(config.instances)
    idle = min(idle_ms(each) for each in (config, narrowest.config) if each.sequences)
    # The scheduler makes one call for an execution, so each request must have an execution to itself.
    apart_ms = min(SPACING_MS, idle / (4 * clients))
    for spacing_ms in dict.fromkeys((apart_ms, apart_ms + lone_delay_us(config) / 1000)):
        times_ms = ([n * spacing_ms, (clients + n) * spacing_ms] for n in range(clients))
        requests = (request for n, times in enumerate(times_ms) for request in conversation(n + 1, caller, times))
        yield StallTrial(tuple(requests), scaled_down=lambda system: replace(system, calls={caller: (callee,)}))


def _admit_fewer(caller: str, config: ModelConfig, narrowest: FlatStep) -> Cure:
    """Oldest's slots do not depend on max_batch_size, so the caller's tensors stay as they are."""
    assert narrowest.config.sequences
    each = max(1, narrowest.slots // len(config.instances))
    sequences = config.sequences or SequenceBatching(idle_us=narrowest.config.sequences.idle_us)
    cost = f"New sequences then wait before they take an instance; at most {each * len(config.instances)} are open."
    edits: list[tuple[str, str, object | None]] = []
    if isinstance(sequences.strategy, Oldest):
        strategy = replace(sequences.strategy, candidates=each)
        words = f"Lower max_candidate_sequences of {caller} to {each}. {cost}"
    else:
        strategy = Oldest(each)
        words = f"Give {caller} `sequence_batching {{ oldest {{ max_candidate_sequences: {each} }} }}`. {cost}"
        edits += [(caller, "dynamic_batching" if config.batching else "sequence_batching.direct", None)]
        edits += [] if config.sequences else [(caller, IDLE, sequences.idle_us)]
    cured = replace(sequences, strategy=strategy)
    return Cure(
        words,
        lambda system: with_model(system, caller, batching=None, sequences=cured),
        (*edits, (caller, CANDIDATES, each)),
    )


def _find(deployment: Deployment) -> Iterator[Result]:
    return stalls_of(StallKind(_suspects, with_calls=True), RULE, deployment)


RULE = Rule(ENTRY, Deployment, _find)
