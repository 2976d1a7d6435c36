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
    summary="A called model waits for ever in the rate limiter's queue, though what it needs is free",
    cause="The instances of all models wait for their resources in one queue. When an instance joins it or gives "
    "resources back, the rate limiter looks at the first in that queue alone. If that one needs what a caller holds, "
    "the called model behind it never runs, and so the caller never ends. The limiter also starts only one instance "
    "each time, so a called model can be left first in the queue with nothing to make the limiter look again. The "
    "models in the way need not be related to the call.",
    symptom="A caller and its callee stop answering, and then other models do. Nothing runs, and readiness still "
    "answers 200.",
    cure="Raise each resource's total with --rate-limit-resource until no instance has to wait, or turn the limiter "
    "off. A finding gives totals that are enough. A server built with the greedy-allocation patch cures it too.",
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
