"""`check --diff`: the fixes that are edits, checked again as a whole, as one patch.

It works in rounds. A round takes the gravest finding of each config and of each query, makes their edits in memory,
and checks the result. It keeps them if each finding is gone and no error or undecided item is new. If not, it tries
them one at a time. A finding that an earlier edit cured, or moved, is so never edited from stale text.
"""

import difflib
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from stallproof.readers.editing.config import CannotEdit
from stallproof.readers.editing.files import changed_files, exact_bytes, exact_text, lines_of
from stallproof.readers.files import standing_in
from stallproof.reports.document.words import counted, listed
from stallproof.spec.errors import InputError
from stallproof.spec.results.edits import ReplaceText
from stallproof.spec.results.findings import CheckReport, Finding, Level

Texts = Mapping[str, str]  # each edited file's new text


@dataclass
class FixedFiles:
    before: CheckReport
    after: CheckReport
    texts: Texts = field(default_factory=dict)


def fixed_files(report: CheckReport, check: Callable[[], CheckReport]) -> FixedFiles:
    fixed = FixedFiles(report, report)
    rules = {finding.rule for finding in report.findings}
    tried: set[object] = set()
    # Curing an alert can bring to light the same fault in the recording rule that it read.
    while chosen := _independent([f for f in fixed.after.findings if f.rule in rules and _identity(f) not in tried]):
        if not _try(fixed, chosen, check) and len(chosen) > 1:
            for finding in chosen:
                _try(fixed, [finding], check)
        tried |= set(map(_identity, chosen))
    return fixed


def _identity(finding: Finding) -> object:
    """It outlasts edits that move the finding's line. A note's models and file change as they are cured."""
    if finding.level is Level.NOTE and finding.models:
        return finding.rule, Path(finding.file).parent.parent
    return finding.rule, finding.file, finding.subject, finding.models


def _independent(findings: Sequence[Finding]) -> list[Finding]:
    """Findings that share no config and no query, from the last line up, so that no edit moves another."""
    taken: set[object] = set()
    chosen = []
    for finding in findings:
        touched = {(each.file, each.line if isinstance(each, ReplaceText) else 0) for each in finding.changes}
        if touched and taken.isdisjoint(touched):
            taken |= touched
            chosen.append(finding)
    return sorted(chosen, key=lambda finding: -finding.line)


def _try(fixed: FixedFiles, findings: Sequence[Finding], check: Callable[[], CheckReport]) -> bool:
    texts = dict(fixed.texts)
    with suppress(CannotEdit, InputError):
        for finding in findings:
            with _reading(texts):
                texts |= changed_files(finding)
        with _reading(texts):
            after = check()
        if _is_better(after, fixed.after, findings):
            fixed.texts, fixed.after = texts, after
            return True
    return False


def _reading(texts: Texts) -> AbstractContextManager[None]:
    return standing_in({Path(file): exact_bytes(text) for file, text in texts.items()})


def _is_better(after: CheckReport, before: CheckReport, cured: Sequence[Finding]) -> bool:
    then, now = (Counter(map(_identity, report.findings)) for report in (before, after))
    new_errors = [each for each in after.findings if each.level is Level.ERROR and _identity(each) not in then]
    newly_open = {(each.id, each.file) for each in after.undecided} - {
        (each.id, each.file) for each in before.undecided
    }
    return all(now[key] < then[key] for key in map(_identity, cured)) and not new_errors and not newly_open


def summary(fixed: FixedFiles) -> str:
    left = fixed.after.findings
    cured = Counter(map(_identity, fixed.before.findings)) - Counter(map(_identity, left))
    told = f"The patch cures {counted(cured.total(), 'finding')} in {counted(len(fixed.texts), 'file')}."
    told = told if fixed.texts else "No finding has an edit that cures it." if left else "There is no finding."
    rules = listed(list(dict.fromkeys(finding.rule for finding in left)))
    rest = f" Left: {rules}." if left else ""
    rest += f" {len(fixed.after.undecided):,} undecided." if fixed.after.undecided else ""
    return told + rest + (" Without --diff, the report says what each fix costs." if fixed.before.findings else "")


def patch_of(texts: Texts) -> bytes:
    """Its paths are from the working directory, as `git apply` takes them there."""
    lines = []
    for file, text in sorted(texts.items()):
        name = Path(os.path.relpath(os.path.realpath(file))).as_posix()
        old, new = _quoted(f"a/{name}"), _quoted(f"b/{name}")
        for line in difflib.unified_diff(lines_of(exact_text(file)), lines_of(text), old, new):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return exact_bytes("".join(lines))


def _quoted(name: str) -> str:
    """As git writes a name: in quotes with octal escapes if it must, and with a tab after it if it has a space."""
    if name.isprintable() and '"' not in name and "\\" not in name:
        return name + "\t" * (" " in name)
    data = os.fsencode(name)
    return (
        '"' + "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in data) + '"'
    )
