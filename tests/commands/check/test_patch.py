"""`check --diff`, `git apply` and `check` again."""

import json
import shlex
import shutil
import subprocess
from textwrap import indent

import pytest

from tests.readers.models.repos import LEAKY, check, errors, model
from tests.support import DATA, cli

CASES = sorted(path.parent for folder in ("cases", "queries") for path in (DATA / folder).glob("*/case.json"))


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def apply(*args):
    result = cli("check", *args, "--diff")
    if result.stdout_bytes:
        subprocess.run(["git", "apply", "--whitespace=nowarn"], input=result.stdout_bytes, check=True)
    return result


@pytest.mark.slow
@pytest.mark.parametrize("case", [case for case in CASES if case.suffix != ".fixed"], ids=lambda case: case.name)
def test_each_finding_with_an_edit_is_cured_and_no_error_is_new(case, root):
    shutil.copytree(case, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("case.json"))
    flags = json.loads((case / "case.json").read_text()).get("server_args", [])
    args = [".", "--gpus=1", "--triton-version=24.10", f"--server-args={shlex.join(flags)}"]
    before = check(*args)
    apply(*args)
    after = check(*args)
    edited = {each["rule"] for each in before["findings"] if each["edits"] and each["level"] != "note"}
    assert edited.isdisjoint(each["rule"] for each in after["findings"])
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
