"""What `check` decides, and what it leaves open, where a value is not known."""

import pytest

from tests.readers.models.loading_cases import ensemble, step
from tests.readers.models.repos import LEAKY, LIMITER, call, check, errors, found, model, needing, open_ids, source

OPEN_CAP = LEAKY.replace("64", "${cap}")
COMPLETING = """
class TritonPythonModel:
    @staticmethod
    def auto_complete_config(config):
        config.set_max_batch_size({})
        return config

    def execute(self, requests):
        return []
"""


def test_a_placeholder_that_no_rule_depends_on_leaves_the_run_decided(tmp_path):
    config = "max_batch_size: ${size}\ninstance_group { count: ${count} }\n"
    config += 'input { name: "A" data_type: ${type} dims: [${width}] }\nname: "${name}"\n'
    model(tmp_path, "m", config + "dynamic_batching { preferred_batch_size: [${size}] }")
    report = check(tmp_path)
    assert (report["exit"], report["models"]["m"]["instances"]) == (0, None)
    assert errors(check(tmp_path, "--rendered")) == ["load-error"]


def test_only_the_placeholder_that_decides_is_asked_for_and_once(tmp_path):
    for name in ("a/models", "b/models"):
        model(tmp_path / name, "m", OPEN_CAP + "model_transaction_policy { decoupled: ${stream} }")
    report = check(tmp_path)
    assert (report["exit"], open_ids(report)) == (3, ["placeholder:cap"])
    assert "--set cap=" in report["undecided"][0]["settle"]


def test_set_fills_all_models_or_one(tmp_path):
    model(tmp_path, "a", OPEN_CAP)
    model(tmp_path, "b", OPEN_CAP)
    assert check(tmp_path, "--set", "cap=0")["exit"] == 0
    report = check(tmp_path, "--set", "b:cap=9", "--set", "cap=0", "--set", "cup=1")
    assert [each["models"] for each in found(report, "consumer-drift")] == [["b"]]
    assert "cup" in report["warnings"][0]
    assert errors(check(tmp_path / "a", "--set", "cap=many")) == ["load-error"]


def test_a_fault_that_holds_for_every_value_is_a_finding(tmp_path):
    model(tmp_path, "m", OPEN_CAP.replace("\n}", "\n priority_levels: 2 default_priority_level: 1\n}"))
    report = check(tmp_path)
    assert (errors(report), open_ids(report)) == (["consumer-drift"], [])


def test_a_rule_below_fail_on_is_not_undecided(tmp_path):
    model(tmp_path, "m", "sequence_batching { max_sequence_idle_microseconds: ${idle} }")
    assert check(tmp_path)["exit"] == 0
    assert open_ids(check(tmp_path, "--fail-on", "warning")) == ["placeholder:idle"]


@pytest.mark.parametrize(
    "config",
    [
        "max_batch_size: 8\n${x}\n",
        "max_batch_size: 8 dynamic_batching { ${x} }",
        "max_batch_size: 8 dynamic_batching: ${x}",
        "instance_group [ ${x} ]",
        "instance_group { passive: ${x} }",
        "max_batch_size: ${x} dynamic_batching { preferred_batch_size: [8] }",
        LEAKY.replace("count: 4", "count: $x"),
        LEAKY.replace("100", "${x:-1}00"),
    ],
)
def test_a_placeholder_never_lets_a_rule_pass_in_silence(config, tmp_path):
    model(tmp_path, "m", config)
    report = check(tmp_path)
    assert (errors(report), open_ids(report)) == ([], ["placeholder:x"])


def test_a_finding_says_for_which_gpu_counts_it_holds(tmp_path):
    model(tmp_path, "m", LEAKY.replace("count: 4 kind: KIND_CPU", "count: 1"))
    report = check(tmp_path)
    assert (found(report, "consumer-drift")[0]["gpus"], report["models"]["m"]["instances"]) == ([2, 8], None)
    assert check(tmp_path, "--gpus", "1")["exit"] == 0
    assert check(tmp_path, "--gpus", "3")["models"]["m"]["instances"] == 3


