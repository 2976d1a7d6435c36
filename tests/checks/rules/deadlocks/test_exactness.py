"""The deadlock rules, held to a brute-force search on random small deployments."""

import random

import pytest

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.rules.deadlocks.analysis import find_deadlocks
from stallproof.checks.rules.deadlocks.outcomes import DeadlockKind
from stallproof.spec.triton.behaviour import RELEASED, Patch
from tests.checks.rules.deadlocks.brute_force import can_hang, random_system

RING, RESOURCES, LIMITER = DeadlockKind
DEPLOYMENTS = 150
REQUESTS = 4
MOST_STATES = 4_000


@pytest.mark.parametrize("greedy", [False, True], ids=["released", "greedy"])
def test_no_miss_and_no_false_alarm(greedy):
    behaviour = RELEASED.plus(Patch.GREEDY_ALLOCATION) if greedy else RELEASED
    kinds, undecided = set(), 0
    for seed in range(DEPLOYMENTS):
        system = random_system(random.Random(seed))
        analysis = find_deadlocks(system, behaviour)
        if not analysis.faults:
            undecided += bool(analysis.doubts)
            assert not (any(system.calls.values()) and can_hang(system, greedy, REQUESTS, MOST_STATES)), seed
        for fault in analysis.faults:
            kinds.add(fault.kind)
            scenario = fault.counterexample.scenario
            assert simulate(scenario).violation("deadlock-freedom"), seed
            if len(scenario.requests) <= REQUESTS:
                assert can_hang(system, greedy, len(scenario.requests), 10**6), seed
            if fault.kind != LIMITER and len(scenario.requests) <= REQUESTS:
                assert can_hang(system, True, len(scenario.requests), 10**6), seed
    assert kinds == {RING, RESOURCES} | (set() if greedy else {LIMITER})
    assert undecided <= DEPLOYMENTS // 50
