"""Settings, declared calls, suppressions and baselines, as a user meets them."""

import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.support import DATA, ROOT, cli, cli_json

WORKFLOW = ROOT / "examples" / "ci" / "github-actions.yml"
ROUTER = """\
import threading
import triton_python_backend_utils as pb_utils

def call(name):
    pb_utils.InferenceRequest(model_name=name, inputs=[], requested_output_names=[]).exec()

class TritonPythonModel:
    def initialize(self, args):
        {}

    def execute(self, requests):
        {}
"""


def outcome(*args):
    status, report = cli_json("check", *args)
    return status, [f["rule"] for f in report["findings"] if f["level"] == "error"]


def test_flags_come_from_the_file_and_the_command_line_wins(project, add_models):
    add_models("cases/drift-queue-size")
    (project / "stallproof.toml").write_text('patches = ["credit-merges"]\ngpus = 2')
    assert outcome("models") == (0, [])
    assert outcome("models", "--patch", "none") == (1, ["consumer-drift"])


def test_paths_are_relative_to_the_settings_file(project, add_models, monkeypatch, tmp_path):
    add_models("cases/drift-queue-size", "cases/self-call", "calls/literal")
    (project / "stallproof.toml").write_text(
        'exclude = ["models/ranker"]\n[[suppress]]\nid = "call-cycle"\nfile = "models/**/model.py"\nreason = "Fine."'
    )
    monkeypatch.chdir(tmp_path)
    assert outcome(project / "models") == (0, [])
    assert "matches nothing" not in " ".join(cli("check", project / "models").stdout.split())


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("", (3, [])),
        ('[models.router]\ncalls = ["worker"]', (0, [])),
        ('[models.router]\ncalls = ["router"]', (1, ["call-cycle"])),
        ('[models.router]\ncalls = []\n[models.worker]\ncalls = ["worker"]', (1, ["call-cycle"])),
        ('[models.router]\ncalls = []\n[models.worker]\ncalls = ["worker"]\nholds = false', (0, [])),
        ('[[suppress]]\nid = "unresolved-call:router"\nreason = "Routes to leaves."', (0, [])),
        ('[[suppress]]\nid = "unresolved-call:router"\nreason = "For now."\nexpires = 2020-01-01', (3, [])),
    ],
)
def test_settling_an_unresolved_call(project, add_models, declared, expected):
    add_models("calls/from_request")
    (project / "stallproof.toml").write_text("[models.from_environment]\ncalls = []\n" + declared)
    assert outcome("models") == expected


@pytest.mark.parametrize(
    ("initialize", "execute", "expected"),
    [
        ('call("router")', "call(requests[0].request_id())", (1, ["call-cycle", "load-error"])),
        ("pass", "threading.Thread(target=call, args=(requests[0].request_id(),)).start()", (0, [])),
    ],
)
def test_a_declared_call_holds_as_the_call_that_it_stands_for(project, add_models, initialize, execute, expected):
    add_models("calls/from_request")
    (project / "models/router/1/model.py").write_text(ROUTER.format(initialize, execute))
    (project / "stallproof.toml").write_text('[models]\nfrom_environment.calls = []\nrouter.calls = ["router"]')
    assert outcome("models") == expected


def test_denying_a_call(project, add_models):
    add_models("cases/self-call")
    (project / "stallproof.toml").write_text('[models.condense]\ndenies = ["condense"]')
    assert outcome("models") == (0, [])


def test_a_baseline_fails_only_on_what_is_new(project, add_models, monkeypatch, tmp_path):
    add_models("cases/drift-queue-size", "calls/from_request")
    assert cli("check", "models", "--write-baseline", "baseline.json").exit_code == 0
    (project / "stallproof.toml").write_text('baseline = "baseline.json"')
    config = project / "models/ranker/config.pbtxt"
    config.write_text("# three\n# new\n# lines\n" + config.read_text())

    moved = project.rename(tmp_path / "another checkout")
    monkeypatch.chdir(moved / "models" / "ranker")
    for path in ("..", ".", "../router", moved):
        assert outcome(path) == (0, [])
        assert "nothing that was checked" not in " ".join(cli("check", path).stdout.split())

    shutil.copytree(DATA / "cases/self-call/models/condense", moved / "models/condense")
    assert outcome("..") == (1, ["call-cycle"])

    shutil.copyfile(DATA / "cases/drift-queue-size.fixed/models/ranker/config.pbtxt", "config.pbtxt")
    assert "run --write-baseline again" in " ".join(cli("check", "..").stdout.split())


def test_a_missing_baseline_is_bad_input(add_models):
    add_models("calls/literal")
    result = cli("check", "models", "--baseline", "gone.json")
    assert result.exit_code == 2
    assert "--write-baseline" in result.stderr


def read_yaml(path):
    from ruamel.yaml import YAML

    return YAML(typ="safe").load(path)


@pytest.mark.parametrize(("sample", "status"), [("cases/self-call", 1), ("cases/self-call.fixed", 0)])
def test_the_hooks_command(add_models, sample, status):
    add_models(sample)
    (hook,) = read_yaml(ROOT / ".pre-commit-hooks.yaml")
    assert cli(*hook["entry"].split()[1:], *hook["args"]).exit_code == status
    assert hook["always_run"], "a commit that only deletes a callee, or edits a launcher, must be checked"


def test_the_workflow_fails_on_a_finding_and_still_reports_it(project, add_models):
    add_models("cases/self-call")
    steps = [step["run"] for step in read_yaml(WORKFLOW)["jobs"]["check"]["steps"] if "check " in step.get("run", "")]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "GITHUB_STEP_SUMMARY": "summary.md"}
    assert [subprocess.run(["bash", "-ec", step], env=environment).returncode for step in steps] == [1, 0]
    assert "call-cycle" in (project / "summary.md").read_text()
    assert "call-cycle" in (project / "stallproof.sarif").read_text()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_workflow_passes_actionlint():
    result = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(("sample", "passes"), [("cases/drift-queue-size", False), ("cases/self-call.fixed", True)])
def test_the_manuals_pytest_example(project, add_models, sample, passes):
    add_models(sample)
    example = (ROOT / "docs" / "guide" / "ci.md").read_text().split("```python\n")[1].split("```")[0]
    tests = {"__file__": str(project / "tests" / "test_models.py")}
    exec(example, tests)
    tests["test_it_cannot_deadlock_once_the_limiter_is_on"]()
    with nullcontext() if passes else pytest.raises(AssertionError, match="consumer-drift"):
        tests["test_the_deployment_cannot_stall"]()
