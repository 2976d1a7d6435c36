"""What users wrote against the first release, or stored with it, keeps working.

Only the command line and the names in `stallproof.__all__` are used here. Anything may be added; nothing may go.
"""

import inspect
import json
import re
import shutil
from pathlib import Path

import pytest

import stallproof
from tests.support import DATA, cli, cli_json

RELEASED = DATA / "released"
SURFACE = json.loads((RELEASED / "surface.json").read_text())
VIOLATIONS = json.loads((RELEASED / "violations.json").read_text())
SCENARIO = RELEASED / "scenario.json"
DEPLOYMENT = RELEASED / "deployment"
LIMITER = "--server-args=--rate-limit=execution_count"
MEAN_WAIT = "sum(rate(nv_inference_queue_duration_us[1s])) / sum(rate(nv_inference_request_success[1s]))"

JSON_CALLS = {
    "check": ["check", ".", LIMITER, "--fail-on=note"],
    "check-accepted": ["check", "self-call", "--baseline=baselines/limiter-on.json"],
    "verify-proof": ["verify", "--property=consumer-count", "--engine=z3"],
    "verify-locks": ["verify", "--property=lock-order", "--engine=lock-graph", "--patch=none"],
    "simulate": ["simulate", SCENARIO, "--query", MEAN_WAIT, "--scrape-interval=0.25"],
    "simulate-deadlock": ["simulate", RELEASED / "counterexamples" / "limiter-deadlock-summarize.json"],
    "explain": ["explain"],
    "audit": ["audit"],
    "replay": ["replay", SCENARIO],
}
SLOW_CALLS = {"audit", "replay"}
BASELINES = {"limiter-off": [], "limiter-on": [LIMITER]}
# Objects whose keys are the user's names, not fields.
KEYED_BY_NAME = {"models", "calls", "observed", "simulated"}


def fields(value, path=""):
    """Each place in a JSON document with the type of what stands there, such as `.findings[].line: number`."""
    match value:
        case dict():
            keyed = path.rpartition(".")[2] in KEYED_BY_NAME
            inner = [fields(item, f"{path}.{'*' if keyed else key}") for key, item in value.items()]
            return {f"{path}: object"}.union(*inner)
        case list():
            return {f"{path}: list"}.union(*(fields(item, f"{path}[]") for item in value))
        case None:
            return {path}
    return {path, f"{path}: {'boolean' if isinstance(value, bool) else 'text' if isinstance(value, str) else 'number'}"}


def flags(command):
    """Each flag in a command's help: bare if it is a switch, else with `=`, and with each of its choices."""
    found = set()
    for names, value in re.findall(r"^  ((?:-\w, )?--[\w-]+)( \S+)?", cli(command, "--help").stdout, re.MULTILINE):
        choices = re.fullmatch(r" \[([\w|-]+)\]", value)
        for name in names.split(", "):
            found.add(f"{name}=" if value else name)
            found.update(f"{name}={choice}" for choice in (choices[1].split("|") if choices else ()))
    return found


def arguments(function):
    return {
        name: {"kind": each.kind.name, "required": each.default is each.empty}
        for name, each in inspect.signature(function).parameters.items()
    }


@pytest.fixture
def with_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DEPLOYMENT, tmp_path / "deployment"))


@pytest.fixture
def no_settings(with_settings):
    Path("stallproof.toml").unlink()


@pytest.mark.parametrize("name", VIOLATIONS)
def test_a_saved_counterexample_shows_the_same_violations(name):
    status, report = cli_json("simulate", RELEASED / "counterexamples" / name)
    assert status == 1
    assert set(VIOLATIONS[name]) <= set(report["violations"])


def test_a_scenario_plays_as_it_did():
    status, report = cli_json("simulate", SCENARIO)
    then = json.loads(SCENARIO.read_text())["observed"]
    assert status == 0
    assert {name: {key: report["observed"][name][key] for key in seen} for name, seen in then.items()} == then


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_accepts_what_it_accepted(name, no_settings):
    baseline = json.loads(Path(f"baselines/{name}.json").read_text())
    _, report = cli_json("check", ".", *BASELINES[name], "--fail-on=note", f"--baseline=baselines/{name}.json")
    findings, undecided = (
        {(entry["id"], entry["file"].removeprefix("../")) for entry in baseline[kind]}
        for kind in ("findings", "undecided")
    )
    assert findings <= {(entry["id"], entry["file"]) for entry in report["suppressed"]}
    assert not findings & {(finding["rule"], finding["file"]) for finding in report["findings"]}
    assert not undecided & {(item["id"], item["file"]) for item in report["undecided"]}


