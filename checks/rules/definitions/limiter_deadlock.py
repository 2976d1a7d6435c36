"""A hang that a better allocator would cure. `deadlocks/` has the search."""

from collections.abc import Iterator

from stallproof.checks.rules.deadlocks.outcomes import DeadlockKind
from stallproof.checks.rules.deadlocks.placement import deadlocks_of
from stallproof.checks.rules.definitions._examples import CHECK, LIMITER_ON, PLAIN_CONFIG, calling, needing
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    id="limiter-deadlock",
    level=Level.ERROR,
    summary="Head-of-line blocking or a lost grant hangs requests",
    cause="The rate limiter keeps the waiting instances of all models in one heap. An attempt looks only at the "
    "top, and grants at most one. A callee can wait behind an instance that cannot run until the callee's own "
    "caller ends, or be left with no further attempt to grant it. The models in the way need not be related "
    "to the call.",
    symptom="A caller and its callee stop answering, and then other models do. Nothing runs, and readiness still "
    "answers 200.",
    cure="Give the resources totals at which no instance has to wait, turn the limiter off, or run a server with "
    "the greedy-allocation patch. A finding offers a change that passes the same analysis.",
    example=Example(
        files={
            "models/summarize/config.pbtxt": needing("workspace"),
            "models/summarize/1/model.py": calling("tokenizer"),
            "models/translate/config.pbtxt": needing("workspace"),
            "models/tokenizer/config.pbtxt": PLAIN_CONFIG,
        },
        args=(*CHECK, LIMITER_ON),
        cured_args=(*CHECK, f"{LIMITER_ON} --rate-limit-resource=workspace:2"),
    ),
)


def _find(deployment: Deployment) -> Iterator[Result]:
    return deadlocks_of(DeadlockKind.LIMITER, RULE, deployment)


RULE = Rule(ENTRY, Deployment, _find)
