import json
import os
import shlex
import venv
from pathlib import Path

import pytest

from stallproof.checks.replay.client import Client
from stallproof.checks.replay.server import running_server
from stallproof.readers.scenario import read_scenario
from stallproof.spec.inputs.scenario import Reload, Scenario
from stallproof.spec.triton.config import Instance, ModelConfig, System
from tests.checks.replay.files import ANY_TIME, LIMITER, PLAIN, SEQUENCES, needing, outcomes, request, write
from tests.readers.models.repos import model
from tests.support import DATA, cli, cli_json

pytestmark = pytest.mark.usefixtures("triton")

HOLD_AND_WAIT = {"models": {"a": needing("R"), "b": needing("R")}, "calls": {"a": ["b"]}}


def counterexample(case, folder):
    cli("check", DATA / "cases" / case / "models", f"--server-args={shlex.join(flags(case))}", "--save", folder)
    (file,) = folder.glob("*.json")
    return file


def flags(case):
    return json.loads(next((DATA / "cases" / case).glob("*.json")).read_text())["server_args"]


def test_a_deadlock_that_check_found_hangs_the_server(tmp_path):
    status, report = cli_json("replay", counterexample("resource-held-by-caller", tmp_path), *ANY_TIME)
    assert (status, report["agrees"], report["server_version"][:2]) == (0, True, "2.")
    assert set(outcomes(report).values()) == {"pending"}
    assert "It hung" in report["conclusion"]


def test_the_same_request_finishes_with_enough_of_the_resource(tmp_path):
    file = write(tmp_path, **HOLD_AND_WAIT, server_args=[*LIMITER, "--rate-limit-resource=R:2"])
    status, report = cli_json("replay", file, *ANY_TIME)
    assert (status, outcomes(report)) == (0, {"r1": "ok"})


def test_another_environment_on_the_path_does_not_lend_its_numpy(tmp_path, monkeypatch):
    venv.create(tmp_path / "other", symlinks=True)
    (next(tmp_path.glob("other/lib/*/site-packages")) / "numpy.py").write_text("raise ImportError")
    monkeypatch.setenv("PATH", str(tmp_path / "other" / "bin"), prepend=os.pathsep)
    status, report = cli_json("replay", write(tmp_path), *ANY_TIME)
    assert (status, outcomes(report)) == (0, {"r1": "ok"})


def test_batches_follow_sizes_and_shapes_and_are_recorded(tmp_path):
    config = (
        'max_batch_size: 4 input { name: "X" data_type: TYPE_FP32 dims: -1 } '
        f"{PLAIN} dynamic_batching {{ max_queue_delay_microseconds: 20000000 }}"
    )
    requests = [
        request("alone", "a", 0, shape=7),
        request("r2", "a", 300, batch=3),
        request("r3", "a", 600, run_ms=50),
    ]
    file, recording = write(tmp_path, models={"a": config}, requests=requests), tmp_path / "new" / "recording.json"
    original = file.read_bytes()
    status, report = cli_json("replay", file, "--record", recording, *ANY_TIME)
    assert status == 0
    assert {name: seen["batch_size"] for name, seen in report["observed"].items()} == {"alone": 1, "r2": 4, "r3": 4}
    assert report["observed"]["r2"]["end_ms"] - report["observed"]["r2"]["start_ms"] >= 49
    assert file.read_bytes() == original
    assert json.loads(recording.read_text())["observed"] == report["observed"]
    assert cli_json("simulate", recording)[1]["observed"] == report["simulated"]


def test_a_full_queue_and_a_timeout_are_told_apart(tmp_path):
    policy = "default_queue_policy { max_queue_size: 1 default_timeout_microseconds: 1500000 }"
    config = f"max_batch_size: 4 {PLAIN} dynamic_batching {{ max_queue_delay_microseconds: 20000000 {policy} }}"
    file = write(tmp_path, models={"a": config}, requests=[request("r1", "a"), request("r2", "a", 300)])
    status, report = cli_json("replay", file, *ANY_TIME)
    assert (status, outcomes(report)) == (0, {"r1": "timeout", "r2": "queue_full"})


