"""Which files `check` reads for a path, and what it does with those that it cannot."""

import os

import pytest

from tests.readers.models.repos import LEAKY, check, errors, found, model, open_ids
from tests.support import DATA, cli


def test_a_missing_callee_or_another_name_is_an_error_only_in_the_repository_itself(tmp_path):
    model(tmp_path / "models", "caller", 'name: "renamed"', calls=["absent"])
    assert sorted(errors(check(tmp_path / "models"))) == ["load-error", "missing-callee"]
    assert check(tmp_path)["exit"] == check(tmp_path / "models" / "caller")["exit"] == 0
    two = "--server-args=--model-repository=/a --model-repository=/b"
    assert errors(check(tmp_path / "models", two)) == ["load-error"]


def test_in_a_tree_a_call_reaches_the_folder_whose_config_has_the_name(tmp_path):
    model(tmp_path / "models", "ranker_template", 'name: "ranker"', calls=["ranker"])
    assert errors(check(tmp_path)) == ["call-cycle"]


@pytest.mark.parametrize("part", ["", "config.pbtxt", "1", "1/model.py"])
def test_one_model_is_checked_with_its_siblings_and_not_for_their_faults(part, tmp_path):
    model(tmp_path, "a", calls=["b"])
    model(tmp_path, "b", calls=["a"])
    model(tmp_path, "leaky", LEAKY)
    model(tmp_path, "broken", "//")
    report = check(tmp_path / "a" / part)
    assert (errors(report), list(report["models"])) == (["call-cycle"], ["a", "b"])


def test_paths_that_overlap_count_once(tmp_path):
    model(tmp_path, "m", LEAKY)
    assert errors(check(tmp_path, tmp_path / "m", tmp_path / "m" / "config.pbtxt")) == ["consumer-drift"]


def test_a_loose_config_is_a_model_of_its_own(tmp_path):
    (tmp_path / "ranker.pbtxt").write_text('name: "other"\n' + LEAKY)
    report = check(tmp_path / "ranker.pbtxt")
    assert (errors(report), list(report["models"])) == (["consumer-drift"], ["ranker"])


def test_each_repository_of_a_tree_stands_alone(tmp_path):
    model(tmp_path / "one", "a", calls=["b"])
    model(tmp_path / "one", "b")
    model(tmp_path / "two", "b", calls=["a"])
    model(tmp_path / ".hidden", "leaky", LEAKY)
    report = check(tmp_path)
    assert (report["exit"], list(report["models"])) == (0, ["a", "one/b", "two/b"])


def test_links_count_once_and_loops_are_told(tmp_path):
    model(tmp_path / "real", "m", LEAKY)
    (tmp_path / "again").symlink_to("real")
    (tmp_path / "other" / "m").mkdir(parents=True)
    (tmp_path / "other" / "m" / "config.pbtxt").symlink_to("../../real/m/config.pbtxt")
    (tmp_path / "real" / "up").symlink_to("..")
    (tmp_path / "knot").symlink_to("knot")
    report = check(tmp_path)
    assert [each["file"].endswith("real/m/config.pbtxt") for each in found(report, "consumer-drift")] == [True]
    assert (list(report["models"]), len(report["warnings"])) == (["m"], 2)


@pytest.mark.parametrize("spoil", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("gone")])
def test_a_config_that_cannot_be_read_is_undecided_and_the_rest_is_checked(spoil, tmp_path):
    spoil(model(tmp_path, "odd", None) / "config.pbtxt")
    assert cli("check", tmp_path).exit_code == 2
    model(tmp_path, "leaky", LEAKY)
    report = check(tmp_path)
    assert (errors(report), open_ids(report)) == (["consumer-drift"], ["unreadable:odd"])


def test_a_syntax_error_is_told_and_the_config_is_still_checked(tmp_path):
    model(tmp_path, "m", LEAKY, code="def execute(:\n")
    report = check(tmp_path)
    assert errors(report) == ["consumer-drift"] and "model.py:1" in report["warnings"][0]