def test_gpu_counts_that_a_config_rules_out_are_not_tried(tmp_path):
    model(tmp_path, "m", "instance_group { kind: KIND_GPU gpus: [0, 3] }")
    report = check(tmp_path)
    assert (report["exit"], report["assumed"]["gpus"]) == (0, [8])
    assert errors(check(tmp_path, "--gpus", "2")) == ["load-error"]


def test_onnxruntime_has_two_instances_on_a_cpu(tmp_path):
    (model(tmp_path, "m", None, versions=()) / "1").mkdir()
    (tmp_path / "m" / "1" / "model.onnx").touch()
    assert [check(tmp_path, "--gpus", gpus)["models"]["m"]["instances"] for gpus in (0, 1)] == [2, 1]


def test_auto_complete_can_set_the_batch_size(tmp_path):
    config = LEAKY.replace("max_batch_size: 8", "")
    model(tmp_path, "m", config, code=COMPLETING.format("8"))
    assert errors(check(tmp_path)) == ["consumer-drift"]
    assert check(tmp_path, "--server-args=--disable-auto-complete-config")["exit"] == 0
    model(tmp_path, "m", config, code="import os" + COMPLETING.format("int(os.environ['SIZE'])"))
    assert open_ids(check(tmp_path)) == ["auto-complete:m"]
    model(tmp_path, "m", 'backend: "onnxruntime"' + config)
    assert open_ids(check(tmp_path)) == ["auto-complete:m"]


def test_an_unresolved_call_is_open_until_it_is_declared(tmp_path):
    model(tmp_path, "router", code=source(call("os.environ['NEXT']")))
    model(tmp_path, "back", calls=["router"])
    model(tmp_path, "leaf")
    assert open_ids(check(tmp_path)) == ["unresolved-call:router"]
    assert check(tmp_path / "leaf")["exit"] == 0
    (tmp_path / "stallproof.toml").write_text('[models.router]\ncalls = ["leaf"]')
    assert check(tmp_path)["exit"] == 0
    (tmp_path / "stallproof.toml").write_text('[models.router]\ncalls = ["back"]')
    assert errors(check(tmp_path)) == ["call-cycle"]


def test_a_step_named_by_a_placeholder_is_open_in_a_named_repository(tmp_path):
    model(tmp_path, "whole", ensemble(step("${part}", {"IN": "A"}, {"OUT": "Z"})))
    assert open_ids(check(tmp_path)) == ["placeholder:part"]
    assert errors(check(tmp_path, "--set", "part=absent")) == ["load-error"]


def test_a_deadlock_is_found_for_every_count_or_left_open(tmp_path):
    model(tmp_path, "m", "instance_group { count: ${n} kind: KIND_CPU }", calls=["m"])
    assert (errors(report := check(tmp_path)), open_ids(report)) == (["call-cycle"], [])
    model(tmp_path, "m", needing(count="${n}"), calls=["leaf"])
    model(tmp_path, "leaf", needing())
    flags = (LIMITER + " --rate-limit-resource=R:3", "--patch", "greedy-allocation")
    assert (errors(report := check(tmp_path, *flags)), open_ids(report)) == ([], ["placeholder:n"])
    assert [check(tmp_path, *flags, "--set", f"n={count}")["exit"] for count in (2, 3)] == [0, 1]


@pytest.mark.parametrize("written", ["${callee}", "$callee"])
@pytest.mark.parametrize("use", ["", ".strip()"])
def test_a_callee_named_by_a_placeholder_is_open(written, use, tmp_path):
    code = source(call("self.callee")) + (
        "    def initialize(self, args):\n        import json\n"
        f'        self.callee = json.loads(args["model_config"])["parameters"]["c"]["string_value"]{use}\n'
    )
    model(tmp_path, "m", f'parameters {{ key: "c" value {{ string_value: "{written}" }} }}', code=code)
    assert (errors(report := check(tmp_path)), open_ids(report)) == ([], ["placeholder:callee"])
    assert errors(check(tmp_path, "--set", "callee=m")) == ["call-cycle"]
