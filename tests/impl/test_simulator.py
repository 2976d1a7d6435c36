"""What no recording shows: reloads, bound payloads, device-blocking threads, schedules and older releases."""

import json
from dataclasses import replace

import pytest

from stallproof.checks.harness.simulator import simulate
from stallproof.spec.inputs.scenario import Reload, Request, Scenario
from stallproof.spec.triton.behaviour import RELEASED, Behaviour, Patch
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, QueuePolicy, Resource, ServerConfig, System
from stallproof.spec.triton.releases import Release, parse_release
from tests.support import DATA, ROOT, cli, cli_json


def run(config, requests, *, server=None, **more):
    system = System({"m": config}, server=server or ServerConfig())
    sent = tuple(Request(f"r{index}", at_ms, "m", **fields) for index, (at_ms, fields) in enumerate(requests))
    return simulate(Scenario(system, sent, more.pop("until_ms", 10_000), **more))


def starts(played):
    return [seen.start_ms for seen in played.observed.values()]


def violated(played):
    return [violation.property for violation in played.violations]


LONG = {"run_ms": 100}


@pytest.mark.parametrize("limiter_on", [False, True])
def test_a_reload_changes_how_many_run_at_once(limiter_on):
    reloads = (Reload(500, "m", (Instance(),) * 3), Reload(1_500, "m", (Instance(),)))
    requests = [(at_ms, LONG) for at_ms in (0, 1_000, 2_000) for _ in range(3)]
    played = run(ModelConfig(instances=(Instance(),) * 2), requests, reloads=reloads, server=ServerConfig(limiter_on))
    assert starts(played) == [0, 0, 100, 1_000, 1_000, 1_000, 2_000, 2_100, 2_200]
    assert not played.violations


def test_a_reload_that_shrinks_a_pool_under_its_holders_breaks_no_property():
    small, large = (Instance((Resource("R", count),)) for count in (1, 2))
    config = ModelConfig(instances=(small, small, large))
    requests = [(at_ms, {"run_ms": 1_000}) for at_ms in (0, 100, 200, 5_000, 5_000)]
    played = run(config, requests, reloads=(Reload(300, "m", (small, small)),), server=ServerConfig(True))
    assert starts(played)[3:] == [5_000, 6_000]
    assert "resource-safety" not in violated(played)


def test_a_device_blocking_thread_runs_one_of_its_instances_at_a_time():
    config = ModelConfig(instances=(Instance(gpu=0), Instance(gpu=0), Instance(gpu=1)), device_blocking=True)
    assert starts(run(config, [(0, LONG)] * 3)) == [0, 0, 100]
    assert starts(run(replace(config, device_blocking=False), [(0, LONG)] * 3)) == [0, 0, 0]


@pytest.mark.parametrize(
    ("patches", "leaks"), [((), True), ((Patch.CREDIT_MERGES,), True), ((Patch.CREDIT_BOTH_QUEUES,), False)]
)
def test_bound_payloads_wait_for_their_instance_and_merge(patches, leaks):
    config = ModelConfig(4, (Instance(),) * 2, Batching(delay_us=1_000))
    played = run(config, [(0, LONG | {"instance": 1})] * 3, behaviour=RELEASED.plus(*patches))
    assert starts(played) == [0, 100, 100]
    assert violated(played) == ["consumer-count"] * leaks


def test_releases_before_the_consumer_count_prefetch_under_any_policy():
    config = ModelConfig(1, batching=Batching(default_policy=QueuePolicy(max_size=1)))
    for release, outcome in ((Release(23, 7), "ok"), (Release(23, 8), "queue_full")):
        assert run(config, [(0, LONG)] * 3, behaviour=Behaviour(release=release)).observed["r2"].outcome == outcome


def test_a_slow_answer_is_pending_but_no_deadlock():
    played = run(ModelConfig(), [(0, {"run_ms": 5_000})], until_ms=1_000)
    assert played.observed["r0"].outcome == "pending"
    assert not played.violations


def test_idle_time_costs_no_steps():
    played = run(ModelConfig(2, batching=Batching()), [(0, {}), (1e9, {})], until_ms=2e9)
    assert starts(played) == [0, 1e9]
    assert played.steps < 50


def test_a_very_long_timeout_costs_no_steps():
    config = ModelConfig(1, batching=Batching(default_policy=QueuePolicy(timeout_us=10**15)))
    played = run(config, [(0, {"run_ms": 2e12}), (100, {})], until_ms=3e12)
    assert played.observed["r1"].outcome == "timeout"
    assert played.log[1].answered_ms == pytest.approx(1e12 + 500, abs=1)
    assert played.steps < 50


@pytest.mark.parametrize(
    ("version", "release"), [("2.37", "23.08"), ("2.51.0", "24.10"), ("2.59.1", "25.07"), ("2.70", "26.06")]
)
def test_server_versions_name_their_release(version, release):
    assert str(parse_release(version)) == release


@pytest.fixture
def leak(tmp_path):
    _, report = cli_json("check", ROOT / "examples" / "consumer-drift")
    file = tmp_path / "leak.json"
    file.write_text(json.dumps(report["findings"][0]["counterexample"]))
    return file


def test_a_saved_counterexample_replays_and_a_patch_clears_it(leak):
    status, report = cli_json("simulate", leak)
    assert (status, report["violations"]) == (1, ["consumer-count"])
    for patch in ("credit-merges", "all"):
        status, report = cli_json("simulate", leak, "--patch", patch)
        assert (status, report["violations"]) == (0, [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"thread": "nobody/0"}, "no such thread"),
        ({"step": "push"}, "next step is check-gate"),
        ({"thread": "ranker/0"}, "blocked"),
    ],
)
def test_a_schedule_that_does_not_fit_is_refused(leak, change, cause):
    scenario = json.loads(leak.read_text())
    scenario["schedule"][1] |= change
    leak.write_text(json.dumps(scenario))
    result = cli("simulate", leak)
    assert result.exit_code == 2
    assert "step 2 of the schedule" in result.stderr
    assert cause in result.stderr


def test_an_unknown_patch_is_named():
    result = cli("simulate", DATA / "recordings" / "queue-full.json", "--patch", "greedy")
    assert result.exit_code == 2
    assert "unknown patch 'greedy'" in result.stderr


@pytest.mark.parametrize("name", ["head-of-line", "lost-grant", "bystander", "hold-and-wait", "call-cycle"])
def test_greedy_allocation_cures_only_the_limiters_own_hangs(name):
    _, report = cli_json("simulate", DATA / "recordings" / f"hang-{name}.json", "--patch", "greedy-allocation")
    assert report["violations"] == ["deadlock-freedom"] * (name in ("hold-and-wait", "call-cycle"))


@pytest.mark.parametrize("path", sorted(DATA.glob("format-1/*.json")), ids=lambda path: path.stem)
def test_counterexamples_saved_in_format_1_still_replay(path):
    """These files stand for those that users keep. Never write them again to make this pass."""
    status, report = cli_json("simulate", path)
    assert status == 1
    assert path.stem.partition(".")[0] in report["violations"]