@pytest.mark.parametrize("glob", ["leaky", "lea*", "models/leaky", "**/leaky/**", "models/leaky/"])
def test_an_excluded_model_is_neither_checked_nor_missing(glob, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model(tmp_path / "models", "leaky", LEAKY)
    model(tmp_path / "models", "caller", calls=["leaky"])
    report = check("models", "--exclude", glob)
    assert (report["exit"], list(report["models"])) == (0, ["caller"])


def test_model_config_name_prefers_that_file(tmp_path):
    (model(tmp_path, "m") / "configs").mkdir()
    (tmp_path / "m" / "configs" / "big.pbtxt").write_text(LEAKY)
    assert open_ids(check(tmp_path)) == ["unread-config:configs"]
    assert check(tmp_path, "--server-args=--model-config-name=absent")["exit"] == 0
    assert check(tmp_path, "--server-args=--model-config-name big")["exit"] == 1
    assert check(tmp_path / "m" / "configs" / "big.pbtxt")["exit"] == 1


def test_models_and_queries_are_checked_together(tmp_path):
    model(tmp_path / "models", "m", LEAKY)
    (tmp_path / "values.yaml").write_bytes((DATA / "queries" / "chart-default" / "values.yaml").read_bytes())
    assert {each["file"].rpartition("/")[2] for each in check(tmp_path)["findings"]} == {"config.pbtxt", "values.yaml"}


def test_any_number_of_workers_gives_the_same_report(tmp_path):
    for name in "abc":
        model(tmp_path / name, "m", LEAKY, calls=["m"] * (name == "b"))
    assert check(tmp_path, "--jobs", "2") == check(tmp_path)


@pytest.mark.parametrize("flag", ["--output", "--write-baseline"])
@pytest.mark.parametrize("file", ["m/config.pbtxt", "m/1/model.py"])
def test_a_checked_file_is_never_written_over(flag, file, tmp_path):
    model(tmp_path, "m", LEAKY)
    before = (tmp_path / file).read_bytes()
    assert (cli("check", tmp_path, flag, tmp_path / file).exit_code, (tmp_path / file).read_bytes()) == (2, before)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["absent"], "no such file"),
        (["empty"], "no model and no query"),
        (["m", "--set", "size"], "NAME=VALUE"),
        (["m", "--gpus", "-1"], "--gpus must be a whole number from 0"),
        (["m", "--triton-version", "latest"], "latest"),
        (["m", "--patch", "nope"], "nope"),
        (["m", "--server-args=--rate-limit=on"], "execution_count"),
    ],
)
def test_a_wrong_call_names_its_cause(args, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model(tmp_path, "m")
    (tmp_path / "empty").mkdir()
    result = cli("check", *args)
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_public_configs_raise_only_the_error_that_one_was_written_to_raise(corpus):
    findings = check(corpus)["findings"]
    assert [each["models"] for each in findings if each["level"] == "error"] == [["decoupled_cache"]]


@pytest.mark.parametrize("tree", ["*tensorrtllm_backend", "*sherpa", "*CosyVoice"])
def test_reports_on_public_templates_are_short(tree, corpus):
    lines = cli("check", next(corpus.glob(tree))).stdout.splitlines()
    assert len(lines) <= 60 and any(line.startswith("Next:") for line in lines)


def test_linked_models_are_judged_in_each_repository_that_holds_them(tmp_path):
    (tmp_path / "both").mkdir()
    for name, other in ("ab", "ba"):
        (tmp_path / "both" / name).symlink_to(model(tmp_path / f"only-{name}", name, calls=[other]))
    report = check(tmp_path)
    assert (errors(report), sorted(report["models"])) == (["call-cycle"], ["a", "b"])


def test_a_folder_that_is_no_model_is_told_and_a_version_is_never_a_model(tmp_path):
    (model(tmp_path, "m") / "1" / "config.pbtxt").write_text(LEAKY)
    (tmp_path / "scripts").mkdir()
    report = check(tmp_path)
    assert (report["exit"], list(report["models"]), "scripts" in report["warnings"][0]) == (0, ["m"], True)