@pytest.mark.parametrize("file", ["stallproof.toml", "pyproject.toml"])
def test_each_key_of_the_settings_has_its_effect(file, with_settings):
    if file == "pyproject.toml":
        text = re.sub(r"^(\[+)", r"\1tool.stallproof.", Path("stallproof.toml").read_text(), flags=re.MULTILINE)
        Path(file).write_text(f"[tool.stallproof]\n{text}")
        Path("stallproof.toml").unlink()
    assert cli("check", ".").exit_code == 1
    report = json.loads(Path("out/report.json").read_text())

    assumed = {key: report["assumed"][key] for key in ("triton_version", "server_args", "gpus", "patches")}
    assert assumed == {
        "triton_version": "24.10",
        "server_args": ["--rate-limit=execution_count"],
        "gpus": [2],
        "patches": ["wake-after-idle"],
    }
    assert report["models"]["templates/ranker"]["instances"] == 2
    assert (report["models"]["router"]["calls"], report["models"]["router"]["unresolved_calls"]) == (["worker"], 0)
    files = [entry["file"] for entry in report["findings"] + report["suppressed"]]
    assert not [file for file in files if "experiments" in file or "keda-" in file]
    assert {
        ("call-cycle", "It calls itself once at most."),
        ("unresolved-call:from_environment", "It calls a model of another server."),
        ("namespace-pinned", "It runs in that namespace alone."),
        ("no-active-instance", "in the baseline"),
    } <= {(entry["id"], entry["reason"]) for entry in report["suppressed"]}
    assert Path("out/saved/limiter-deadlock-summarize.json").is_file()


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW_CALLS)) for name in JSON_CALLS]
)
def test_json_keeps_its_fields_and_their_types(name, no_settings):
    if name == "replay":
        pytest.importorskip("pytriton")
    # Sequences filled `not_modelled` then, and are modelled now. An engine's own queue still is not.
    Path("engines/llm").mkdir(parents=True)
    Path("engines/llm/config.pbtxt").write_text('backend: "vllm"')
    _, report = cli_json(*JSON_CALLS[name])
    now = fields(report)
    assert report["format_version"] == 1
    assert set(SURFACE["json"][name]) - now - {field.partition(":")[0] for field in now} == set()


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_a_command_keeps_its_flags(command):
    assert set(SURFACE["flags"][command]) - flags(command) == set()


def test_the_flags_of_check_keep_their_meaning(no_settings):
    Path("other.toml").write_text("gpus = 4\n")
    given = "--triton-version 2.51 --set batch=8 --set ranker:instances=3 --set queue=0 --rendered --exclude broken"
    given += " --patch credit-merges --patch wake-after-idle --fail-on note --settings other.toml --jobs 1"
    status, report = cli_json("check", "templates", *given.split(), LIMITER, "--server-args", "--log-verbose=1")
    assert (status, report["models"]["ranker"]["instances"], list(report["models"])) == (0, 3, ["ranker"])
    assert (report["assumed"]["triton_version"], report["assumed"]["gpus"]) == ("24.10", [4])
    assert report["assumed"]["server_args"] == ["--rate-limit=execution_count", "--log-verbose=1"]
    assert set(report["assumed"]["patches"]) == {"credit-merges", "wake-after-idle"}


@pytest.mark.parametrize("patch", SURFACE["patches"])
def test_a_patch_keeps_its_name(patch):
    assert cli("simulate", SCENARIO, "--patch", patch).exit_code == 0


@pytest.mark.parametrize(
    ("path", "status"), [("variable-length", 0), ("passive-only", 1), ("no-such-path", 2), ("open-calls", 3)]
)
def test_exit_codes(path, status, no_settings):
    assert cli("check", path).exit_code == status


def test_rules_and_properties_keep_their_ids():
    _, report = cli_json("explain")
    assert set(SURFACE["ids"]) <= {entry["id"] for entry in report["entries"]}


