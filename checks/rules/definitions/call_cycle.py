"""A ring of blocking calls. `deadlocks/` has the search."""

from collections.abc import Iterator

from stallproof.checks.rules.deadlocks.outcomes import DeadlockKind
from stallproof.checks.rules.deadlocks.placement import deadlocks_of
from stallproof.checks.rules.definitions._examples import CHECK, PLAIN_CONFIG, calling
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    id="call-cycle",
    level=Level.ERROR,
    summary="Models call each other in a ring until every instance waits",
    cause="A blocking call keeps its instance. Where calls lead back to the caller, enough requests at once leave "
    "every instance in the ring waiting for another. More instances only raise the number that it takes.",
    symptom="The models in the ring work under light load, and stop for good under a burst. Readiness still "
    "answers 200.",
    cure="Break the ring: send the inner call to a copy of the model that makes no call, or make it from a thread "
    "that outlives execute in a decoupled model. If the source shows a call that never happens, deny it in the "
    "settings file.",
    example=Example(
        files={
            "models/planner/config.pbtxt": PLAIN_CONFIG,
            "models/planner/1/model.py": calling("search"),
            "models/search/config.pbtxt": PLAIN_CONFIG,
            "models/search/1/model.py": calling("planner"),
        },
        cure={"models/search/1/model.py": calling("planner_core"), "models/planner_core/config.pbtxt": PLAIN_CONFIG},
        args=CHECK,
    ),
)


def _find(deployment: Deployment) -> Iterator[Result]:
    return deadlocks_of(DeadlockKind.RING, RULE, deployment)


RULE = Rule(ENTRY, Deployment, _find)
