"""A step that is refused while another step of the same request is under way."""

from collections.abc import Iterator, Sequence
from functools import partial

from stallproof.checks.rules.definitions._examples import CHECK, side_by_side
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.stalls.refusals import (
    GAP_MS,
    can_refuse,
    hangs,
    hangs_or_crashes,
    refusal_cures,
    refusal_trials,
    refuses_a_step,
    when_refused,
)
from stallproof.checks.rules.stalls.search import stalls_of
from stallproof.checks.rules.stalls.steps import FlatStep, beside, ensembles_in, flat_steps, last_of, longest_wait_ms
from stallproof.checks.rules.stalls.suspects import StallKind, StallTrial, Suspect
from stallproof.checks.rules.words import some
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.inputs.scenario import Outcome
from stallproof.spec.results.findings import Level
from stallproof.spec.results.run import Run
from stallproof.spec.triton.config import System
from stallproof.spec.triton.releases import ReleaseTrait

ENTRY = Entry(
    id="ensemble-queue-hang",
    level=Level.ERROR,
    summary="An ensemble never answers if a step is refused while another runs (before 26.02)",
    cause="An ensemble runs side by side the steps that do not wait for each other. A step is refused if its model's "
    "queue is at max_queue_size, or if its sequence has paused for longer than the idle timeout. Before release "
    "26.02, if another step is running then, the ensemble loses count of its steps and never answers.",
    symptom="Under load, or after a client's pause, some requests to the ensemble get neither a result nor an error.",
    cure="Upgrade to 26.05 or later: 26.02 cures the hang, but can leave `ensemble-refusal-crash`. Or run the steps "
    "one after the other, or remove max_queue_size from the step's model and limit the load in front of the ensemble.",
    example=Example(
        files={
            "models/analyze/config.pbtxt": side_by_side("loudness", "speaker"),
            "models/loudness/config.pbtxt": 'backend: "python"\nmax_batch_size: 1',
            "models/speaker/config.pbtxt": """
                backend: "python"
                max_batch_size: 1
                dynamic_batching { default_queue_policy { max_queue_size: 4 } }
                """,
        },
        args=(*CHECK, "--triton-version=25.10"),
        cured_args=(*CHECK, "--triton-version=26.05"),
    ),
)
MOST_TRIED = 8  # of the steps that run beside the refused one


def _suspects(system: System) -> Iterator[Suspect]:
    """A nested ensemble's refusal is an ordinary error to the outer one, so only an ensemble's own steps count."""
    for name, ensemble in ensembles_in(system):
        steps = flat_steps(system, name)
        for step in steps:
            if len(step.path) == 1 and can_refuse(step.config) and (others := beside(ensemble, step.path[0])):
                setting, when = when_refused(step)
                yield Suspect(
                    nodes=(step.model, name),
                    subject=name,
                    setting=setting,
                    message=f"Requests to {name} get no answer at all when its step {step.model} refuses them.\n"
                    f"It does so {when}. If {some(ensemble.steps[n].model for n in others)} is running then, a "
                    f"release before {ReleaseTrait.ENSEMBLE_HANG.until} leaves the ensemble waiting for ever.",
                    trials=partial(_trials, system, name, step, steps, others[:MOST_TRIED]),
                    cures=tuple(refusal_cures(name, ensemble, step)),
                )


def _trials(
    system: System, name: str, refused: FlatStep, steps: Sequence[FlatStep], others: Sequence[int]
) -> Iterator[StallTrial]:
    """The other step runs long. Where it can, the refused one is held back until that has started."""
    for number in others:
        running = [step for step in steps if step.path[0] == number]
        runs_ms = {}
        if only_before_refused := refused.before - running[0].before:
            runs_ms[last_of(only_before_refused).model] = longest_wait_ms(running[0].before) + GAP_MS
        yield from refusal_trials(system, name, refused, runs_ms, outlasting=[step.model for step in running])


def _never_answers(run: Run) -> bool:
    """A request that is freed too early after its first steps leaves a real server up, and the ensemble silent."""
    lost = {name for name, seen in run.observed.items() if seen.outcome is Outcome.CRASHED}
    return hangs(run) or any(each.step_of in lost and each.outcome is Outcome.OK for each in run.log)


def _find(deployment: Deployment) -> Iterator[Result]:
    if deployment.has(ReleaseTrait.ENSEMBLE_HANG):
        yield from stalls_of(StallKind(_suspects, _never_answers, hangs_or_crashes, refuses_a_step), RULE, deployment)


RULE = Rule(ENTRY, Deployment, _find)
