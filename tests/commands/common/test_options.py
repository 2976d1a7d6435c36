"""One declaration gives a setting's flag, key and argument."""

import pytest

import stallproof
from stallproof.readers.settings.file import load_settings
from stallproof.spec.inputs.setting import ValueKind
from stallproof.spec.inputs.settings import DECLARED
from tests.support import ROOT, cli

EXAMPLE = ROOT / "examples" / "consumer-drift"
NUMBERS = [setting for setting in DECLARED.values() if setting.kind is ValueKind.WHOLE]


@pytest.mark.parametrize("setting", NUMBERS, ids=lambda setting: setting.key)
def test_the_flag_and_the_key_have_the_same_limits(project, setting):
    least, most = setting.limits
    for value in (least - 1, least, most, most + 1):
        by_flag = cli("check", "missing", f"{setting.flag}={value}").stderr
        (project / "stallproof.toml").write_text(f"{setting.key} = {value}")
        by_key = cli("check", "missing").stderr
        (project / "stallproof.toml").unlink()
        refused = not least <= value <= most
        assert [f"from {least:,} to {most:,}" in said for said in (by_flag, by_key)] == [refused, refused]


def test_a_stored_number_of_jobs_still_opens(project):
    (project / "stallproof.toml").write_text("jobs = 1024")
    assert load_settings(None, []).jobs == 1024


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"gpus": 4097}, "0 to 4,096"), ({"gpus": "2"}, "whole"), ({"fail_on": "warn"}, "'warning'")],
)
def test_the_api_has_them_too(arguments, cause):
    with pytest.raises(stallproof.InputError, match=cause):
        stallproof.check(EXAMPLE, **arguments)


def test_the_api_takes_any_setting_of_the_deployment():
    assert stallproof.check(EXAMPLE, values={"unused": 1}).warnings == (
        "No placeholder takes the value set for unused.",
    )
    with pytest.raises(TypeError, match="'gpu'"):
        stallproof.check(EXAMPLE, gpu=1)


def test_each_setting_is_in_the_manual():
    page = (ROOT / "docs" / "reference" / "settings.md").read_text()
    assert [setting.flag for setting in DECLARED.values() if f"`{setting.flag}`" not in page] == []


def test_verbose_logs_what_is_read_and_leaves_the_report_alone():
    verbose = cli("check", EXAMPLE, "--verbose", "--format", "json")
    quiet = cli("check", EXAMPLE, "--format", "json")
    assert "config.pbtxt" in verbose.stderr
    assert (quiet.stderr, quiet.stdout) == ("", verbose.stdout)


def test_verbose_logs_what_is_searched():
    assert "searching for a deadlock among" in cli("check", ROOT / "examples" / "limiter-deadlock", "-v").stderr
    narrow = ("--property", "consumer-count", "--subject", "protocol", "--instances", 2, "--jobs", 1)
    assert "explorer has searched" in cli("verify", *narrow, "-v").stderr