def test_a_reload_changes_what_can_run(tmp_path):
    file = write(
        tmp_path,
        **HOLD_AND_WAIT,
        server_args=LIMITER,
        reloads=[{"at_ms": 0, "model": "b", "config": PLAIN}],
        requests=[request("r1", "a", 100)],
    )
    status, report = cli_json("replay", file, *ANY_TIME)
    assert (status, outcomes(report)) == (0, {"r1": "ok"})


def test_a_reload_is_in_place_and_keeps_the_instance_that_is_still_wanted(triton):
    reload = Reload(0, "a", (Instance(),) * 2)
    with running_server(triton, Scenario(System({"a": ModelConfig()}), (), 0, reloads=(reload,))) as server:

        def regions():  # one for each instance
            return set(Path("/dev/shm").glob(f"{server.repository.folder.parent.name}*"))

        before = regions()
        Client(server).play([reload], 0, off_the_clock=[reload])
        assert (len(before), len(regions()), before < regions()) == (1, 2, True)


def test_a_server_that_lacks_the_patch_claimed_for_it_does_not_agree(tmp_path, triton):
    models = {"a": PLAIN, "b": needing("R"), "c": needing("R")}
    requests = [request("r1", "b", run_ms=1500), request("r2", "c", 500)]
    file = write(
        tmp_path, models=models, calls={"b": ["a"], "c": ["a"]}, requests=requests, server_args=LIMITER, until_ms=2000
    )
    claim = ("--tritonserver", triton.binary, "--patched-server", "--patch", "greedy-allocation")
    status, report = cli_json("replay", file, *claim, *ANY_TIME, "--budget", 600)
    assert (status, report["agrees"], report["differing"]) == (1, False, ["r1", "r2"])


def test_names_stay_text(tmp_path, monkeypatch):
    (tmp_path / "two words").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "two words"))
    caller, callee, resource = "../a:1 '\"; [red]", "$(b) é\n", 'R "1" {'
    models = {caller: needing(resource), callee: PLAIN}
    file = write(
        tmp_path, models=models, calls={caller: [callee]}, server_args=LIMITER, requests=[request("?/", caller)]
    )
    status, report = cli_json("replay", file, *ANY_TIME)
    assert (status, outcomes(report)) == (0, {"?/": "ok"})


def test_gpus_are_asked_for_or_moved_to_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    on_gpu = {name: needing("R").replace("KIND_CPU", f"KIND_GPU gpus: {gpu}") for gpu, name in enumerate("ab")}
    file = write(tmp_path, models=on_gpu, calls={"a": ["b"]}, server_args=LIMITER)
    refused = cli("replay", file)
    assert refused.exit_code == 2
    assert "needs GPU 0, 1" in refused.stderr
    status, report = cli_json("replay", file, "--on-cpu", *ANY_TIME)
    assert (status, outcomes(report)) == (0, {"r1": "ok"})


def test_a_budget_that_runs_out_decides_nothing(tmp_path):
    file = write(tmp_path, **HOLD_AND_WAIT, server_args=LIMITER)
    status, report = cli_json("replay", file, "--budget", 0.3, "--record", tmp_path / "seen.json")
    assert json.loads((tmp_path / "seen.json").read_text())["until_ms"] == 300
    assert (status, report["agrees"]) == (3, None)
    assert "budget" in report["conclusion"]


