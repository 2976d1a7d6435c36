"""Reads and writes a baseline: the findings that were there when a repository took up the check."""

import json
import os
from pathlib import Path

from stallproof.readers.files import absolute, shown
from stallproof.readers.strict_json import Fields, read_json
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.settings import IN_BASELINE, Baseline, BaselineEntry, baseline_entry
from stallproof.spec.results.findings import CheckReport, Level

FORMAT_VERSION = 1
_FIELDS = ("id", "level", "file", "models", "subject")
_LISTS = {"findings": False, "undecided": True}


def read_baseline(path: Path) -> Baseline:
    file = shown(path)
    if not os.path.lexists(path):
        raise InputError("no such baseline: make it with --write-baseline", file)
    document = Fields(read_json(path), file)
    if document.whole("format_version", least=1) != FORMAT_VERSION:
        document.fail("its format_version is newer than this stallproof reads: upgrade it")
    if document.values.get("kind") != "baseline":
        document.fail("this is not a baseline: make one with --write-baseline")
    document.allow_only(("format_version", "kind", *_LISTS))
    entries = (
        _entry(fields, path.parent, undecided)
        for name, undecided in _LISTS.items()
        for fields in document.items(name, _FIELDS)
    )
    return Baseline(file, tuple(entries))


def _entry(fields: Fields, folder: Path, undecided: bool) -> BaselineEntry:
    level, file = fields.text("level"), fields.text("file")
    if level not in tuple(Level):
        fields.fail(f"level must be one of {', '.join(Level)}")
    if "\0" in file:
        fields.fail("file holds a null character")
    place, models = str(absolute(folder / file)), tuple(fields.texts("models"))
    return BaselineEntry(fields.text("id"), Level(level), place, models, fields.text("subject", ""), undecided)


def baseline_text(report: CheckReport, path: Path) -> str:
    """What a suppression sets aside is left out, so that it comes back when the suppression expires."""
    carried = (suppressed.item for suppressed in report.suppressed if suppressed.reason == IN_BASELINE)
    entries = [baseline_entry(item) for item in (*report.findings, *report.undecided, *carried)]
    entries.sort(key=lambda entry: (entry.file, entry.id, entry.subject, entry.models))
    document: dict[str, object] = {"format_version": FORMAT_VERSION, "kind": "baseline"}
    for name, undecided in _LISTS.items():
        document[name] = [
            {
                "id": entry.id,
                "level": entry.level,
                "file": Path(os.path.relpath(entry.file, absolute(path).parent)).as_posix(),
                "models": sorted(entry.models),
                "subject": entry.subject,
            }
            for entry in entries
            if entry.undecided == undecided
        ]
    return json.dumps(document, indent=2) + "\n"
