"""The example on each rule's page has that rule's fault, and its cure removes it."""

import pytest

from stallproof.commands.catalogue import ENTRIES
from tests.support import cli_json

RULES = [name for name, entry in ENTRIES.items() if entry.level]


def report_on(folder, files, args, monkeypatch):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    monkeypatch.chdir(folder)
    return cli_json(*args)


@pytest.mark.parametrize("rule", RULES)
def test_the_example_has_the_fault(rule, tmp_path, monkeypatch):
    example = ENTRIES[rule].example
    _, report = report_on(tmp_path, example.faulty_files, example.args, monkeypatch)
    assert rule in [finding["rule"] for finding in report["findings"]]


@pytest.mark.parametrize("rule", RULES)
def test_the_cure_removes_it_and_leaves_no_error(rule, tmp_path, monkeypatch):
    example = ENTRIES[rule].example
    status, report = report_on(tmp_path, example.cured_files, example.cured_args or example.args, monkeypatch)
    assert rule not in [finding["rule"] for finding in report["findings"]]
    assert status == 0
