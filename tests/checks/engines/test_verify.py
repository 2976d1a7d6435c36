import json
from unittest import mock
from xml.etree import ElementTree

import pytest

import stallproof
from stallproof.checks.engines import run as verification
from stallproof.checks.engines.sampling import engine as sampling
from stallproof.checks.engines.sampling.engine import tasks as sampling_tasks
from stallproof.checks.engines.sampling.machines import LimiterMachine
from stallproof.checks.engines.task import VerifyOptions
from stallproof.impl import allocators
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.spec.results.verdicts import Engine
from stallproof.spec.triton.behaviour import RELEASED, Behaviour, parse_patches
from tests.checks.engines.mutants import Mutant
from tests.support import ROOT, cli, cli_json

KNOWN_FAULTS = {"consumer-count", "no-stalled-instance", "no-lost-wakeup", "deadlock-freedom", "uniform-batches"}
ALLOCATORS = ROOT / "examples" / "allocator.py"


def having(report, verdict, patched=None):
    results = (each for each in report["results"] if patched in (None, bool(each["behaviour"])))
    return {each["property"] for each in results if each["verdict"] == verdict}


def replayed(counterexample, folder):
    file = folder / "counterexample.json"
    file.write_text(json.dumps(counterexample))
    return cli_json("simulate", file)[1]["violations"]


@pytest.mark.slow
def test_each_known_fault_is_found_as_released_and_gone_when_patched(full_verify, tmp_path):
    status, report = full_verify
    assert status == 0
    assert having(report, "violated", patched=False) == KNOWN_FAULTS
    assert having(report, "violated", patched=True) == {"no-starvation"}
    assert having(report, "proved", patched=True) == {"consumer-count", "no-stalled-instance", "resource-safety"}
    assert not having(report, "unknown")
    for result in report["results"]:
        if result["verdict"] == "violated":
            assert result["property"] in replayed(result["counterexample"], tmp_path)


@pytest.mark.parametrize(
    ("patch", "name", "bench", "verdict"),
    [
        ("none", "consumer-count", "cap of 1 and a delay", "violated"),
        ("credit-merges", "consumer-count", "cap of 1 and a delay", "exhausted"),
        ("credit-merges", "consumer-count", "bound to any", "violated"),
        ("credit-both-queues", "consumer-count", "bound to any", "exhausted"),
        ("greedy-allocation", "no-stalled-instance", "both units", "exhausted"),
        ("credit-both-queues", "no-lost-wakeup", "behind a queue cap of 2", "violated"),
        ("wake-after-idle", "no-lost-wakeup", "behind a queue cap of 2", "exhausted"),
        ("wake-after-idle", "uniform-batches", "sizes of 1 and 3", "violated"),
        ("rescan-new-payload", "uniform-batches", "sizes of 1 and 3", "exhausted"),
    ],
)
def test_each_patch_cures_its_own_fault(patch, name, bench, verdict):
    options = VerifyOptions(Behaviour(parse_patches([patch])), (name,), instances=2, requests=3)
    task = next(task for task in verification.plan([options], [Engine.EXPLORER]) if bench in task.bound)
    assert [result.verdict for result in verification.run_task(task)] == [verdict]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(("name", "machine"), [("consumer-count", 0), ("deadlock-freedom", 2)])
def test_hypothesis_alone_finds_and_shrinks_each_fault(name, machine, seed):
    (result,) = verification.run_task(list(sampling_tasks(VerifyOptions(RELEASED, (name,), seed=seed)))[machine])
    assert result.counterexample.violation(name).step < 12


def test_a_seed_repeats_a_run_exactly_for_any_number_of_jobs(tmp_path, monkeypatch):
    def results(*more):
        report = cli_json("verify", "--engine=hypothesis", "--patch=none", "--property=no-stalled-instance", *more)[1]
        return [each | {"seconds": 0} for each in report["results"]]

    monkeypatch.chdir(tmp_path)
    assert results("--seed=7", "--jobs=1") == results("--seed=7", "--jobs=2") != results("--seed=8")
    assert not list(tmp_path.iterdir())


def test_a_pass_that_reached_no_merge_is_unknown():
    status, report = cli_json(
        "verify", "--patch=all", "--property=consumer-count", "--subject=protocol", "--instances=1"
    )
    assert (status, having(report, "unknown")) == (3, {"consumer-count"})


