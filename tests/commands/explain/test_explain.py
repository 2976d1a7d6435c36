import pytest

from stallproof.commands.catalogue import ENTRIES, FAMILIES
from tests.support import cli, cli_json
from tools import rule_pages


def test_no_two_entries_share_an_id():
    assert len(ENTRIES) == sum(map(len, FAMILIES.values()))


def test_with_no_id_it_lists_every_entry():
    listed = {line.split()[0] for line in cli("explain").stdout.splitlines() if line}
    assert listed >= {*ENTRIES, "consumer-drift", "idle-model-dilution", "no-starvation"}
    assert [entry["id"] for entry in cli_json("explain")[1]["entries"]] == list(ENTRIES)


@pytest.mark.parametrize("name", ENTRIES)
def test_an_entry_gives_its_cause_symptom_and_cure(name):
    result, entry = cli("explain", name), ENTRIES[name]
    assert result.exit_code == 0
    for text in (entry.cause, entry.symptom, entry.cure):
        assert text and " ".join(text.split()) in " ".join(result.stdout.split())


@pytest.mark.parametrize(
    ("report_format", "mark"),
    [
        ("markdown", "## Cure"),
        ("html", "<h1>call-cycle"),
        ("json", '"cure"'),
        ("sarif", '"ruleId": "call-cycle"'),
        ("junit", "Cure: "),
    ],
)
def test_other_formats(report_format, mark):
    assert mark in cli("explain", "Call_Cycle", "--format", report_format).stdout


@pytest.mark.parametrize("near", ["consumer-drfit", "drift"])
def test_an_unknown_id_gets_a_suggestion(near):
    result = cli("explain", near)
    assert result.exit_code == 2
    assert "did you mean consumer-drift" in result.stderr


def test_the_rule_pages_are_current():
    kept = {page.name: page.read_text(encoding="utf-8") for page in rule_pages.FOLDER.glob("*.md")}
    assert kept == rule_pages.pages(), "run: python -m tools.rule_pages"


def test_a_rule_shows_its_example_and_only_what_the_cure_changes():
    faulty, cured = cli("explain", "missing-callee", "--format", "markdown").stdout.split("## The example, cured")
    assert '"tokeniser"' in faulty and "config.pbtxt" in faulty
    assert '"tokenizer"' in cured and "config.pbtxt" not in cured
