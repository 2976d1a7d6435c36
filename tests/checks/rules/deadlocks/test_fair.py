"""`check --patch fair-allocation`."""

import json
import random
from dataclasses import replace

import pytest

from stallproof.checks.engines.explorer.benches import limited
from stallproof.checks.harness.simulator import simulate
from stallproof.checks.rules.deadlocks.analysis import find_deadlocks
from stallproof.checks.rules.deadlocks.confirm import hang_at_random
from stallproof.checks.rules.deadlocks.cures import resource_cures
from stallproof.checks.rules.deadlocks.outcomes import DeadlockKind
from stallproof.spec.triton.behaviour import RELEASED, Patch
from stallproof.spec.triton.config import Batching, QueuePolicy
from tests.checks.rules.deadlocks.brute_force import random_system
from tests.support import DATA, cli_json

FAIR = RELEASED.plus(Patch.FAIR_ALLOCATION)


@pytest.mark.parametrize("case", ["limiter-bystander", "limiter-head-of-line", "limiter-lost-grant"])
def test_each_limiter_deadlock_is_gone(case, tmp_path):
    command = ("check", DATA / "cases" / case / "models", "--server-args=--rate-limit=execution_count")
    hang = next(each for each in cli_json(*command)[1]["findings"] if each["rule"] == "limiter-deadlock")
    status, report = cli_json(*command, "--patch=fair-allocation")
    assert (status, report["undecided"]) == (0, [])
    (file := tmp_path / "hang.json").write_text(json.dumps(hang["counterexample"]))
    assert cli_json("simulate", file, "--patch=fair-allocation")[1]["violations"] == []


def test_hold_and_wait_is_cured_where_the_totals_allow():
    system = limited({"b": (1, 1), "a": (1,)}, 2, {"b": ("a",)})
    (fault,) = find_deadlocks(system, RELEASED.plus(Patch.GREEDY_ALLOCATION)).faults
    assert not simulate(replace(fault.counterexample.scenario, behaviour=FAIR)).violations
    assert find_deadlocks(system, FAIR) == find_deadlocks(limited({}, 1, {}), FAIR)
    assert "fair-allocation" in list(resource_cures([system], RELEASED, ["R"]))[-1].words


def test_need_and_headroom_past_a_total_are_reported_where_they_arise():
    system = limited({"top": (0,), "b": (1, 1, 1), "a": (2,)}, 2, {"top": ("b",), "b": ("a",)})
    (fault,) = find_deadlocks(system, FAIR).faults
    assert (fault.kind, fault.models) == (DeadlockKind.RESOURCES, ("b", "a"))
    assert "It needs 1, its calls to a need 2 more, and there are 2." in fault.message
    assert "waits for 2 more of R" in fault.counterexample.waits[0].reason
    assert any("--rate-limit-resource=R:3" in cure.words for cure in resource_cures([system], FAIR, ["R"]))


def test_a_ring_that_timeouts_open_is_left_undecided_if_it_has_needs():
    system = limited({"a": (1,)}, 2, {"a": ("a",)})
    rejecting = replace(
        system.models["a"], max_batch_size=2, batching=Batching(default_policy=QueuePolicy(timeout_us=10**5))
    )
    analysis = find_deadlocks(replace(system, models={"a": rejecting}), FAIR)
    assert (analysis.faults, [doubt.kind for doubt in analysis.doubts]) == ((), [DeadlockKind.RESOURCES])


@pytest.mark.slow
def test_random_traffic_hangs_no_deployment_that_is_cleared(monkeypatch):
    monkeypatch.setattr("stallproof.checks.rules.deadlocks.confirm.WORK_PER_STATE", 60)
    cleared = faulty = 0
    for seed in range(80):
        system = random_system(random.Random(seed))
        if seed % 2:
            batching = Batching(delay_us=1_000, default_policy=QueuePolicy(max_size=seed % 4 - 1))
            models = {name: replace(each, max_batch_size=2, batching=batching) for name, each in system.models.items()}
            system = replace(system, models=models)
        analysis = find_deadlocks(system, FAIR)
        assert not analysis.doubts
        if analysis.faults:
            faulty += 1
        elif any(system.calls.values()):
            cleared += 1
            assert hang_at_random(system, FAIR) is None, seed
    assert min(cleared, faulty) > 10