def test_an_implementation_that_leaves_its_protocol_is_not_passed():
    two_attempts = Mutant(
        "", "", RateLimiter, "attempt_after_release", "self.attempt()", "self.attempt(); self.attempt()"
    )
    with two_attempts.applied():
        report = stallproof.verify(patches="none", properties="resource-safety", engines="explorer", requests=3)
    assert any("does not refine" in result.detail for result in report.results if result.verdict == "unknown")


def test_a_known_fault_that_is_not_found_fails_the_run():
    with (
        mock.patch.object(allocators, "top_only", allocators.greedy),
        mock.patch.object(sampling, "MACHINES", [LimiterMachine]),
    ):
        result = cli("verify", "--property=deadlock-freedom", "--engine=hypothesis")
    assert result.exit_code == 1
    assert "were not found" in result.stdout


def test_a_spent_budget_passes_nothing():
    status, report = cli_json("verify", "--budget=0.001")
    assert (status, {each["verdict"] for each in report["results"]}) == (3, {"unknown"})
    assert "budget" in report["stopped"]


def test_ctrl_c_keeps_what_is_known(monkeypatch):
    run_task = verification.run_task

    def interrupted(task):
        if task.engine != "z3":
            raise KeyboardInterrupt
        return run_task(task)

    monkeypatch.setattr(verification, "run_task", interrupted)
    status, report = cli_json("verify", "--patch=all", "--property=resource-safety", "--jobs=1")
    assert (status, having(report, "proved"), having(report, "unknown")) == (
        3,
        {"resource-safety"},
        {"resource-safety"},
    )
    assert "Ctrl-C" in report["stopped"]


@pytest.mark.parametrize(
    ("function", "status", "violated"),
    [("smallest_first", 0, {"no-starvation"}), ("reserving", 1, {"no-stalled-instance", "deadlock-freedom"})],
)
def test_the_example_allocators_are_as_they_say(function, status, violated, tmp_path):
    got, report = cli_json("verify", "--allocator", f"{ALLOCATORS}:{function}")
    assert (got, having(report, "violated")) == (status, violated)
    assert {each["engine"] for each in report["results"]} == {"explorer", "hypothesis"}
    for result in report["results"]:
        if result["verdict"] == "violated":
            assert result["property"] in replayed(result["counterexample"], tmp_path)


def test_an_allocator_that_overcommits_is_caught_by_both_engines():
    def everyone(staged, resources):
        for instance in staged:
            resources.grant(instance)

    report = stallproof.verify(allocator=everyone, properties="resource-safety")
    assert [result.verdict for result in report.results] == ["violated", "violated"]


@pytest.mark.parametrize("engine", ["explorer", "hypothesis"])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", "policy.py:2: the allocator policy.py:mine failed"),
        ("raise SystemExit", "SystemExit"),
        ("resources.grant(staged[0]); resources.grant(staged[0])", "is not staged"),
        ("return staged[0]", "must call resources.grant"),
        ("(", "cannot import"),
    ],
)
def test_a_faulty_allocator_gets_a_clear_error(engine, body, cause, tmp_path, monkeypatch):
    (tmp_path / "policy.py").write_text(f"def mine(staged, resources):\n    {body}\n")
    monkeypatch.chdir(tmp_path)
    result = cli("verify", "--allocator=policy.py:mine", "--engine", engine)
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--property=speed", "unknown property 'speed'"),
        ("--patch=greedy", "unknown patch"),
        ("--instances=5000", "4,096"),
        ("--budget=nan", "--budget"),
        ("--engine=z3 --property=lock-order", "nothing checks lock-order"),
        ("--allocator=nowhere:mine", "No module named 'nowhere'"),
        ("--allocator=json", "MODULE:FUNCTION"),
        ("--allocator=json:mine", "has no function"),
    ],
)
def test_a_wrong_call_names_its_cause(flags, cause):
    result = cli("verify", *flags.split())
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_named_trade_off_fails_its_own_test_case():
    flags = ("--patch=all", "--property=no-starvation", "--property=resource-safety", "--engine=explorer")
    result = cli("verify", *flags, "--subject=implementation", "--format=junit")
    failed = [case.get("name") for case in ElementTree.fromstring(result.stdout).iterfind(".//testcase[failure]")]
    assert (result.exit_code, sum("no-starvation" in name for name in failed)) == (1, 1)
