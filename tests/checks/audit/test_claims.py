import pytest

from stallproof.checks.audit.claims import CLAIMS, decide
from stallproof.impl import allocators
from stallproof.impl.instance_queue import PayloadQueues
from tests.checks.engines.mutants import BY_NAME, Mutant
from tests.support import cli_json

REFUTED = {
    "extra-k-leaks-k-minus-1",
    "load-alone-stalls",
    "zero-timeout-is-enough",
    "greedy-prevents-all-deadlock",
    "greedy-never-starves",
    "pooled-exact-with-ensembles",
}
CREDITED = "if Patch.CREDIT_MERGES in self.context.patches:"
ALWAYS_CREDITS = Mutant("always credits", "", PayloadQueues, "absorb_next", CREDITED, "if True:")
ALWAYS_BOTH = Mutant(
    "credits both", "", PayloadQueues, "absorb_next", "Patch.CREDIT_BOTH_QUEUES in", "Patch.CREDIT_MERGES in"
)
LEAKS_TWICE = Mutant(
    "leaks twice", "", PayloadQueues, "absorb_next", CREDITED, f"queue.adjust_count(-1)\n        {CREDITED}"
)
LEAKS_ALONE = Mutant("leaks alone", "", PayloadQueues, "claim", "shared.adjust_count(-1)", "shared.adjust_count(-2)")
COUNT_LOCK_FIRST = Mutant(
    "count lock first", "", PayloadQueues, "push", "with self.lock:", "with self.shared.count_lock, self.lock:"
)
NO_SKIPPING = Mutant("no skipping", "", allocators, "greedy", "in staged:", "in staged[:1]:")


def test_every_claim_is_decided_with_evidence():
    status, report = cli_json("audit")
    assert status == 0
    assert {claim["id"]: claim["verdict"] for claim in report["claims"]} == {
        name: "refuted" if name in REFUTED else "holds" for name in CLAIMS
    }
    assert len(report["claims"]) == 23
    assert all(claim["evidence"] for claim in report["claims"])


@pytest.mark.parametrize(
    ("claim", "change"),
    [
        ("merge-leaks", ALWAYS_CREDITS),
        ("total-k-leaks-k-minus-1", LEAKS_TWICE),
        ("needs-two-instances", LEAKS_ALONE),
        ("load-alone-stalls", LEAKS_TWICE),
        ("scale-down-stalls", ALWAYS_CREDITS),
        ("zero-timeout-is-enough", ALWAYS_CREDITS),
        ("credit-restores-count", BY_NAME["no credit"]),
        ("no-over-credit", BY_NAME["credit twice"]),
        ("credit-keeps-lock-order", COUNT_LOCK_FIRST),
        ("residual-drift", ALWAYS_BOTH),
        ("both-queues-balance", BY_NAME["credit the wrong queue"]),
        ("greedy-cures-example", BY_NAME["stop at the first misfit"]),
        ("greedy-leaves-none-that-fits", BY_NAME["stop after one grant"]),
        ("greedy-never-starves", NO_SKIPPING),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_verdict_is_reversed_when_the_model_does(claim, change):
    with change.applied():
        assert decide(claim).ruling == ("holds" if claim in REFUTED else "refuted")
