"""A report quotes the line that it points at, and shows the edit."""

import json
import subprocess
from pathlib import Path

import pytest

from stallproof.commands.check.quoting import with_quotes
from stallproof.spec.results.edits import SetField, TextEdit
from stallproof.spec.results.findings import CheckReport, Fix, fix_text
from tests.reports import records
from tests.reports.showing import emit

BEFORE = "# caf\xe9\nbatching {\n\tdelay: 5\n}\ncount: 2"
AFTER = "# caf\xe9\nbatching {\n\tdelay: 0\n\tmore: 1\n}\ncount: 1"
EDITS = (
    TextEdit("c.pbtxt", 3, "\tdelay: 5\n", "\tdelay: 0\n\tmore: 1\n"),
    TextEdit("c.pbtxt", 5, "count: 2", "count: 1"),
)


@pytest.fixture
def written(project):
    Path("c.pbtxt").write_text(BEFORE, encoding="utf-8")

    def write(report_format, **fields):
        finding = records.finding(**{"file": "c.pbtxt", "line": 3, "edits": EDITS} | fields)
        emit(report := with_quotes(CheckReport(records.ASSUMED, findings=(finding,))), report_format, "report")
        return report.findings[0], Path("report").read_text(encoding="utf-8")

    return write


def test_text_has_the_line_and_the_edit(written):
    lines = [line.strip() for line in written("text")[1].splitlines()]
    assert {"3 | delay: 5", "-\tdelay: 5", "+\tmore: 1", "+count: 1"} <= set(lines)


def test_a_pages_patch_applies(written):
    finding, page = written("html")
    assert '<span class="good">+\tdelay: 0</span>' in page
    subprocess.run(["git", "apply"], input=finding.patch.encode(), check=True)
    assert Path("c.pbtxt").read_text(encoding="utf-8") == AFTER


def test_sarifs_fix_applies(written):
    (fix,) = json.loads(written("sarif")[1])["runs"][0]["results"][0]["fixes"]
    text, starts = BEFORE, [0, *(at + 1 for at, letter in enumerate(BEFORE) if letter == "\n")]
    for replacement in reversed(fix["artifactChanges"][0]["replacements"]):
        region = replacement["deletedRegion"]
        start, end = (starts[region[f"{side}Line"] - 1] + region[f"{side}Column"] - 1 for side in ("start", "end"))
        text = text[:start] + replacement["insertedContent"]["text"] + text[end:]
    assert text == AFTER


@pytest.mark.parametrize(("file", "line"), [("gone", 1), ("-", 1), ("c.pbtxt", 0), ("c.pbtxt", 99), ("minified", 1)])
def test_a_line_that_cannot_be_quoted_is_left_out(written, file, line):
    Path("minified").write_text("{}" * 500)
    assert written("text", file=file, line=line, edits=())[0].quote == ""


def test_a_patch_that_copying_would_spoil_is_shown_only_as_its_lines(written):
    Path("c.pbtxt").write_bytes(b"a: 1\r\n")
    finding, page = written("html", line=1, edits=(TextEdit("c.pbtxt", 1, "a: 1\r\n", "a: 2\r\n"),))
    assert (finding.quote, finding.patch, '<span class="good">+a: 2</span>' in page) == ("a: 1", "", True)


def test_an_edit_follows_the_fix_that_it_makes(written):
    fixes = (Fix("Upgrade."), Fix("Lower it.", (SetField("c.pbtxt", "count", "1"),)), Fix("Give up."))
    fields = {"fixes": fixes, "fix": fix_text(fixes)}
    for text in (written(each, **fields)[1] for each in ("text", "html")):
        assert text.index("Or lower it.") < text.index("+count: 1") < text.index("Or give up.")
    (fix,) = json.loads(written("sarif", **fields)[1])["runs"][0]["results"][0]["fixes"]
    assert fix["description"]["text"] == "Lower it."
