"""The claims about the rate limiter, each decided by a search or a proof."""

from collections.abc import Callable, Mapping

from stallproof.checks.audit.evidence import by_proof, by_search
from stallproof.checks.engines.explorer import benches
from stallproof.checks.engines.explorer.benches import Bench, Reduction
from stallproof.checks.engines.proofs import allocation
from stallproof.checks.harness.stepped import Send
from stallproof.spec.properties import DEADLOCK_FREEDOM, NO_STALLED_INSTANCE, NO_STARVATION
from stallproof.spec.protocols.grants import Grants
from stallproof.spec.results.verdicts import Evidence
from stallproof.spec.triton.behaviour import RELEASED, Patch
from stallproof.spec.triton.config import System

GREEDY = RELEASED.plus(Patch.GREEDY_ALLOCATION)


def _bench(about: str, system: System) -> Bench:
    sends = tuple(map(Send, system.models))
    return Bench(about, system, sends, Reduction.LOCAL_STEPS, requests=4, refines=Grants)


_EXAMPLE = _bench("models b and c share a resource, and both call model a", benches.head_of_line())
_UNEQUAL = _bench("three models that need 2, 1 and 1 of a resource of 2", benches.unequal_needs())
_HOLD_AND_WAIT = _bench(
    "model b calls model a, and holds the resource that it needs",
    benches.limited({"a": (1,), "b": (1,)}, 1, {"b": ("a",)}),
)

LIMITER_CLAIMS: Mapping[str, Callable[[], Evidence]] = {
    "top-only-deadlocks": lambda: by_search(_EXAMPLE, DEADLOCK_FREEDOM, RELEASED, claims_violation=True),
    "greedy-cures-example": lambda: by_search(_EXAMPLE, DEADLOCK_FREEDOM, GREEDY, claims_violation=False),
    "greedy-leaves-none-that-fits": lambda: by_proof(
        [allocation.no_stalled_instance(GREEDY)], _UNEQUAL, NO_STALLED_INSTANCE, GREEDY
    ),
    # If the top fits, something is granted; and the first grant can be none but the top.
    "greedy-keeps-priority": lambda: by_proof(
        [allocation.keeps_priority(GREEDY)], _UNEQUAL, NO_STALLED_INSTANCE, GREEDY
    ),
    "greedy-prevents-all-deadlock": lambda: by_search(_HOLD_AND_WAIT, DEADLOCK_FREEDOM, GREEDY, claims_violation=False),
    "greedy-never-starves": lambda: by_search(benches.starvation(), NO_STARVATION, GREEDY, claims_violation=False),
}
