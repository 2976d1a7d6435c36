"""No output replaces an input, and a destination that cannot be written stops the run before its work."""

import os
import shutil
from pathlib import Path

import pytest

from stallproof.spec.inputs.settings import REPORT_FORMATS
from tests.support import ROOT, cli

DASHBOARD = """{"panels": [{"type": "timeseries", "title": "Wait", "targets": [{"expr":
    "avg(rate(nv_inference_queue_duration_us[1m]) / (1 + rate(nv_inference_request_success[1m])))"}]}]}"""


@pytest.fixture
def checkout(project):
    shutil.copytree(ROOT / "examples" / "limiter-deadlock", project, dirs_exist_ok=True)
    for name in ("scenario.json", "allocator.py", "autoscaler/scaledobject.yaml"):
        shutil.copy(ROOT / "examples" / name, project)
    Path("dashboard.json").write_text(DASHBOARD)
    Path("link").symlink_to("dashboard.json")
    os.link("scenario.json", "twin")
    return lambda: {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "check . --output dashboard.json",
        "check . --output link",
        "check dashboard.json --output ./dashboard.json",
        "check . --output scaledobject.yaml",
        "check . --output stallproof.toml",
        "check . --output models/summarize/config.pbtxt",
        "check models/tokenizer --output models/summarize/config.pbtxt",
        "check . --output models/summarize/1/model.py",
        "check . --write-baseline dashboard.json",
        "check . --write-baseline new --output new",
        "simulate scenario.json --output scenario.json",
        "simulate scenario.json --output twin",
        "replay scenario.json --record scenario.json",
        "verify --allocator allocator.py:smallest_first --output allocator.py",
    ],
)
def test_an_input_is_never_replaced(checkout, command):
    before, result = checkout(), cli(*command.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert "overwrite" in result.stderr or "being checked" in result.stderr
    assert checkout() == before


def test_nor_by_the_settings_files_output(checkout):
    Path("stallproof.toml").write_text('output = "dashboard.json"')
    assert (cli("check", ".").exit_code, Path("dashboard.json").read_text()) == (2, DASHBOARD)


@pytest.mark.parametrize("report_format", REPORT_FORMATS)
def test_an_earlier_report_among_the_checked_files_is_replaced(checkout, report_format):
    name = "report." + {"markdown": "md", "junit": "xml", "json": "json", "sarif": "sarif.json"}.get(
        report_format, "txt"
    )
    command = ("check", "--format", report_format, "--output", name, "--save", "saved", ".", "--gpus", 1)
    assert cli(*command).exit_code == 1
    first = checkout()
    assert (cli(*command).exit_code, checkout()) == (1, first)


def test_a_saved_counterexample_takes_another_name_than_an_input(checkout):
    shutil.copy("scaledobject.yaml", taken := Path("idle-model-dilution-scaledobject.yaml"))
    cli("check", ".", "--save", ".", "--exclude", "models")
    assert taken.read_text() == Path("scaledobject.yaml").read_text()
    assert "promtool" in Path("idle-model-dilution-scaledobject.2.yaml").read_text()


@pytest.mark.parametrize(
    "flags", ["--output models", "--output twin/report", "--output " + "x" * 300, "--save twin", "--save twin/found"]
)
def test_a_destination_is_tested_before_the_work(checkout, monkeypatch, flags):
    monkeypatch.setattr("stallproof.commands.verify.cli.run_verify", lambda *_, **__: pytest.fail("the work began"))
    result = cli("verify", *flags.split())
    assert (result.exit_code, "cannot write" in result.stderr) == (2, True)
