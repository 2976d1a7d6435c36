"""Gives each finding the line that it points at, and its edits as a patch."""

import difflib
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from stallproof.readers.files import decode, read_bytes
from stallproof.spec.errors import InputError
from stallproof.spec.results.edits import TextEdit
from stallproof.spec.results.findings import CheckReport

LONGEST_QUOTE = 240  # a longer line is most often a whole minified file
CONTEXT_LINES = 2


def with_quotes(report: CheckReport) -> CheckReport:
    lines_of = lru_cache(maxsize=8)(_lines)

    def quote(file: str, line: int | None) -> str:
        text = "".join(lines_of(file)[line - 1 : line]).strip().expandtabs(1) if line else ""
        return text if len(text) <= LONGEST_QUOTE else ""

    findings = (
        replace(each, quote=quote(each.file, each.line), patch="".join(_patch(each.edits, lines_of)))
        for each in report.findings
    )
    undecided = (replace(each, quote=quote(each.file, each.line)) for each in report.undecided)
    return replace(report, findings=tuple(findings), undecided=tuple(undecided))


def _lines(file: str) -> list[str]:
    """None for standard input or a server, which cannot be read again."""
    try:
        return [] if file == "-" else _split(decode(read_bytes(Path(file)), errors="replace"))
    except (InputError, ValueError):
        return []


def _split(text: str) -> list[str]:
    return io.StringIO(text.replace("\r\n", "\n")).readlines()


def _patch(edits: Sequence[TextEdit], lines_of: Callable[[str], list[str]]) -> Iterator[str]:
    for file in dict.fromkeys(edit.file for edit in edits):
        before = lines_of(file)
        after = list(before)
        for edit in sorted((edit for edit in edits if edit.file == file), key=lambda edit: -edit.line):
            after[edit.line - 1 : edit.line - 1 + len(_split(edit.old))] = _split(edit.new)
        for line in difflib.unified_diff(before, after, f"a/{file}", f"b/{file}", n=CONTEXT_LINES):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