@pytest.mark.parametrize("name", SURFACE["arguments"])
def test_a_function_takes_the_same_arguments_and_needs_no_more(name):
    then, now = SURFACE["arguments"][name], arguments(getattr(stallproof, name))
    assert {key: now.get(key) for key in then} == then
    assert not [
        key for key, each in now.items() if key not in then and each["required"] and each["kind"] != "VAR_KEYWORD"
    ]


def test_the_api_keeps_its_names():
    assert set(SURFACE["names"]) <= {name for name in stallproof.__all__ if hasattr(stallproof, name)}


def test_the_result_of_check(no_settings):
    Path("other.toml").write_text('[[suppress]]\nid = "call-cycle"\nreason = "Known."\n')
    options = {"server_args": "--rate-limit=off", "gpus": 1, "triton_version": "24.10", "patches": "all"}
    options |= {"fail_on": "warning", "settings": "other.toml"}
    report = stallproof.check("passive-only", Path("open-calls"), "self-call", **options)

    (finding,) = (finding for finding in report.findings if finding.rule == "no-active-instance")
    assert (finding.level, finding.models, finding.file) == ("error", ("scorer",), "passive-only/scorer/config.pbtxt")
    assert (type(finding.line), type(finding.message), type(finding.fix)) == (int, str, str)
    assert (finding.counterexample, finding.gpus, finding.subject) == (None, (), "")
    (item,) = (item for item in report.undecided if item.id == "unresolved-call:router")
    assert (item.file, item.models, item.level) == ("open-calls/router/1/model.py", ("router",), "error")
    assert (type(item.line), type(item.reason), type(item.settle)) == (int, str, str)
    assert "call-cycle" in item.rules
    assert [(entry.item.rule, entry.reason) for entry in report.suppressed] == [("call-cycle", "Known.")]
    router = report.models["router"]
    assert (router.instances, router.calls, router.unresolved_calls) == (1, ("audit",), 1)
    assert (report.assumed.triton_version, report.assumed.gpus, report.assumed.rate_limiter) == ("24.10", (1,), False)
    assert (report.warnings, report.not_modelled, report.queries, report.exit_code) == ((), (), 0, 1)
    assert finding in report.failing

    stallproof.assert_clean("self-call", **options)
    with pytest.raises(AssertionError, match="no-active-instance"):
        stallproof.assert_clean("passive-only", **options)


def test_the_result_of_simulate():
    first = stallproof.simulate(SCENARIO).observed["first"]
    assert (first.outcome, first.start_ms, first.end_ms, first.batch_size) == ("ok", 100, 700, 2)

    file = str(RELEASED / "counterexamples" / "consumer-drift-ranker.json")
    run = stallproof.simulate(file, triton_version="24.10")
    violation = run.violations[0]
    assert (run.exit_code, violation.property, type(violation.message)) == (1, "consumer-count", str)
    assert violation.message
    cured = stallproof.simulate(file, patches=["credit-merges"])
    assert (cured.exit_code, cured.violations) == (0, ())


def test_the_result_of_verify():
    report = stallproof.verify(patches="all", properties=["consumer-count"], engines="z3", seed=1, budget=600)
    assert report.exit_code == 0
    assert {(each.property, each.engine, each.verdict) for each in report.results} == {
        ("consumer-count", "z3", "proved")
    }
    assert {(type(each.bound), type(each.detail)) for each in report.results} == {(str, str)}


def test_what_an_allocator_is_given():
    seen = []

    def grant_everything(staged: list[stallproof.StagedInstance], resources: stallproof.Resources) -> None:
        for instance in staged:
            seen.append((instance.name, instance.rank, instance.needs, resources.fits(instance)))
            resources.grant(instance)

    report = stallproof.verify(allocator=grant_everything, properties="resource-safety", engines="explorer")
    assert report.exit_code == 1
    assert all(re.fullmatch(r".+/\d+", name) and isinstance(rank, int) for name, rank, _, _ in seen)
    assert {fits for *_, fits in seen} == {True, False}
    needs = {(type(name), type(device), type(count)) for _, _, needs, _ in seen for (name, device), count in needs}
    assert needs
    assert needs <= {(str, int, int), (str, type(None), int)}


def test_an_input_error_says_where(tmp_path):
    (tmp_path / "broken.json").write_text('{\n"models": }')
    with pytest.raises(stallproof.InputError) as caught:
        stallproof.simulate(tmp_path / "broken.json")
    assert (Path(caught.value.file).name, caught.value.line, type(caught.value.cause)) == ("broken.json", 2, str)
