"""`check --diff`: the fixes that are edits, checked again as a whole, as one patch.

It works in rounds. A round takes the gravest finding of each config and of each query, makes their edits in memory,
and checks the result. It keeps them if each finding is gone and no error or undecided item is new. If not, it tries
them one at a time, and then each finding's other edits. A finding that an earlier edit cured, or moved, is so never
edited from stale text.

A model that Triton refuses hides its other faults. So refusals are cured in rounds of their own, and what then comes to
light is not new: later rounds cure it if they can.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from stallproof.readers.editing.config import CannotEdit
from stallproof.readers.editing.files import changed_files, exact_bytes
from stallproof.readers.files import standing_in, with_model_copies
from stallproof.reports.document.words import counted, listed
from stallproof.spec.errors import InputError
from stallproof.spec.results.edits import MendSlips, ReplaceText
from stallproof.spec.results.findings import CheckReport, Finding, Level

Texts = Mapping[str, str]  # each edited file's new text
Copies = Mapping[str, str]  # the config of each model that is added as a copy, and that of its original
REFUSAL = "load-error"


@dataclass
class FixedFiles:
    before: CheckReport
    after: CheckReport
    texts: Texts = field(default_factory=dict)
    copies: Copies = field(default_factory=dict)


def fixed_files(report: CheckReport, check: Callable[[], CheckReport]) -> FixedFiles:
    fixed = FixedFiles(report, report)
    rules = {finding.rule for finding in report.findings}
    tried: set[object] = set()

    def untried() -> list[Finding]:
        turn = _turn_in(fixed.after)
        return [finding for finding in fixed.after.findings if finding.rule in rules and turn(finding) not in tried]

    # Curing an alert can bring to light the same fault in the recording rule that it read.
    while chosen := _independent(untried()):
        tried |= set(map(_turn_in(fixed.after), chosen))
        if len(chosen) == 1 or not _try(fixed, chosen, check):
            for finding in chosen:
                _try_each_fix(fixed, finding, check)
        if chosen[0].rule == REFUSAL:
            rules |= {finding.rule for finding in fixed.after.findings}
    return fixed


def _identity(finding: Finding) -> object:
    """It outlasts edits that move the finding's line. A note's models and file change as they are cured."""
    if finding.level is Level.NOTE and finding.models:
        return finding.rule, Path(finding.file).parent.parent
    return finding.rule, finding.file, finding.subject, finding.models


def _turn_in(report: CheckReport) -> Callable[[Finding], object]:
    """Findings of one identity are cured one a round, so each round that leaves fewer earns them another turn."""
    counts = Counter(map(_identity, report.findings))
    return lambda finding: (_identity(finding), counts[_identity(finding)])


def _independent(findings: Sequence[Finding]) -> list[Finding]:
    """Findings that share no config and no query, from the last line up, so that no edit moves another."""
    taken: set[object] = set()
    chosen = []
    for finding in [each for each in findings if each.rule == REFUSAL and each.changes] or findings:
        touched = {(each.file, each.line if isinstance(each, ReplaceText) else 0) for each in finding.changes}
        if touched and taken.isdisjoint(touched):
            taken |= touched
            chosen.append(finding)
    return sorted(chosen, key=lambda finding: -finding.line)


def _try_each_fix(fixed: FixedFiles, finding: Finding, check: Callable[[], CheckReport]) -> None:
    for changes in dict.fromkeys([finding.changes, *(fix.changes for fix in finding.fixes if fix.changes)]):
        if _try(fixed, [replace(finding, changes=changes)], check):
            return


def _try(fixed: FixedFiles, findings: Sequence[Finding], check: Callable[[], CheckReport]) -> bool:
    texts, copies = dict(fixed.texts), dict(fixed.copies)
    with suppress(CannotEdit, InputError):
        for finding in findings:
            with _reading(texts, copies):
                texts |= changed_files(finding)
            copies |= {copy: copies.get(original, original) for copy, original in finding.copies.items()}
        with _reading(texts, copies):
            after = check()
        if _is_better(after, fixed.after, findings):
            fixed.texts, fixed.copies, fixed.after = texts, copies, after
            return True
    return False


@contextmanager
def _reading(texts: Texts, copies: Copies) -> Iterator[None]:
    with (
        standing_in({Path(file): exact_bytes(text) for file, text in texts.items()}),
        with_model_copies({Path(copy).parent: Path(original).parent for copy, original in copies.items()}),
    ):
        yield


def _is_better(after: CheckReport, before: CheckReport, cured: Sequence[Finding]) -> bool:
    then, now = (Counter(map(_identity, report.findings)) for report in (before, after))
    new_errors = [each for each in after.findings if each.level is Level.ERROR and _identity(each) not in then]
    newly_open = {(each.id, each.file) for each in after.undecided} - {
        (each.id, each.file) for each in before.undecided
    }
    if not all(now[key] < then[key] for key in map(_identity, cured)):
        return False
    if cured[0].rule != REFUSAL:
        return not new_errors and not newly_open
    # Nothing at all was known of a config that could not be parsed. Any other edit must bring no refusal of its own.
    parsed = {change.file for each in cured for change in each.changes if not isinstance(change, MendSlips)}
    return not any(each.rule == REFUSAL and each.file in parsed for each in new_errors)


def summary(fixed: FixedFiles) -> str:
    left = fixed.after.findings
    cured = Counter(map(_identity, fixed.before.findings)) - Counter(map(_identity, left))
    told = f"The patch cures {counted(cured.total(), 'finding')} in {counted(len(fixed.texts), 'file')}."
    told = told if fixed.texts else "No finding has an edit that cures it." if left else "There is no finding."
    rules = listed(list(dict.fromkeys(finding.rule for finding in left)))
    rest = f" Left: {rules}." if left else ""
    rest += f" {len(fixed.after.undecided):,} undecided." if fixed.after.undecided else ""
    return told + rest + (" Without --diff, the report says what each fix costs." if fixed.before.findings else "")
