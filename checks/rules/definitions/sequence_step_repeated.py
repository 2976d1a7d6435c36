"""One sequence model in two steps of an ensemble."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from stallproof.checks.rules.definitions._examples import CHECK, in_a_row, sequence_model
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.stalls.rewiring import own_copies
from stallproof.checks.rules.stalls.search import stalls_of
from stallproof.checks.rules.stalls.steps import FlatStep, ensembles_in, idle_ms, sequence_steps
from stallproof.checks.rules.stalls.suspects import StallKind, StallTrial, Suspect, conversation
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.config import System

ENTRY = Entry(
    id="sequence-step-repeated",
    level=Level.ERROR,
    summary="One sequence model serves two steps, so every sequence's last request fails",
    cause="Each step of an ensemble gets the request's sequence id and its END flag. The first step to reach the model "
    "ends the sequence there, so the second is refused as belonging to none. Until then, the two steps also share "
    "one state.",
    symptom="The last request of each sequence fails with an error that asks for the START flag.",
    cure="Give each step a model of its own, such as a copy under another name.",
    example=Example(
        files={
            "models/two_pass/config.pbtxt": in_a_row("smoother", "smoother"),
            "models/smoother/config.pbtxt": sequence_model(slots=4),
        },
        cure={
            "models/two_pass/config.pbtxt": in_a_row("smoother", "resmoother"),
            "models/resmoother/config.pbtxt": sequence_model(slots=4),
        },
        args=CHECK,
    ),
)
PAUSE_MS = 100


def _suspects(system: System) -> Iterator[Suspect]:
    for name, _ in ensembles_in(system):
        steps_of: dict[str, list[FlatStep]] = defaultdict(list)
        for step in sequence_steps(system, name):
            steps_of[step.model].append(step)
        for model, steps in steps_of.items():
            # If all lie within one nested ensemble, the finding is that one's.
            if len({step.path[0] for step in steps}) > 1:
                pause_ms = min(PAUSE_MS, idle_ms(steps[0].config) / 4)
                yield Suspect(
                    nodes=(name, model),
                    subject=model,
                    setting=f"ensemble_scheduling.step.{steps[-1].path[0]}.model_name",
                    message=f"The last request of every sequence to {name} fails, since {model} serves "
                    f"{len(steps)} of its steps.\nThe first of them ends the sequence in {model}, which then refuses "
                    "the next.",
                    trials=partial(_trials, name, pause_ms),
                    cures=[own_copies(name, steps[1:])],
                )


def _trials(name: str, pause_ms: float) -> Iterator[StallTrial]:
    yield StallTrial(tuple(conversation(1, name, [0, pause_ms])))


def _find(deployment: Deployment) -> Iterator[Result]:
    return stalls_of(StallKind(_suspects), RULE, deployment)


RULE = Rule(ENTRY, Deployment, _find)
