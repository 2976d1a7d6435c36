"""`check --diff`, `git apply` and `check` again."""

import json
import shlex
import shutil
import subprocess
from textwrap import indent

import pytest

from tests.commands.check.patching import apply, step_model
from tests.readers.models.repos import LEAKY, LIMITER, check, errors, model, needing, source
from tests.support import DATA, cli

pytestmark = pytest.mark.usefixtures("root")
SETS = ("cases", "scheduler-cases", "code-cases", "queries")
CASES = sorted(path.parent for folder in SETS for path in (DATA / folder).glob("*/case.json"))
CURED_BY_A_FLAG = {
    *("default-pool", "limiter-bystander", "limiter-head-of-line", "limiter-left-off", "resource-not-listed"),
    *("four-loaders-at-once", "load-pool-exhausted"),
}
CURED_IN_PYTHON = {
    *("self-call", "cycle-through-ensemble", "call-in-initialize", "call-without-sequence-id", "load-in-initialize"),
    *("decoupled-returns-list", "plain-call-to-stream", "return-inside-loop", "unload-under-sibling"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", [case for case in CASES if case.suffix != ".fixed"], ids=lambda case: case.name)
def test_each_case_is_cured_and_no_error_is_new(case, root):
    shutil.copytree(case, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("case.json"))
    about = json.loads((case / "case.json").read_text())
    args = ["."] if "faults" in about else ["models", "--gpus=1", *about.get("check_args", ())]
    args += [f"--triton-version={about.get('triton_version', '24.10')}"]
    args += [f"--server-args={shlex.join(about.get('server_args', []))}"]
    before = check(*args)
    apply(*args)
    after = check(*args)
    faults = set(about.get("faults", [about.get("rule")]))
    left = faults & {each["rule"] for each in after["findings"]}
    assert left == (faults if case.name in CURED_BY_A_FLAG | CURED_IN_PYTHON else set())
    assert set(errors(after)) <= set(errors(before))


@pytest.mark.parametrize("name", ["m", "a model", 'm"\u00e9'])
def test_the_file_is_untouched_until_git_changes_just_that_value(name, root):
    text = b"# caf\xe9\r\n" + LEAKY.rstrip().replace("\n", "\r\n").replace("100", "100 # \xb5s").encode("latin-1")
    config = model(root, name, text) / "config.pbtxt"
    result = cli("check", ".", "--diff")
    assert (result.exit_code, config.read_bytes(), "cures" in result.stderr) == (1, text, True)
    apply(".")
    lines = zip(text.split(b"\r\n"), config.read_bytes().split(b"\r\n"), strict=False)
    assert next(pair for pair in lines if pair[0] != pair[1])[1].endswith(b": 0 # \xb5s")
    assert check(".")["exit"] == 0


def test_from_a_folder_of_a_git_checkout(root, monkeypatch):
    subprocess.run(["git", "init", "--quiet"], check=True)
    model(root / "serving" / "models", "m", LEAKY)
    monkeypatch.chdir(root / "serving")
    apply("models")
    assert check("models")["exit"] == 0


def test_a_config_inside_yaml(root):
    (root / "values.yaml").write_text("m.pbtxt: |\n" + indent(LEAKY, "  ") + "other: 1\n")
    apply(".")
    assert check(".")["exit"] == 0


def test_what_is_suppressed_is_not_edited(root):
    model(root, "m", LEAKY)
    cli("check", ".", "--fail-on=note", "--write-baseline=known.json")
    result = apply(".", "--baseline=known.json")
    assert (result.exit_code, result.stdout) == (0, "")


@pytest.mark.parametrize(("release", "delay"), [((), 0), (("--triton-version=26.08",), 100)])
def test_a_cap_stays_where_a_second_instance_cures_the_fault(root, release, delay):
    config = model(root, "m", LEAKY.replace("count: 4", "count: 1")) / "config.pbtxt"
    apply(".", *release)
    assert config.read_text() == LEAKY.replace("count: 4", "count: 2").replace("100", str(delay))
    assert check(".", *release, "--fail-on=warning")["exit"] == 0


def test_the_next_fix_is_taken_where_the_first_brings_an_error(root):
    capped = "dynamic_batching { default_queue_policy { max_queue_size: 4 } }\n"
    config = model(root, "caller", needing("R") + capped, calls=["callee"]) / "config.pbtxt"
    model(root, "callee", needing("R"))
    args = (".", "--triton-version=26.08", f"{LIMITER} --rate-limit-resource=R:2")
    (finding,) = (each for each in check(*args)["findings"] if each["level"] != "note")
    assert "count: 2" in finding["edits"][0]["new"]
    apply(*args)
    assert config.read_text() == needing("R") + capped.replace("max_queue_size: 4 ", "")


@pytest.mark.parametrize(
    ("more", "is_edited"),
    [({}, True), ({"backend": "onnxruntime"}, False), ({"code": source("batch = np.stack(requests)")}, False)],
    ids=str,
)
def test_ragged_batches_are_allowed_only_where_the_model_takes_each_request_apart(root, more, is_edited):
    step_model(root, "m", "dynamic_batching { }", dims=-1, **more)
    assert [finding["rule"] for finding in check(".")["findings"]] == ["shape-splits-batches"]
    assert ("allow_ragged_batch" in apply(".").stdout) == is_edited
