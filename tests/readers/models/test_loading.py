"""Which configs `check` says that Triton refuses, held to a real server's verdicts."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallproof.readers.pbtxt.parse import parse_config
from stallproof.readers.pbtxt.tokens import Refused
from tests.readers.models.loading_cases import CASES, PYTHON, SIBLINGS, ensemble, step, tensor
from tests.readers.models.repos import LEAKY, LIMITER, check, errors, found, model, needing
from tests.support import DATA, cli

VERDICTS = json.loads((DATA / "loader" / "verdicts.json").read_text())
AS_RECORDED = ("--gpus", "0", "--rendered", "--triton-version", "24.10")


@pytest.mark.parametrize("name", VERDICTS)
def test_recorded_files(name, tmp_path):
    real = VERDICTS[name]
    model(tmp_path, "m", (DATA / "loader" / f"{name}.pbtxt").read_bytes())
    report = check(tmp_path, *AS_RECORDED, f"--server-args={' '.join(real.get('server_args', ()))}")
    assert ("load-error" not in errors(report)) == real["loads"]
    if real["loads"]:
        assert report["models"]["m"]["instances"] == real["instances"]


@pytest.mark.parametrize("name", CASES)
def test_recorded_configs(name, tmp_path):
    config, loads = CASES[name]
    for sibling, text in SIBLINGS.items():
        model(tmp_path, sibling, text)
    model(tmp_path, "m", config)
    refused = {name for each in found(check(tmp_path, *AS_RECORDED), "load-error") for name in each["models"]}
    assert refused == (set() if loads else {"m"})


@pytest.mark.parametrize(
    ("config", "line", "words"),
    [
        ("max_batch_size: 4\n\n// why\n", 3, "comment"),
        ("dynamic_batching {\n  max_queue_delay: 1\n}", 2, "max_queue_delay"),
        ("max_batch_size: 4\ndynamic_batching {\n preferred_batch_size: [2,\n 8]\n}", 4, "8 is above"),
        ("\r\nmax_batch_size: 4\r\nmax_batch_size: 5\r\n", 3, "twice"),
        ("\ninstance_group {\n count: 1\n", 2, "never closed"),
        ('\n\nname: "other"', 3, "other"),
    ],
)
def test_a_refusal_names_its_line_and_cause(config, line, words, tmp_path):
    model(tmp_path, "broken", config)
    model(tmp_path, "leaky", LEAKY)
    report = check(tmp_path)
    (refusal,) = found(report, "load-error")
    assert (refusal["line"], words in refusal["message"]) == (line, True)
    assert found(report, "consumer-drift")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_in_another_encoding_is_also_checked_as_if_saved_again(encoding, tmp_path):
    model(tmp_path, "m", LEAKY.encode(encoding))
    assert sorted(errors(check(tmp_path))) == ["consumer-drift", "load-error"]


def test_a_field_is_known_from_its_release_on_and_any_field_past_the_schema(tmp_path):
    model(tmp_path, "m", "model_metrics {}")
    assert check(tmp_path, "--triton-version", "24.11")["exit"] == 0
    model(tmp_path, "m", 'novelty { depth: [-1, 2] word: "a" "b" }\nother: -3\n' + LEAKY)
    assert errors(check(tmp_path)) == ["load-error"]
    assert [each["rule"] for each in check(tmp_path, "--triton-version", "27.01")["findings"]] == ["lost-wakeup"]


def test_what_auto_complete_may_fill_in_is_not_refused(tmp_path):
    model(tmp_path, "net", 'backend: "onnxruntime"\ninput { name: "IN" }', versions=())
    model(tmp_path, "whole", ensemble(step("net", {"IN": "A"}, {"OUT": "Z"})), versions=())
    assert check(tmp_path)["exit"] == 0
    assert len(found(check(tmp_path, "--server-args=--disable-auto-complete-config"), "load-error")) > 1


def test_ensembles_that_contain_each_other_are_both_refused(tmp_path):
    model(tmp_path, "a", ensemble(step("b", {"A": "A"}, {"Z": "Z"})))
    model(tmp_path, "b", ensemble(step("a", {"A": "A"}, {"Z": "Z"})))
    model(tmp_path, "caller", calls=["a"])
    assert sorted(each["models"] for each in found(check(tmp_path), "load-error")) == [["a"], ["b"]]


def test_a_step_may_not_ask_for_a_version_that_the_policy_leaves_out(tmp_path):
    io = tensor("input", "IN") + tensor("output", "OUT")
    model(tmp_path, "whole", ensemble(step("part", {"IN": "A"}, {"OUT": "Z"}, "model_version: 1")))
    model(tmp_path, "part", PYTHON + io, versions=(1, 2))
    assert errors(check(tmp_path)) == ["load-error"]
    model(tmp_path, "part", PYTHON + io + "version_policy { all {} }")
    assert errors(check(tmp_path)) == []


def test_two_models_must_agree_on_whether_a_resource_is_global(tmp_path):
    model(tmp_path, "a", needing(more="global: true"))
    model(tmp_path, "b", needing())
    assert [each["models"] for each in found(check(tmp_path, LIMITER), "load-error")] == [["b"]]
    assert "load-error in b" in found(check(tmp_path), "ineffective-setting")[0]["message"]


@pytest.mark.parametrize(
    ("config", "limit"),
    [
        ("input {" * 101, "nesting"),
        ("instance_group { count: 2000000000 }", "4,096 instances"),
        (b"#" * (16 * 2**20 + 1), "16 MiB"),
    ],
    ids=["nesting", "instances", "size"],
)
def test_limits_end_the_run(config, limit, tmp_path):
    model(tmp_path, "m", config)
    result = cli("check", tmp_path)
    assert (result.exit_code, limit in result.stderr) == (2, True)


PIECES = (*"{}[]<>:,;-#\n\"'\\$", " ", "input", "dims", "name", "max_batch_size", "1", "0x", "1e", "${x}", '"a"')


@given(st.lists(st.sampled_from(PIECES), max_size=14), st.booleans())
def test_any_text_is_parsed_or_refused_at_one_of_its_lines(pieces, placeholders):
    text = "".join(pieces)
    try:
        lines = parse_config(text, "config.pbtxt", placeholders=placeholders).lines.values()
    except Refused as refused:
        lines = [refused.line]
    assert all(1 <= line <= text.count("\n") + 1 for line in lines)


def test_a_file_that_one_comment_swallows_gets_a_warning(tmp_path):
    model(tmp_path, "m", ("# ranker\n" + LEAKY).replace("\n", "\r"))
    assert "carriage returns" in check(tmp_path)["warnings"][0]
