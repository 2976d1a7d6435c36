"""Verdicts on hangs and starvation, for allocators whose truth is known."""

import json
from unittest import mock

import pytest

from stallproof.checks.engines.allocators.engine import allocator_tasks
from stallproof.checks.engines.allocators.families import CAMPAIGN, FOUR_MODELS, ONE_POOL, TWO_POOLS, Sketch
from stallproof.checks.engines.allocators.playback import played
from stallproof.checks.engines.allocators.refinement import refinement_gap, unrefined_step
from stallproof.checks.engines.allocators.search import AllocationGraph
from stallproof.checks.engines.allocators.user import UserAllocator
from stallproof.checks.engines.explorer import implementation, protocols
from stallproof.checks.engines.explorer.benches.limiters import contended, unequal_needs
from stallproof.checks.engines.task import VerifyOptions
from stallproof.impl import fair_allocator
from stallproof.impl.model import LoadedModel
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.jobs.executor import InProcess
from stallproof.spec.protocols.allocation import AllocationProtocol
from stallproof.spec.triton.allocator import AllocatorTraits
from stallproof.spec.triton.behaviour import ALL_PATCHES, RELEASED, Patch
from tests.checks.engines.mutants import Mutant
from tests.support import DATA, cli_json
from tools import allocator_campaign

FAIR = ALL_PATCHES.plus(Patch.FAIR_ALLOCATION)
POLICIES = DATA / "allocators" / "policies.py"
HANG, STARVATION = "deadlock-freedom", "no-starvation"


def edited(owner, function, old, new):
    return Mutant("an edit", "", owner, function, old, new).applied()


def results_of(policy, property_id):
    options = VerifyOptions(RELEASED, (property_id,), allocator=UserAllocator(policy))
    return (result for task in allocator_tasks(options) for result in task.work(task))


def violations_on_replay(run, folder):
    (file := folder / "run.json").write_text(json.dumps(run.scenario.to_json()))
    return cli_json("simulate", file)[1]["violations"]


@pytest.mark.parametrize(("policy", "broken"), [("reserve_single_pool", STARVATION), ("ageing", HANG)])
def test_a_fault_is_found_and_replays(policy, broken, tmp_path):
    found = next(each for each in results_of(f"{POLICIES}:{policy}", broken) if each.verdict != "exhausted")
    assert found.verdict == "violated"
    assert broken in violations_on_replay(found.counterexample, tmp_path)
    if broken == HANG:
        reasons = [wait.reason for wait in found.counterexample.waits]
        assert "would fit, but the allocator passed it over at its last attempt" in reasons


@pytest.mark.slow
def test_a_policy_that_goes_by_the_size_of_ranks_is_not_said_to_starve():
    assert {each.verdict for each in results_of(f"{POLICIES}:ageing", STARVATION)} == {"exhausted"}


def test_a_starvation_that_the_scheduler_does_not_play_is_not_reported():
    system = Sketch(((2, (2, 1, 1)),), ((), (), ())).system()
    greedy = VerifyOptions(ALL_PATCHES)
    assert played(STARVATION, system, 0, greedy)
    with edited(RateLimiter, "attempt", "self.best_first()", "self.best_first()[:1]"):
        assert played(STARVATION, system, 0, greedy) is None


CHAIN = ((1,), (2,), ())
TWO_CALLERS = Sketch(((2, (1, 1, 1)),), ((2,), (2,), ()))
CALLER_AND_RIVAL = Sketch(((1, (1, 0, 1)),), ((1,), (), ()))
UNEQUAL = Sketch(((2, (1, 1, 2)),), ((), (), ()))
THREE_RIVALS = Sketch(((1, (0, 1, 1, 1)),), ((), (), (), ()))
TWO_CALLEES = Sketch(((1, (0, 0, 1)), (1, (0, 1, 0))), ((1, 2), (), ()))


def dropping(old, new, function="_grant_one"):
    return lambda: edited(fair_allocator, function, old, new)


def without_the_extra_attempt():
    return mock.patch.object(fair_allocator.fair, "traits", AllocatorTraits(cures_hold_and_wait=True))


# For each clause of the rule: how it is dropped, a system on which that shows, and what goes wrong.
CLAUSES = {
    "headroom": (dropping("resources.is_safe", "resources.fits"), TWO_CALLERS, HANG),
    "awaited instances pass a drain": (dropping(" or instance.awaited", ""), CALLER_AND_RIVAL, HANG),
    "an attempt when a call is queued": (without_the_extra_attempt, CALLER_AND_RIVAL, HANG),
    "draining": (dropping("oldest_overdue is not None", "False"), UNEQUAL, STARVATION),
    "the oldest goes first": (dropping("in passes.items()", "in reversed(passes.items())"), THREE_RIVALS, STARVATION),
    "a drain passes everybody": (dropping("draining or _takes_from", "_takes_from"), THREE_RIVALS, STARVATION),
    "headroom can be passed": (dropping(", *other.headroom)", ",)", "_takes_from"), TWO_CALLEES, STARVATION),
}


@pytest.mark.slow
@pytest.mark.parametrize("clause", CLAUSES)
def test_dropping_a_clause_of_the_fair_rule_is_caught_by_a_system_that_verify_searches(clause):
    drop, sketch, broken = CLAUSES[clause]
    searched = (each.canonical() for family in (ONE_POOL, TWO_POOLS, FOUR_MODELS) for each in family.sketches())
    assert sketch.canonical() in searched
    with drop():
        graph = AllocationGraph(AllocationProtocol(sketch.system(), fair_allocator.fair))
        assert graph.hang if broken == HANG else graph.starvation()
        assert played(broken, sketch.system(), 0, VerifyOptions(FAIR)).violation(broken)


@pytest.mark.slow
def test_a_sample_of_the_campaign():
    assert sum(count for _, count in CAMPAIGN.systems(with_hold_and_wait=True)) == 4_067
    totals = allocator_campaign.campaign(InProcess(), every=23)
    assert allocator_campaign.as_expected(totals)


@pytest.mark.parametrize("behaviour", [RELEASED, ALL_PATCHES, FAIR], ids=["released", "greedy", "fair"])
def test_the_scheduler_refines_the_protocol(behaviour):
    chain = Sketch(((2, (1, 0, 1)),), CHAIN).system()
    two_instances = Sketch(((2, (1, 1)),), ((1,), ()), doubled=1).system()
    for system in (chain, two_instances):
        assert unrefined_step(system, 3, VerifyOptions(behaviour)) is None


@pytest.mark.parametrize(
    "edit",
    [
        (RateLimiter, "attempt_after_release", "self.attempt()", "pass"),
        (RateLimiter, "attempt_for_queued_call", "self.attempt()", "pass"),
        (LoadedModel, "has_queued_call", "payloads = ", "return False\n    payloads = "),
    ],
    ids=lambda edit: edit[1],
)
def test_a_scheduler_that_tells_the_allocator_less_does_not_refine_it(edit):
    with edited(*edit):
        assert "is none of the protocol's" in refinement_gap(VerifyOptions(FAIR), whole_api=True)


def test_the_scheduler_and_the_protocol_tell_an_allocator_the_same():
    assert refinement_gap(VerifyOptions(FAIR), whole_api=True) is None


def test_the_fair_allocator_is_not_held_to_the_protocol_of_the_upstream_ones():
    options = VerifyOptions(FAIR, ("resource-safety",))
    task = implementation.task_for(contended("unequal needs", unequal_needs(), 3), options)
    assert [result.verdict for result in task.work(task)] == ["exhausted"]
    assert not any(each.properties for each in protocols.tasks(options))
