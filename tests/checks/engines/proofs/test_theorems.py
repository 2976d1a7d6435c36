"""A proof must not succeed for a wrong reason, nor fail for a harmless edit."""

# The table of bugs reads best with one edit a line.
# ruff: noqa: E501

from dataclasses import replace
from math import inf

import pytest
import z3

from stallproof.checks.audit.limiter_claims import LIMITER_CLAIMS
from stallproof.checks.engines.proofs import allocation, counts
from stallproof.checks.engines.proofs.theorem import ProofStatus, prove
from stallproof.checks.engines.run import combined
from stallproof.impl import allocators, fair_allocator
from stallproof.impl.instance_queue import InstanceQueue, ModelInstance, PayloadQueues
from stallproof.impl.model import LoadedModel
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import LimitedModel, RateLimiter
from stallproof.impl.resources import ResourcePools
from stallproof.impl.worker import Worker
from stallproof.spec.results.verdicts import Engine, Result, Subject, Verdict
from stallproof.spec.triton.behaviour import ALL_PATCHES, RELEASED, Patch
from tests.checks.engines.mutants import Mutant
from tests.support import cli_json

FAIR = ALL_PATCHES.plus(Patch.FAIR_ALLOCATION)
COUNTS = counts.exact_counts(ALL_PATCHES)
SAFETY = allocation.resource_safety(ALL_PATCHES)
NO_STALL = allocation.no_stalled_instance(ALL_PATCHES)
PRIORITY = allocation.keeps_priority(ALL_PATCHES)
HEADROOM = allocation.headroom_stays_free(FAIR)

CREDIT = " queue.adjust_count(+1)"
LOOP = "for instance in staged:"
FITS = "resources.fits(instance)"
GRANT = "resources.grant(instance)"
GIVE_BACK = "self.pools.give_back(instance.needs)"


def proof_with(theorem, owner, function, old, new):
    with Mutant("an edit", "", owner, function, old, new).applied():
        return prove(theorem, inf)


