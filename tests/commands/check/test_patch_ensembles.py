"""The edits that rearrange an ensemble."""

import subprocess

import pytest

from tests.commands.check.patching import CAPPED, SEQUENCES, apply, ensemble, step_model
from tests.readers.models.repos import check, errors, found, source
from tests.support import cli

pytestmark = pytest.mark.usefixtures("root")
OLD = ("models", "--triton-version=24.10")


def config(root, name):
    return (root / "models" / name / "config.pbtxt").read_text()


def side_by_side(root, *names, **more):
    return ensemble(root / "models", "both", *((name, "IN", name.upper()) for name in names), **more)


@pytest.mark.parametrize("order", [("a", "b", "c"), ("b", "a", "c"), ("c", "b", "a")], ids="".join)
@pytest.mark.parametrize("scheduling", [SEQUENCES, CAPPED])
def test_the_step_that_refuses_waits_for_the_others_and_keeps_its_settings(root, order, scheduling):
    for name in order:
        step_model(root / "models", name, scheduling if name == "a" else "")
    side_by_side(root, *order)
    assert errors(check(*OLD))
    apply(*OLD)
    assert check(*OLD)["exit"] == 0
    assert scheduling in config(root, "a")
    assert [config(root, name).count("optional: true") for name in "abc"] == [2, 0, 0]


@pytest.mark.parametrize(
    "cannot_wait", [{"backend": "onnxruntime"}, {"code": source("tensors = requests[0].inputs()")}], ids=str
)
def test_the_others_wait_where_that_step_would_see_the_new_input(root, cannot_wait):
    step_model(root / "models", "a", SEQUENCES, **cannot_wait)
    step_model(root / "models", "b")
    side_by_side(root, "b", "a")
    untouched = config(root, "a")
    apply(*OLD)
    assert (check(*OLD)["exit"], config(root, "a"), "AFTER_A" in config(root, "b")) == (0, untouched, True)


def test_where_no_step_can_take_an_input_there_is_no_edit_and_the_words_stay(root):
    step_model(root / "models", "a", SEQUENCES, backend="onnxruntime")
    step_model(root / "models", "b", backend="onnxruntime")
    side_by_side(root, "b", "a")
    (finding,) = found(check(*OLD), "ensemble-queue-hang")
    assert (finding["edits"], apply(*OLD).stdout) == ([], "")
    assert "one after the other" in finding["fix"]


def test_a_model_in_two_ensembles_gets_two_inputs(root):
    step_model(root / "models", "a", SEQUENCES)
    step_model(root / "models", "b")
    for name in ("one", "two"):
        ensemble(root / "models", name, ("b", "IN", "B"), ("a", "IN", "A"))
    apply(*OLD)
    assert check(*OLD)["exit"] == 0
    assert [config(root, "a").count(f'"{name}"') for name in ("AFTER_B", "AFTER_B_2")] == [1, 1]


def test_where_only_the_order_is_at_fault_the_step_moves_with_its_comment(root):
    step_model(root / "models", "a", SEQUENCES)
    for name in "bc":
        step_model(root / "models", name)
    wanted = (side_by_side(root / "wanted", "b", "c", "a") / "config.pbtxt").read_text()
    side_by_side(root, "a", "b", "c")
    apply("models", "--triton-version=26.03")
    assert config(root, "both").partition("ensemble_scheduling")[2] == wanted.partition("ensemble_scheduling")[2]


@pytest.mark.parametrize("name", ["m", "a model", "mé"])
@pytest.mark.parametrize("in_a_checkout", [False, True])
def test_a_repeated_model_is_copied_whole_and_its_weights_are_not_in_the_patch(root, monkeypatch, name, in_a_checkout):
    if in_a_checkout:
        subprocess.run(["git", "init", "--quiet"], check=True)
    models, weights = root / "serving" / "models", bytes(range(256)) * 100
    folder = step_model(models, name, SEQUENCES)
    (folder / "1" / "weights.bin").write_bytes(weights)
    (folder / "1" / "latest").symlink_to("weights.bin")
    step_model(models, f"{name}_2")
    ensemble(models, "thrice", (name, "IN", "A"), (name, "A", "B"), (name, "B", "OUT"))
    monkeypatch.chdir(models.parent)
    assert len(apply("models").stdout_bytes) < len(weights) / 4
    report = check("models")
    assert (report["exit"], set(report["models"])) == (0, {"thrice", name, *(f"{name}_{n}" for n in (2, 3, 4))})
    assert (models / f"{name}_4" / "1" / "latest").read_bytes() == weights


def test_a_nested_ensemble_is_copied_with_the_model_in_it(root):
    step_model(root / "models", "m", SEQUENCES)
    ensemble(root / "models", "inner", ("m", "IN", "OUT"))
    ensemble(root / "models", "outer", ("m", "IN", "A"), ("inner", "A", "OUT"))
    untouched = config(root, "inner")
    apply("models")
    assert (check("models")["exit"], config(root, "inner"), '"m_2"' in config(root, "inner_2")) == (0, untouched, True)


def test_a_copy_gets_the_other_cures_of_its_original(root):
    step_model(root / "models", "m", "sequence_batching { max_sequence_idle_microseconds: 3600000000 }")
    ensemble(root / "models", "twice", ("m", "IN", "A"), ("m", "A", "OUT"))
    assert found(check("models"), "sequence-slot-held")
    apply("models")
    assert check("models", "--fail-on=warning")["exit"] == 0


def test_reports_name_the_copy_and_sarif_offers_no_half_of_the_fix(root):
    step_model(root / "models", "m", SEQUENCES)
    ensemble(root / "models", "twice", ("m", "IN", "A"), ("m", "A", "OUT"))
    (finding,) = found(check("models"), "sequence-step-repeated")
    assert finding["copies"] == [{"from": "models/m", "to": "models/m_2"}]
    assert "Copy `models/m` to `models/m_2`" in cli("check", "models").stdout
    assert '"fixes"' not in cli("check", "models", "--format=sarif").stdout


@pytest.mark.parametrize("other", ["elsewhere", "${other}"])
def test_a_step_whose_model_is_not_known_is_never_edited(root, other):
    step_model(root / "models", "a", SEQUENCES)
    ensemble(root / "models", "both", (other, "IN", "B"), ("a", "IN", "A"))
    assert "ensemble-queue-hang" in errors(check("models/both", OLD[1]))
    assert apply("models/both", OLD[1]).stdout == ""
