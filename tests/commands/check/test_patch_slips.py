"""The edits for a config that Triton refuses, and for a name that no model has."""

import json

import pytest

from tests.commands.check.patching import apply, ensemble, step_model
from tests.readers.models.repos import LEAKY, call, check, errors, model, source
from tests.support import DATA

pytestmark = pytest.mark.usefixtures("root")
VERDICTS = json.loads((DATA / "loader" / "verdicts.json").read_text())
# Only the author knows which value was meant, or the cure is a flag or another encoding.
LEFT_TO_THE_AUTHOR = {
    *("duplicate_message", "duplicate_scalar", "two_schedulers", "negative_delay", "negative_max_batch"),
    *("limiter_global_and_device", "priority_policy_too_high", "sequence_utilization_above_one", "unfilled_template"),
    *("limiter_resource_other_device", "limiter_resource_short", "limiter_resource_unlisted", "utf16"),
}
BY_PARAMETER = """\
import json
import triton_python_backend_utils as pb_utils
class TritonPythonModel:
    def initialize(self, args):
        self.target = json.loads(args["model_config"])["parameters"]["next"]["string_value"]
    def execute(self, requests):
        return [pb_utils.InferenceRequest(model_name=self.target, inputs=[], requested_output_names=[]).exec()]
"""


@pytest.mark.parametrize("name", [name for name, verdict in VERDICTS.items() if not verdict["loads"]])
def test_each_config_that_triton_refused_loads_after_the_patch_or_is_left_alone(root, name):
    model(root, "m", (DATA / "loader" / f"{name}.pbtxt").read_bytes())
    args = [".", "--gpus=0", "--rendered", f"--server-args={' '.join(VERDICTS[name].get('server_args', ()))}"]
    patch = apply(*args).stdout
    assert (bool(patch), errors(check(*args))) == (
        (False, ["load-error"]) if name in LEFT_TO_THE_AUTHOR else (True, [])
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("// one\nmax_batch_size 8 // two: http://x\n", "# one\nmax_batch_size: 8 # two: http://x\n"),
        ("\ufeffbackend = python\nmax_batch_size:\u00a0+8\u200b\n", 'backend : "python"\nmax_batch_size: 8\n'),
        ("backend: \u201cpython\u201d\n", 'backend: "python"\n'),
        ("max_batch_size: 1_024\n", "max_batch_size: 1024\n"),
        ("max_batch_size: 1e2\n", "max_batch_size: 100\n"),
        ("max_batch_size: '8'\n", "max_batch_size: 8\n"),
        ("response_cache [ { enable: TRUE } ]\n", "response_cache { enable: true }\n"),
        (
            'instance_groups [ { cuont: 1 kind: "KIND_CPU" } # a\n { kind: kind_cpu }, ]\n',
            "instance_group [ { count: 1 kind: KIND_CPU }, # a\n { kind: KIND_CPU } ]\n",
        ),
        (
            'default_model_filename: "\u00e9\\d\\w" backend: "x"\n',
            'default_model_filename: "\u00e9\\\\d\\\\w" backend: "x"\n',
        ),
        ("version_policy {\n  all {\n", "version_policy {\n  all {\n}\n}\n"),
        ("max_batch_size ${size}\n", "max_batch_size: ${size}\n"),
        ("max_batch_size: 2+1\n", None),
        ("max_batch_size: 1.5\n", None),
        ("max_batch_size: 8 dynamic_batching { preferred_batch_size: [2 + 1] }\n", None),
        ("max_batch_size: 8 dynamic_batching { max_queue_delay_milliseconds: 5 }\n", None),
        ("instance_group { kind: KIND_TPU }\n", None),
        ('input { name: "x" data_type: TYPE_INT4 dims: 1 }\n', None),
        ("default_model_filename: s3://bucket\n", None),
        ("backend:\nmax_batch_size: 8\n", None),
    ],
    ids=ascii,
)
def test_slips_are_mended_only_where_one_thing_can_be_meant(root, typed, meant, newline):
    config = model(root, "m", typed.replace("\n", newline)) / "config.pbtxt"
    assert "load-error" in errors(check("."))
    apply(".")
    assert config.read_bytes().decode() == (meant or typed).replace("\n", newline)


def test_the_faults_that_a_slip_hid_are_cured_too(root):
    model(root, "m", '// ours\nname: "n"\n' + LEAKY)
    apply(".")
    assert check(".")["exit"] == 0


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${ranker_name}", "ranker"),
        ("${RANKER_MODEL_NAME}", "ranker"),
        ("${ranker}", "ranker"),
        ("rankr", "ranker"),
        ("${ranker_draft_model_name}", None),
        ("${caller_name}", None),
        ("ranker2", None),
    ],
)
def test_a_callee_in_a_parameter_is_written_where_its_name_tells_which_model(root, written, meant):
    text = 'parameters {{ key: "next" value {{ string_value: "{}" }} }}\n'
    config = model(root, "caller", text.format(written), code=BY_PARAMETER) / "config.pbtxt"
    model(root, "ranker")
    apply(".", "--rendered")
    assert config.read_text() == text.format(meant or written)
    assert errors(check(".", "--rendered")) == ([] if meant else ["missing-callee"])


def test_a_callee_in_the_code_is_named_and_not_edited(root):
    model(root, "caller", code=source(call("'rankr'")))
    model(root, "ranker")
    (finding,) = check(".")["findings"]
    assert (finding["fix"].startswith("Write ranker."), finding["edits"]) == (True, [])


def test_a_misspelt_step(root):
    step_model(root, "ranker")
    ensemble(root, "twice", ("Ranker", "IN", "A"), ("Ranker", "A", "OUT"))
    apply(".")
    assert check(".")["exit"] == 0


@pytest.mark.parametrize(
    "config",
    [
        "max_batch_size: 8 dynamic_batching { preferred_batch_size: [16, 4, 32, 0] }",
        "max_batch_size: 8 dynamic_batching { preferred_batch_size: 16 preferred_batch_size: 16 }",
        "instance_group { kind: KIND_CPU gpus: 0 }\n" * 3,
    ],
)
def test_a_refusal_that_repeats_is_cured_each_time(root, config):
    model(root, "m", config)
    apply(".")
    assert check(".")["exit"] == 0


def test_a_placeholder_among_the_preferred_sizes_is_never_written_over(root):
    config = model(root, "m", "max_batch_size: 8 dynamic_batching { preferred_batch_size: [${small}, 16] }")
    apply(".")
    assert "${small}" in (config / "config.pbtxt").read_text()


def test_each_step_that_lacks_a_version_gets_one(root):
    step_model(root, "m")
    config = ensemble(root, "thrice", ("m", "IN", "A"), ("m", "A", "B"), ("m", "B", "OUT")) / "config.pbtxt"
    config.write_text(config.read_text().replace("    model_version: -1\n", ""))
    apply(".")
    assert (check(".")["exit"], config.read_text().count("model_version: -1")) == (0, 3)
