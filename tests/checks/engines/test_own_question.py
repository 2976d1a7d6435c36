"""A reviewer's own question: `--scenario`, `--requests`, `--triton-version` and `--coverage`."""

import json

import pytest

from stallproof.checks.engines.not_run_reasons import REASONS
from tests.support import DATA, ROOT, cli, cli_json

ONE_JOB = "--jobs=1"
CAPPED = "max_batch_size: 2 dynamic_batching { default_queue_policy { max_queue_size: 2 } }"


def scenario(folder, config=CAPPED, requests=2, **more):
    sent = [{"id": f"r{n}", "at_ms": 100 * n, "model": "m", "batch": 1, "run_ms": 5} for n in range(requests)]
    file = folder / "scenario.json"
    file.write_text(json.dumps({"models": {"m": config}, "requests": sent, "until_ms": 1_000, **more}))
    return file


def violated(report):
    return {each["property"] for each in report["results"] if each["verdict"] == "violated"}


def test_a_search_finds_the_order_that_the_files_own_timing_misses(tmp_path):
    file = scenario(tmp_path)
    assert cli("simulate", file).exit_code == 0
    status, report = cli_json("verify", "--scenario", file, ONE_JOB)
    assert (status, violated(report)) == (1, {"no-lost-wakeup"})
    assert {each["engine"] for each in report["results"]} == {"explorer", "lock-graph"}
    assert cli("verify", "--scenario", file, "--patch=wake-after-idle", ONE_JOB).exit_code == 0


def test_the_files_patches_and_release_hold(tmp_path):
    assert cli("verify", "--scenario", scenario(tmp_path, patches=["all"]), ONE_JOB).exit_code == 0
    status, report = cli_json("verify", "--scenario", scenario(tmp_path, triton_version="23.05"), ONE_JOB)
    assert (status, report["triton_version"]) == (0, "23.05")  # every batcher prefetched then


@pytest.mark.slow
def test_a_delay_and_a_timeout_of_any_length_are_told_apart():
    file = DATA / "scheduler-recordings" / "stale-scan.json"
    flags = ("verify", "--scenario", file, "--property=uniform-batches", "--engine=explorer", ONE_JOB)
    assert violated(cli_json(*flags)[1]) == {"uniform-batches"}


def test_more_requests_are_more_states(tmp_path):
    def states(requests):
        flags = ("--scenario", scenario(tmp_path), f"--requests={requests}", "--property=batch-bounds", ONE_JOB)
        (result,) = cli_json("verify", *flags)[1]["results"]
        assert f"{requests} requests" in result["bound"]
        return result["states"]

    assert 0 < states(2) < states(3)


def test_a_bound_too_small_for_a_benchs_situations_passes_nothing():
    flags = ("--patch=all", "--property=queue-bound", "--engine=explorer", "--instances=1", "--requests=1", ONE_JOB)
    status, report = cli_json("verify", *flags)
    assert status == 3
    assert "No run reached" in report["results"][0]["detail"]


@pytest.mark.slow
def test_a_release_with_part_of_a_cure_shows_what_is_left():
    flags = ("--patch=none", "--property=consumer-count", "--engine=explorer", "--instances=2", "--requests=2", ONE_JOB)
    text = " ".join(cli("verify", "--triton-version=26.08", *flags).stdout.split())
    cured, _, left = text.partition("26.08 has credit-merges")[2].partition("Still violated on")
    assert "a queue cap of 1 and a delay" in cured
    assert "bound to any of 3 instances" in left or "Oldest" in left


@pytest.mark.parametrize(
    ("flags", "file", "cause"),
    [
        ("--requests=0", None, "--requests must be from 1"),
        ("--triton-version=soon", None, "24.10"),
        ("--coverage --jobs=2", None, "--coverage measures this process"),
        ("", {"requests": 33}, "--requests 3"),
        ("--instances=2", {}, "--instances sizes"),
        ("--engine=z3", {}, "nothing is checked"),
        ("", {"config": "instance_group { count: 65 kind: KIND_CPU }"}, "64 instances"),
    ],
)
def test_a_wrong_question_names_its_cause(flags, file, cause, tmp_path):
    result = cli("verify", *flags.split(), *(() if file is None else ("--scenario", scenario(tmp_path, **file))))
    assert result.exit_code == 2
    assert cause in " ".join(result.stderr.split())


@pytest.mark.slow
def test_every_line_and_branch_is_run_or_has_a_reason():
    """Fewer requests and engines than the default run no line that it does not, and take far less time."""
    flags = (
        "--engine=explorer",
        "--engine=lock-graph",
        "--engine=hypothesis",
        "--subject=implementation",
        "--requests=2",
    )
    not_run = cli_json("verify", "--coverage", *flags)[1]["not_run"]
    assert [f"{gap['file']}:{gap['line']} {gap['code']}" for gap in not_run if not gap["reason"]] == []


def test_each_reason_is_about_code_that_exists():
    source = "".join(path.read_text() for path in (ROOT / "impl").rglob("*.py"))
    gone = [
        name for name, start, _ in REASONS if f"def {name.rpartition('.')[2]}(" not in source or start not in source
    ]
    assert gone == []


def test_a_narrow_run_lists_what_it_left_out(tmp_path):
    text = cli("verify", "--scenario", scenario(tmp_path, requests=1), "--coverage").stdout
    assert "in PayloadQueues.absorb_next" in text
    assert "in Worker.wake_batcher" not in text
