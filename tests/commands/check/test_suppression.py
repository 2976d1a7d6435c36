import json
from dataclasses import replace
from datetime import date

import pytest

from stallproof.commands.check.suppression import suppress
from stallproof.readers.settings.baseline import baseline_text, read_baseline
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.settings import Settings, Suppression
from stallproof.spec.results.findings import Assumed, CheckReport, Finding, Level, Undecided

TODAY = date(2027, 3, 31)
CYCLE = Finding("call-cycle", Level.ERROR, ("a", "b"), "models/a/config.pbtxt", 3, "message", "fix")
NOTE = replace(CYCLE, rule="lost-wakeup", level=Level.NOTE)
OPEN = Undecided("placeholder:size", "models/a/config.pbtxt", "reason", "settle", (), Level.ERROR, ("a", "b"))


def report_of(*items):
    return CheckReport(
        Assumed("26.06", (), False, (1,), ()),
        findings=tuple(item for item in items if isinstance(item, Finding)),
        undecided=tuple(item for item in items if isinstance(item, Undecided)),
    )


def suppressed(item, *suppressions):
    return suppress(report_of(item), Settings("stallproof.toml", suppressions=suppressions), None, TODAY)


@pytest.mark.parametrize(
    ("narrowed", "matches"),
    [
        ({}, True),
        ({"model": "b"}, True),
        ({"model": "[ab]"}, True),
        ({"model": "c"}, False),
        ({"file": "*.pbtxt"}, True),
        ({"file": "models"}, True),
        ({"model": "a", "file": "other"}, False),
        ({"expires": TODAY}, True),
    ],
)
def test_what_a_suppression_matches(narrowed, matches):
    report = suppressed(CYCLE, Suppression("call-cycle", "why", line=4, **narrowed))
    assert (report.exit_code, [each.reason for each in report.suppressed]) == ((0, ["why"]) if matches else (1, []))
    assert [w.startswith("stallproof.toml:4: ") and "matches nothing" in w for w in report.warnings] == [True][matches:]


def test_an_expired_suppression_warns_and_lets_the_finding_back():
    report = suppressed(CYCLE, Suppression("call-cycle", "why", expires=date(2027, 3, 30)))
    assert report.findings == (CYCLE,)
    assert "expired on 2027-03-30" in report.warnings[0]


def test_a_misspelt_id_gets_a_suggestion():
    assert "did you mean call-cycle?" in suppressed(CYCLE, Suppression("call_cycle", "why")).warnings[0]


@pytest.mark.parametrize(("item", "name"), [(NOTE, NOTE.rule), (OPEN, OPEN.id)])
def test_a_group_is_suppressed_only_when_all_its_models_are(item, name):
    for_a, for_b = (Suppression(name, "why", model) for model in "ab")
    assert not suppressed(item, for_a).suppressed
    assert suppressed(item, for_a, for_b).suppressed[0].item == item


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        ([CYCLE, OPEN], [replace(CYCLE, line=90, message="other words"), OPEN], 0),
        ([CYCLE], [replace(CYCLE, models=("tree/b", "tree/a"))], 0),
        ([NOTE], [replace(NOTE, models=("b",), file="models/b/config.pbtxt")], 0),
        ([CYCLE], [CYCLE, replace(CYCLE, line=9)], 1),
        ([CYCLE], [replace(CYCLE, models=("a", "b", "c"))], 1),
        ([CYCLE], [replace(CYCLE, subject="another field")], 1),
        ([CYCLE], [replace(CYCLE, file="copy/a/config.pbtxt")], 1),
        ([replace(CYCLE, level=Level.WARNING)], [CYCLE], 1),
        ([OPEN], [replace(OPEN, models=("a", "b", "c"))], 1),
    ],
)
def test_what_a_baseline_knows(project, old, new, left):
    file = project / "baseline.json"
    file.write_text(baseline_text(report_of(*old), file))
    report = suppress(report_of(*new), Settings(), read_baseline(file), TODAY)
    assert (len(report.findings + report.undecided), len(report.suppressed)) == (left, len(new) - left)


ENTRY = {"id": "call-cycle", "level": "error", "file": "a", "models": ["a"]}
BASELINE = {"format_version": 1, "kind": "baseline", "findings": [ENTRY], "undecided": []}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([], "object"),
        ({"format_version": 1, "findings": [], "undecided": []}, "not a baseline"),
        ({**BASELINE, "format_version": 2}, "upgrade"),
        ({**BASELINE, "findings": [{**ENTRY, "level": "fatal"}]}, r"findings\[0\]: level"),
        ({**BASELINE, "findings": [{**ENTRY, "file": 3}]}, "file must be a string"),
        ({**BASELINE, "findings": [{**ENTRY, "line": 3}]}, "unknown field"),
    ],
)
def test_a_broken_baseline_is_refused(project, document, cause):
    (project / "baseline.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=cause):
        read_baseline(project / "baseline.json")


HANG = replace(CYCLE, rule="limiter-deadlock", file="models/a/1/model.py", subject="a b")


@pytest.mark.parametrize(
    ("stored", "now", "matches"),
    [
        (HANG, replace(HANG, models=("c", "d"), file="models/c/config.pbtxt", subject="c d"), True),
        (HANG, replace(HANG, file="other/a/1/model.py"), False),
        (NOTE, replace(NOTE, level=Level.WARNING, models=("b",), file="models/b/config.pbtxt"), True),
        (NOTE, replace(NOTE, level=Level.WARNING, models=("c",), file="models/c/config.pbtxt"), False),
    ],
)
def test_a_baseline_keeps_a_fault_that_is_now_told_in_another_way(tmp_path, monkeypatch, stored, now, matches):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "baseline.json"
    file.write_text(baseline_text(report_of(stored), file))
    assert len(suppress(report_of(now), Settings(), read_baseline(file), TODAY).suppressed) == matches
