"""Each rule, on the repository that has its fault and on the nearest ones that do not."""

import json

import pytest

from stallproof.checks.harness.simulator import simulate
from stallproof.readers.scenario import scenario_from_json
from tests.readers.models.loading_cases import IO, PYTHON, ensemble, step, tensor
from tests.readers.models.repos import LEAKY, LIMITER, call, check, errors, found, model, needing, source
from tests.support import DATA

OLD = ("--triton-version", "24.10")
CAPPED = PYTHON + IO + "dynamic_batching { default_queue_policy { max_queue_size: 2 } }"


@pytest.mark.parametrize("folder", sorted((DATA / "cases").iterdir()), ids=lambda folder: folder.name)
def test_recorded_cases(folder):
    case = json.loads((folder / "case.json").read_text())
    report = check(folder / "models", f"--server-args={' '.join(case['server_args'])}", *OLD)
    if "clear_of" in case:
        assert (report["exit"], found(report, case["clear_of"])) == (0, [])
        return
    finding = found(report, case["rule"])[0]
    assert set(finding["models"]) & set(case["models_involved"])
    assert (finding["level"], report["exit"]) == (case["level"], int(case["level"] == "error"))
    assert finding["line"] > 1 and finding["fix"]
    if finding["counterexample"]:
        assert simulate(scenario_from_json(finding["counterexample"], "saved")).violations


def test_drift_needs_its_release_its_limiter_setting_and_no_patch(tmp_path):
    model(tmp_path, "m", LEAKY)
    assert found(check(tmp_path), "consumer-drift")[0]["line"] == 5
    for flags in (["--triton-version", "23.07"], ["--patch", "credit-merges"], [LIMITER]):
        assert check(tmp_path, *flags)["exit"] == 0


def test_tensorrt_has_one_thread_a_gpu(tmp_path):
    model(tmp_path, "m", 'platform: "tensorrt_plan"\n' + LEAKY.replace("KIND_CPU", "KIND_GPU"), versions=())
    assert found(check(tmp_path), "consumer-drift")[0]["gpus"] == [2, 8]
    assert check(tmp_path, "--gpus=1", "--server-args=--backend-config=tensorrt,execution-policy=BLOCKING")["exit"] == 1


def test_a_fault_of_a_step_is_reported_when_only_its_ensemble_is_checked(tmp_path):
    model(tmp_path, "capped", CAPPED)
    model(tmp_path, "other", PYTHON + IO)
    steps = step("other", {"IN": "A"}, {"OUT": "Z"}), step("capped", {"IN": "A"}, {"OUT": "B"})
    model(tmp_path, "whole", ensemble(*steps, head=tensor("output", "B")))
    assert errors(check(tmp_path / "whole", *OLD)) == ["ensemble-queue-hang"]


def test_a_call_to_an_ensemble_is_a_call_to_its_steps(tmp_path):
    model(tmp_path, "part", PYTHON + IO, calls=["whole"])
    model(tmp_path, "whole", ensemble(step("part", {"IN": "A"}, {"OUT": "Z"})))
    (cycle,) = found(check(tmp_path), "call-cycle")
    assert (cycle["file"].endswith("part/1/model.py"), cycle["line"]) == (True, 5)


def test_each_served_version_has_its_own_instances(tmp_path):
    model(tmp_path, "m", "version_policy { all {} }", versions=(1,))
    model(tmp_path, "m", None, code=source(call("'m'", ", model_version=1")), versions=(2,))
    assert check(tmp_path)["exit"] == 0
    model(tmp_path, "m", None, calls=["m"], versions=(2,))
    assert errors(check(tmp_path)) == ["call-cycle"]
    model(tmp_path, "m", "version_policy { specific { versions: 1 } }", versions=())
    assert check(tmp_path)["exit"] == 0


def test_with_the_limiter_off_the_report_says_what_turning_it_on_would_bring(tmp_path):
    model(tmp_path, "caller", needing(), calls=["callee"])
    model(tmp_path, "callee", needing())
    report = check(tmp_path)
    assert report["exit"] == 0
    assert "resource-deadlock" in found(report, "ineffective-setting")[0]["message"]
    assert errors(check(tmp_path, LIMITER)) == ["resource-deadlock"]