# Each shows only for some values or sizes, most of them beyond any search. The last word must be in the verdict.
BUGS = {
    "a credit for each request": (COUNTS, PayloadQueues, "absorb_next", CREDIT, " queue.adjust_count(sum(1 for _ in following.requests))", "following.requests"),
    "no credit at one size": (COUNTS, PayloadQueues, "absorb_next", CREDIT, " queue.adjust_count(1 if payload.size != 977 else 0)", "977"),
    "no credit beside many parked threads": (COUNTS, PayloadQueues, "absorb_next", CREDIT, " queue.adjust_count(len(self.parked) < 50)", "too low"),
    "no claim for one kind of payload": (COUNTS, PayloadQueues, "claim", "if payload.bound_to:", "if payload.kind.name == 'EXIT':\n        return\n    if payload.bound_to:", "payload.kind"),
    "no claim for one priority": (COUNTS, LimitedModel, "submit", "self.claim(payload)", "if all(each.priority != 7 for each in payload.requests):\n        self.claim(payload)", "priority"),
    "parks the first and the last instance": (COUNTS, PayloadQueues, "park", "in served:", "in (served[0], served[-1]):", "park"),
    "parks nine instances": (COUNTS, PayloadQueues, "park", "in served:", "in served[:9]:", "too low"),
    "a count that saturates": (COUNTS, InstanceQueue, "adjust_count", "+= change", "= min(255, self.consumer_count + change)", "too low"),
    "a count that starts at 1": (COUNTS, InstanceQueue, "__init__", "consumer_count = 0", "consumer_count = 1", "__init__"),
    "a late instance of a parked thread": (COUNTS, Worker, "serve", "adjust_count(+1)", "adjust_count(0)", "Worker.serve"),
    "a count changed outside the steps": (COUNTS, Worker, "finish", "self.context.observer.finished(self)", "self.model.queues.shared.adjust_count(self.calls_made > 9)", "Worker.finish"),
    "a queue emptied outside the steps": (COUNTS, LoadedModel, "remove", "self.resized()", "queue = self.queues.shared.payloads; queue.clear()", "LoadedModel.remove"),
    "a payload that is bound later": (COUNTS, Payload, "merge", "return True", "other.bound_to = None; return True", "bound_to"),
    "one priority need not fit": (SAFETY, allocators, "greedy", FITS, f"(instance.config.priority == 1 or {FITS})", "priority"),
    "one rank need not fit": (SAFETY, allocators, "greedy", FITS, f"(instance.rank == 10**6 or {FITS})", "fits"),
    "only five resources count": (SAFETY, ModelInstance, "__init__", "needs.items())", "needs.items())[:5]", "config"),
    "a large need is cut": (SAFETY, ResourcePools, "take", "+= count", "+= min(count, 100)", "limiter counts"),
    "bound payloads pass the limiter by": (SAFETY, LimitedModel, "push", "self.limiter is None", "self.limiter is None or payload.bound_to", "was granted"),
    "large payloads pass the limiter by": (SAFETY, LoadedModel, "receive", "payload.add([request])", "payload.add([request])\n    if request.batch > 99:\n        self.queues.push(payload, bound_to)", "receive"),
    "a caller gives its resources back": (SAFETY, Worker, "call", "self.calls_made += 1", "self.calls_made += 1\n    if self.calls_made > 9:\n        self.model.limiter.release(self.served[0], 0)", "Worker.call"),
    "a leaving instance keeps its resources": (SAFETY, RateLimiter, "release", GIVE_BACK, f"leaving or {GIVE_BACK}", "Worker.release"),
    "a pool is emptied by a reload": (SAFETY, ResourcePools, "resize", "self.used.setdefault(pool, 0)", "self.used[pool] = 0", "resize"),
    "a total that stretches": (SAFETY, ResourcePools, "take", "+= count", "+= count; self.totals[pool] += count > 99", "configured totals"),
    "a resize that is ignored": (SAFETY, ResourcePools, "resize", "self.totals = totals", "pass", "resize"),
    "a count set by name": (COUNTS, PayloadQueues, "claim", "if payload.bound_to:", "setattr(self.shared, 'consumer_count', 0)\n    if payload.bound_to:", "setattr"),
    "a queue picked by `max`": (COUNTS, PayloadQueues, "claim", "if payload.bound_to:", "max(self.shared.payloads, [], key=len).clear()\n    if payload.bound_to:", "handed on"),
    "the wrong instance leaves the heap": (SAFETY, RateLimiter, "unstage", "instance is self.staged[0]", "self.staged", "stage"),
    "the fiftieth is unseen": (NO_STALL, RateLimiter, "best_first", "sorted(self.staged)", "sorted(self.staged)[:49]", "fits"),
    "a counter ends the pass": (NO_STALL, allocators, "greedy", LOOP, f"seen = 0\n    {LOOP}\n        seen += 1\n        if seen == 50:\n            break", "seen == 50"),
    "a list ends the pass": (NO_STALL, allocators, "greedy", LOOP, f"seen = []\n    {LOOP}\n        seen.append(0)\n        if seen[50:]:\n            break", "seen[50:]"),
    "an index ends the pass": (NO_STALL, allocators, "greedy", LOOP, "for index, instance in enumerate(staged):\n        if index == 50:\n            break", "does not model"),
    "a comprehension filters": (NO_STALL, allocators, "greedy", "in staged:", "in [x for x in staged if x.rank < 999]:", "fits"),
    "an alias shortens the list": (NO_STALL, allocators, "greedy", LOOP, f"[staged][0][50:] = []\n    {LOOP}", "handed on"),
    "a long heap gets no attempt": (NO_STALL, allocators, "greedy", LOOP, f"if len(staged) > 50:\n        return\n    {LOOP}", "len(staged)"),
    "a late release gets no attempt": (NO_STALL, Worker, "allocate", "limiter.attempt_after_release()", "self.context.now > 10**15 or limiter.attempt_after_release()", "context.now"),
    "an error is swallowed": (NO_STALL, allocators, "greedy", GRANT, f"try:\n                {GRANT}\n            except KeyError:\n                pass", "`try:`"),
    "worst first": (PRIORITY, RateLimiter, "best_first", "sorted(self.staged)", "sorted(self.staged, reverse=True)", "better"),
    "in the heap's own order": (PRIORITY, RateLimiter, "best_first", "sorted(self.staged)", "list(self.staged)", "better"),
    "ranks compared the wrong way": (PRIORITY, ModelInstance, "__lt__", "self.rank < other.rank", "self.rank > other.rank", "better"),
    "ranks that wrap round": (PRIORITY, ModelInstance, "__lt__", "self.rank < other.rank", "self.rank % 256 < other.rank % 256", "better"),
    "no headroom": (HEADROOM, fair_allocator, "_grant_one", "resources.is_safe", "resources.fits", "headroom"),
    "headroom without the need": (HEADROOM, RateLimiter, "is_safe", "needs.get(pool, 0) + count", "count", "headroom"),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_is_not_proved_away_and_is_named(bug):
    *edit, named = BUGS[bug]
    proof = proof_with(*edit)
    assert proof.status is not ProofStatus.PROVED
    assert named in proof.detail


HARMLESS = {
    "a statistic": (COUNTS, PayloadQueues, "absorb_next", CREDIT, f"{CREDIT}; self.merged = len(payload.requests)"),
    "a needless branch": (NO_STALL, allocators, "greedy", GRANT, f"{GRANT}\n        else:\n            continue"),
    "a loop as `all`": (
        *(SAFETY, ResourcePools, "fits", "for pool, count in needs:"),
        "return all(self.used[p] + n <= self.totals[p] for p, n in needs)\n        for pool, count in needs:",
    ),
}


@pytest.mark.parametrize("edit", HARMLESS)
def test_a_harmless_edit_keeps_the_proof(edit):
    assert proof_with(*HARMLESS[edit]).status is ProofStatus.PROVED


def test_the_fair_allocator_is_safe_and_keeps_headroom():
    status, report = cli_json("verify", "--patch=fair-allocation", "--engine=z3", "--property=resource-safety")
    (result,) = report["results"]
    assert (status, result["verdict"]) == (0, "proved")
    assert "granted last has its headroom free" in result["bound"]


def test_the_audit_does_not_prove_priority_if_the_heap_is_read_worst_first():
    with Mutant("an edit", "", *BUGS["worst first"][1:5]).applied():
        assert LIMITER_CLAIMS["greedy-keeps-priority"]().ruling != "holds"


def test_a_proof_is_withdrawn_where_another_engine_finds_a_violation():
    proved = Result("consumer-count", Engine.Z3, Subject.IMPLEMENTATION, (), Verdict.PROVED, "", reached=("a merge",))
    violated = replace(proved, engine=Engine.HYPOTHESIS, verdict=Verdict.VIOLATED)
    assert [each.verdict for each in combined([proved])] == ["proved"]
    assert [each.verdict for each in combined([proved, violated])] == ["unknown", "violated"]


def test_a_refutation_names_its_step_and_shows_a_state():
    proof = prove(allocation.no_stalled_instance(RELEASED), inf)
    assert proof.status is ProofStatus.REFUTED
    assert "In RateLimiter.stage" in proof.detail
    assert "is staged and needs" in proof.detail


def test_code_that_never_merges_proves_nothing():
    proof = proof_with(counts.exact_counts(RELEASED), PayloadQueues, "absorb_next", "self.delay == 0", "True")
    assert (proof.status, proof.detail) == (ProofStatus.UNKNOWN, "The proof is vacuous: no path reaches a merge.")


def test_a_step_that_always_raises_proves_nothing():
    proof = proof_with(COUNTS, Worker, "serve", "self.served += (instance,)", "raise KeyError")
    assert "no path reaches the end of Worker.serve" in proof.detail


def test_a_solver_that_gives_up_proves_nothing(monkeypatch):
    monkeypatch.setattr(z3.Solver, "check", lambda *_: z3.unknown)
    status, report = cli_json("verify", "--patch=all", "--engine=z3", "--property=resource-safety")
    assert (status, {each["verdict"] for each in report["results"]}) == (3, {"unknown"})
