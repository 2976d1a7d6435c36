"""An ensemble that admits more sequences than one of its later steps can hold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil

from stallproof.checks.rules.definitions._examples import CHECK, in_a_row, sequence_model
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.sequence_fields import CANDIDATES, with_idle
from stallproof.checks.rules.stalls.search import stalls_of
from stallproof.checks.rules.stalls.steps import FlatStep, ensembles_in, idle_ms, longest_wait_ms, sequence_steps
from stallproof.checks.rules.stalls.suspects import Cure, StallKind, StallTrial, Suspect, conversation
from stallproof.checks.rules.subsystems import with_model
from stallproof.checks.rules.words import counted, duration, some
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.config import ModelConfig, Oldest, System

ENTRY = Entry(
    id="sequence-slot-mismatch",
    level=Level.WARNING,
    summary="A sequence step has more slots than a later one, and loses the sequences that wait between them",
    cause="A sequence keeps a slot in each sequence model of an ensemble. One that got a slot in an early step can "
    "find none in a later step, and waits there. Meanwhile the early step hears nothing of it, takes it for idle and "
    "forgets it.",
    symptom="Once more clients are connected than the later step has slots, the extra ones get a slow first answer, "
    "and then an error that asks for the START flag.",
    cure="Give the later step as many slots as the earlier one: more instances, a larger max_batch_size, or with the "
    "Oldest strategy more max_candidate_sequences.",
    example=Example(
        files={
            "models/dictate/config.pbtxt": in_a_row("encoder", "decoder"),
            "models/encoder/config.pbtxt": sequence_model(slots=4),
            "models/decoder/config.pbtxt": sequence_model(slots=2),
        },
        cure={"models/decoder/config.pbtxt": sequence_model(slots=4)},
        args=CHECK,
    ),
)
MOST_ROUNDS = 20  # of requests that keep the slots' owners alive
MARGIN_MS = 500


def _suspects(system: System) -> Iterator[Suspect]:
    """One for each ensemble, at its narrowest step. Where a step before that is as narrow, nobody waits there."""
    for name, _ in ensembles_in(system):
        steps = sequence_steps(system, name)
        earlier = {step: [each for each in steps if each in step.before] for step in steps}
        narrow = [step for step in steps if earlier[step] and step.slots < min(each.slots for each in earlier[step])]
        if not narrow:
            continue
        later = min(narrow, key=lambda step: step.slots)
        first = min(earlier[later], key=lambda step: idle_ms(step.config))
        if len(later.path) > 1 and first.path[0] == later.path[0]:
            continue  # the finding is the nested ensemble's
        widest = max(each.slots for each in earlier[later])
        widened = {step.model: step.config for step in steps if earlier[step] and step.slots < widest}
        yield Suspect(
            nodes=(later.model, first.model, name),
            subject=name,
            setting=_slots_field(later.config),
            message=f"{name} loses sequences once it has more than {later.slots} at a time.\n{first.model} admits "
            f"{first.slots}, and {later.model} has {counted(later.slots, 'slot')}. A sequence that waits for one for "
            f"{duration(round(idle_ms(first.config) * 1000))} is forgotten by {first.model}.",
            trials=partial(_trials, name, steps, first, later),
            cures=[_more_slots(widened, widest)],
        )


def _trials(name: str, steps: Sequence[FlatStep], first: FlatStep, later: FlatStep) -> Iterator[StallTrial]:
    """The owners of the later step's slots keep sending, until the first step has forgotten one more client."""
    round_ms = min(idle_ms(step.config) for step in steps) / 2
    wait_ms = min(idle_ms(first.config), MOST_ROUNDS * round_ms)
    joins_ms = min(round_ms / 2, MARGIN_MS) + longest_wait_ms(later.before)
    rounds = ceil((joins_ms + wait_ms + longest_wait_ms(later.before) + MARGIN_MS / 2) / round_ms)
    times_ms = [n * round_ms for n in range(min(rounds, 4 * MOST_ROUNDS) + 1)]
    # They take turns, so that a real server too runs each request alone.
    apart_ms = min(round_ms / 2, MARGIN_MS) / (later.slots + 1)
    turns = ([each + n * apart_ms for each in times_ms] for n in range(later.slots))
    owners = [request for n, times in enumerate(turns) for request in conversation(n + 1, name, times)]
    trial = StallTrial(
        (*owners, *conversation(later.slots + 1, name, [joins_ms, joins_ms + (round_ms - apart_ms) / 2]))
    )
    if wait_ms < idle_ms(first.config):
        remark = f"The counterexample shortens the idle timeout of {first.model}, to keep it short."
        trial = replace(trial, scaled_down=partial(with_idle, first.model, round(wait_ms * 1000)), remark=remark)
    yield trial


def _slots_field(config: ModelConfig) -> str:
    return CANDIDATES if config.sequences and isinstance(config.sequences.strategy, Oldest) else "max_batch_size"


def _more_slots(configs: Mapping[str, ModelConfig], slots: int) -> Cure:
    each = {model: ceil(slots / len(config.instances)) for model, config in configs.items()}

    def applied_to(system: System) -> System:
        for model, size in each.items():
            sequences = system.models[model].sequences
            if sequences and isinstance(sequences.strategy, Oldest):
                strategy = replace(sequences.strategy, candidates=size)
                system = with_model(system, model, sequences=replace(sequences, strategy=strategy))
            else:
                system = with_model(system, model, max_batch_size=size)
        return system

    edits = tuple((model, _slots_field(configs[model]), size) for model, size in each.items())
    told = some(f"{field.rpartition('.')[2]} of {model} to {size}" for model, field, size in edits)
    words = f"Raise {told}, which gives {slots} slots; the model must have memory for that many sequences."
    # A max_batch_size of 0 says that the model's tensors have no batch dimension, which no edit changes.
    can_edit = all(config.max_batch_size or _slots_field(config) == CANDIDATES for config in configs.values())
    return Cure(words, applied_to, edits if can_edit else ())


def _find(deployment: Deployment) -> Iterator[Result]:
    return stalls_of(StallKind(_suspects), RULE, deployment)


RULE = Rule(ENTRY, Deployment, _find)
