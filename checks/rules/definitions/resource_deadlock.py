"""Callers that hold what their callees need. `deadlocks/` has the search."""

from collections.abc import Iterator

from stallproof.checks.rules.deadlocks.outcomes import DeadlockKind
from stallproof.checks.rules.deadlocks.placement import deadlocks_of
from stallproof.checks.rules.definitions._examples import CHECK, LIMITER_ON, PLAIN_CONFIG, calling, needing
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    id="resource-deadlock",
    level=Level.ERROR,
    summary="Callers hold what their callees need; greedy allocation does not cure it",
    cause="An instance keeps its rate-limiter resources while it waits for a call. Callers can take so much of a "
    "resource that their callee never fits. By default a resource's total is the largest need of one instance, "
    "so a single request can be enough.",
    symptom="Requests to the caller never end, nor do those to any model that needs the same resource. Readiness "
    "still answers 200.",
    cure="Take the resource off the caller, or raise its total with --rate-limit-resource until the callee fits "
    "beside every caller. An ensemble in the caller's place holds nothing while its steps run. The "
    "fair-allocation patch cures it too, if one caller and its callees fit in the total together.",
    example=Example(
        files={
            "models/summarize/config.pbtxt": needing("workspace"),
            "models/summarize/1/model.py": calling("tokenizer"),
            "models/tokenizer/config.pbtxt": needing("workspace"),
        },
        cure={"models/summarize/config.pbtxt": PLAIN_CONFIG},
        args=(*CHECK, LIMITER_ON),
    ),
)


def _find(deployment: Deployment) -> Iterator[Result]:
    return deadlocks_of(DeadlockKind.RESOURCES, RULE, deployment)


RULE = Rule(ENTRY, Deployment, _find)
