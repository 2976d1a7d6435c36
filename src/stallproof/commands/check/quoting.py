"""Gives each finding the line that it points at, and its edits as a patch."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from stallproof.readers.files import decode, read_bytes
from stallproof.spec.errors import InputError
from stallproof.spec.results.findings import CheckReport, Finding

LONGEST_QUOTE = 240  # a longer line is most often a whole minified file


def with_quotes(report: CheckReport) -> CheckReport:
    lines_of = lru_cache(maxsize=8)(_lines)

    def quote(file: str, line: int | None) -> str:
        text = "".join(lines_of(file)[line - 1 : line]).strip().expandtabs(1) if line else ""
        return text if len(text) <= LONGEST_QUOTE else ""

    findings = (replace(each, quote=quote(each.file, each.line), patch=_patch(each)) for each in report.findings)
    undecided = (replace(each, quote=quote(each.file, each.line)) for each in report.undecided)
    return replace(report, findings=tuple(findings), undecided=tuple(undecided))


def _lines(file: str) -> list[str]:
    """None for standard input or a server, which cannot be read again."""
    try:
        return [] if file == "-" else decode(read_bytes(Path(file)), errors="replace").split("\n")
    except (InputError, ValueError):
        return []


def _patch(finding: Finding) -> str:
    """None where a page could not show it exactly, as with CRLF line ends. `--diff` still prints that."""
    if not finding.edits:
        return ""
    from stallproof.commands.check.git_patch import patch_of
    from stallproof.readers.editing.config import CannotEdit
    from stallproof.readers.editing.files import lines_of, text_before

    try:
        files = {edit.file: lines_of(text_before(edit.file, finding.copies)) for edit in finding.edits}
        for edit in sorted(finding.edits, key=lambda edit: -edit.line):
            files[edit.file][edit.line - 1 : edit.line - 1 + len(lines_of(edit.old))] = [edit.new]
        texts = {file: "".join(lines) for file, lines in files.items()}
        patch = patch_of(texts, finding.copies).decode(errors="surrogateescape")
    except CannotEdit:
        return ""
    return patch if patch.replace("\n", "").replace("\t", "").isprintable() else ""
