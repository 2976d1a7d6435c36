"""A step that is refused while a later one waits to be offered."""

from collections.abc import Iterator, Sequence
from functools import partial

from stallproof.checks.rules.definitions._examples import CHECK, sequence_model, side_by_side
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.stalls.refusals import (
    GAP_MS,
    can_refuse,
    crashes,
    hangs_or_crashes,
    refusal_cures,
    refusal_trials,
    refuses_a_step,
    when_refused,
)
from stallproof.checks.rules.stalls.rewiring import listed_last
from stallproof.checks.rules.stalls.search import stalls_of
from stallproof.checks.rules.stalls.steps import (
    FlatStep,
    ensembles_in,
    flat_steps,
    last_of,
    longest_wait_ms,
    steps_before,
)
from stallproof.checks.rules.stalls.suspects import StallKind, StallTrial, Suspect
from stallproof.checks.rules.words import some
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.config import Ensemble, System
from stallproof.spec.triton.releases import ReleaseTrait

ENTRY = Entry(
    id="ensemble-refusal-crash",
    level=Level.ERROR,
    summary="One refused step can kill the server (before 26.05)",
    cause="Steps of an ensemble that become ready at the same moment are sent in the order of the config. A step is "
    "refused if its model's queue is at max_queue_size, or if its sequence has paused for longer than the idle "
    "timeout. Before release 26.05, each step that is then skipped gives up a hold on the request that it never "
    "took, so the request is freed while it is still in use.",
    symptom="Under load, or after a client's pause, the server dies with a segmentation fault, or the ensemble stops "
    "answering.",
    cure="Upgrade to 26.05 or later. Or run the steps one after the other, or remove max_queue_size from the step's "
    "model and limit the load in front of the ensemble.",
    example=Example(
        files={
            "models/analyze/config.pbtxt": side_by_side("transcriber", "loudness"),
            "models/transcriber/config.pbtxt": sequence_model(slots=4),
            "models/loudness/config.pbtxt": 'backend: "python"\nmax_batch_size: 1',
        },
        args=(*CHECK, "--triton-version=26.03"),
        cured_args=(*CHECK, "--triton-version=26.05"),
    ),
)


def _suspects(system: System) -> Iterator[Suspect]:
    for name, ensemble in ensembles_in(system):
        steps = flat_steps(system, name)
        for step in steps:
            number = step.path[0]
            # A nested ensemble offers its own first steps at once, so their refusal comes in time too.
            is_offered_at_once = all(each.path[0] != number for each in step.before)
            if not (can_refuse(step.config) and is_offered_at_once and (together := _ready_with(ensemble, number))):
                continue
            setting, when = when_refused(step)
            later = some(ensemble.steps[each].model for each in together)
            yield Suspect(
                nodes=(step.model, name),
                subject=name,
                setting=setting,
                message=f"One request to {name} can kill the server, when its step {step.model} refuses it.\n"
                f"It does so {when}. The ensemble then skips {later}, listed after it, and a release before "
                f"{ReleaseTrait.ENSEMBLE_CRASH.until} frees the request while it is in use.",
                trials=partial(_trials, system, name, step, steps, set(together.values())),
                cures=(listed_last(name, ensemble, number), *refusal_cures(name, ensemble, step)),
            )


def _ready_with(ensemble: Ensemble, number: int) -> dict[int, int | None]:
    """The steps listed after this one that can become ready with it, each with the step whose answer does that."""
    before = steps_before(ensemble)
    own = set(ensemble.steps[number].after)
    found: dict[int, int | None] = {}
    for later in range(number + 1, len(ensemble.steps)):
        theirs = set(ensemble.steps[later].after)
        can_come_last = (own & theirs).difference(*(before[each] for each in own | theirs))
        if can_come_last or not (own or theirs):
            found[later] = min(can_come_last, default=None)
    return found


def _trials(
    system: System, name: str, refused: FlatStep, steps: Sequence[FlatStep], last_ones: set[int | None]
) -> Iterator[StallTrial]:
    for last in last_ones:
        slow = [] if last is None else [last_of(step for step in steps if step.path[0] == last).model]
        yield from refusal_trials(system, name, refused, dict.fromkeys(slow, longest_wait_ms(steps) + GAP_MS))


def _find(deployment: Deployment) -> Iterator[Result]:
    if deployment.has(ReleaseTrait.ENSEMBLE_CRASH):
        yield from stalls_of(StallKind(_suspects, crashes, hangs_or_crashes, refuses_a_step), RULE, deployment)


RULE = Rule(ENTRY, Deployment, _find)