def test_idle_instances_counts_the_pool_that_another_model_sets(tmp_path):
    model(tmp_path, "small", needing(count=3))
    model(tmp_path, "large", needing(need=2))
    (finding,) = found(check(tmp_path, LIMITER), "idle-instances")
    assert "Only 2 of the 3" in finding["message"] and "R:3" in finding["fix"]
    assert not found(check(tmp_path, LIMITER + " --rate-limit-resource=R:3"), "idle-instances")


@pytest.mark.parametrize(
    ("more", "fires"),
    [
        ("default_queue_policy { default_timeout_microseconds: 1000 }", True),
        ("default_queue_policy { default_timeout_microseconds: 9000 }", False),
        ("default_queue_policy { default_timeout_microseconds: 1000 timeout_action: DELAY }", False),
        ("default_queue_policy { default_timeout_microseconds: 1000 } preferred_batch_size: [1, 4]", False),
        (
            "priority_levels: 2 default_priority_level: 1 priority_queue_policy { key: 1 value {} }\n"
            "priority_queue_policy { key: 2 value { default_timeout_microseconds: 1000 } }",
            True,
        ),
    ],
)
def test_timeout_below_delay(more, fires, tmp_path):
    model(tmp_path, "m", f"max_batch_size: 4\ndynamic_batching {{ max_queue_delay_microseconds: 5000\n{more} }}")
    lines = [each["line"] for each in found(check(tmp_path), "timeout-below-delay")]
    assert lines == [3 + more.count("\n")] * fires


@pytest.mark.parametrize(
    ("caller", "statement", "fires"),
    [
        ("instance_group { count: 3 kind: KIND_CPU }", call("'batcher'"), True),
        ("instance_group { count: 4 kind: KIND_CPU }", call("'batcher'"), False),
        ("max_batch_size: 4 instance_group { kind: KIND_CPU }", call("'batcher'"), False),
        ("instance_group { kind: KIND_CPU }", "pass", False),
    ],
)
def test_batch_never_fills(caller, statement, fires, tmp_path):
    model(tmp_path, "batcher", "max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 10000 }")
    model(tmp_path, "caller", caller, code=source(statement))
    assert bool(found(check(tmp_path), "batch-never-fills")) == fires


@pytest.mark.parametrize(
    ("size", "batching", "field"),
    [
        (0, "max_queue_delay_microseconds: 100", "max_queue_delay_microseconds"),
        (4, "default_priority_level: 1", "default_priority_level"),
        (4, "priority_queue_policy { key: 1 value { max_queue_size: 1 } }", "priority_queue_policy"),
        (4, "default_queue_policy { timeout_action: DELAY }", "timeout_action"),
        (
            4,
            "priority_levels: 1 default_priority_level: 1 default_queue_policy { max_queue_size: 1 } "
            "priority_queue_policy { key: 1 value {} }",
            "default_queue_policy",
        ),
    ],
)
def test_ineffective_settings(size, batching, field, tmp_path):
    model(tmp_path, "m", f"max_batch_size: {size}\ndynamic_batching {{\n{batching}\n}}")
    (finding,) = found(check(tmp_path), "ineffective-setting")
    assert (finding["message"].split()[0], finding["line"]) == (field, 3)


def test_notes_are_one_entry_a_repository_and_fail_only_on_request(tmp_path):
    for name in "abc":
        model(tmp_path, name, "max_batch_size: 4 dynamic_batching {}\n" + tensor("input", "IN", "dims: [-1]"))
    report = check(tmp_path)
    assert ([each["models"] for each in report["findings"]], report["exit"]) == ([["a", "b", "c"]], 0)
    assert check(tmp_path, "--fail-on", "note")["exit"] == 1


def test_what_is_not_modelled_is_listed_and_does_not_fail(tmp_path):
    model(tmp_path, "talk", "sequence_batching { max_sequence_idle_microseconds: 599999999 iterative_sequence: true }")
    model(tmp_path, "llm", 'backend: "vllm"', versions=())
    report = check(tmp_path, "--fail-on", "note")
    assert ([each["models"] for each in report["not_modelled"]], report["exit"]) == ([["llm"], ["talk"]], 0)


def test_idle_instances_among_very_many(tmp_path):
    model(tmp_path, "m", needing(need=2, count=500))
    (finding,) = found(check(tmp_path, LIMITER + " --rate-limit-resource=R:9"), "idle-instances")
    assert "Only 4 of the 500" in finding["message"]