def test_a_lost_wake_up_is_hit_or_left_open(tmp_path):
    steps = [
        (0, "client", "send"),
        *((0, "a/batcher", step) for step in ("check-gate", "choose", "push", "check-gate")),
        *((0, "a/0", step) for step in ("take", "wake-batcher")),
        (0, "a/batcher", "check-gate"),
        (100, "client", "send"),
        (200, "a/0", "finish"),
        *((200, "a/batcher", step) for step in ("check-gate", "sleep")),
        (200, "a/0", "park"),
    ]
    file = write(
        tmp_path,
        models={"a": f"max_batch_size: 1 {PLAIN} dynamic_batching {{ default_queue_policy {{ max_queue_size: 9 }} }}"},
        requests=[request("r1", "a", run_ms=200), request("r2", "a", 100)],
        schedule=[{"at_ms": at_ms, "thread": thread, "step": step} for at_ms, thread, step in steps],
        until_ms=1500,
    )
    status, report = cli_json("replay", file, "--budget", 5)
    overslept = "r2" not in report["differing"]
    assert report["simulated"]["r2"]["start_ms"] == 700
    assert (status, report["conclusion"].startswith("the race was hit")) == ((0, True) if overslept else (3, False))


def test_the_cured_twin_of_a_leak_gets_its_bursts_and_loses_nothing(tmp_path):
    document = json.loads(counterexample("drift-queue-size", tmp_path / "found").read_text())
    document["models"]["ranker"] = (DATA / "cases/drift-queue-size.fixed/models/ranker/config.pbtxt").read_text()
    status, report = cli_json("replay", write(tmp_path, **document), "--budget", 2)
    assert (status, report["agrees"]) == (3, None)
    if "too busy" not in report["conclusion"]:
        assert (report["leak"]["usable_before"], report["leak"]["usable_after"]) == (4, 4)
        assert report["leak"]["bursts"] > 0


def test_a_leak_is_shown_or_left_open_and_never_refuted(tmp_path):
    status, report = cli_json("replay", counterexample("drift-queue-size", tmp_path), "--budget", 10)
    lost = bool(report["leak"]) and report["leak"]["usable_after"] < report["leak"]["usable_before"]
    assert (status, report["agrees"]) == ((0, True) if lost else (3, None))


def test_sequences_and_nested_ensembles_are_replayed_and_recorded(tmp_path):
    """Each request waits for the one before, so no batch depends on timing."""
    requests = [
        request("opens", "s", sequence=1, start=True),
        request("second slot", "outer", sequence=2, start=True, after="opens"),
        request("no start", "s", sequence=3, after="second slot"),
        request("fails", "outer", sequence=3, after="no start"),
        request("through a call", "caller", sequence=1, end=True, after="fails"),
        request("has ended", "s", sequence=1, after="through a call"),
    ]
    ensembles = {
        "inner": [{"model": "s", "after": []}, {"model": "a", "after": [0]}],
        "outer": [{"model": "a", "after": []}, {"model": "inner", "after": [0]}, {"model": "a", "after": [0, 1]}],
    }
    models = {"s": SEQUENCES, "a": PLAIN, "caller": PLAIN}
    file = write(tmp_path, models=models, ensembles=ensembles, calls={"caller": ["inner"]}, requests=requests)
    status, report = cli_json("replay", file, *ANY_TIME, "--record", tmp_path / "recorded.json")
    assert (status, list(outcomes(report).values())) == (0, ["ok", "ok", "refused", "failed", "ok", "refused"])
    first, nested, last = read_scenario(tmp_path / "recorded.json").observed["second slot"].steps
    # The empty first slot gets a null request, which counts in the batch.
    assert [step.batch_size for step in (first, *nested.steps, last)] == [1, 2, 1, 1]


def test_the_stale_scan_is_shown_or_left_open(tmp_path):
    model(
        tmp_path / "models",
        "m",
        'max_batch_size: 8 input { name: "X" data_type: TYPE_FP32 dims: -1 } instance_group { count: 2 kind: KIND_CPU }'
        "dynamic_batching { preferred_batch_size: [2, 8] max_queue_delay_microseconds: 600000 "
        "default_queue_policy { default_timeout_microseconds: 9000000 } }",
    )
    cli("check", tmp_path / "models", "--save", tmp_path)
    status, report = cli_json("replay", *tmp_path.glob("mixed-shapes*.json"), "--budget", 5)
    assert (status, "unlike shapes ran in one batch" in report["conclusion"]) in [(0, True), (3, False)]
