"""Sets aside the findings that the user has accepted, and warns of acceptances that have lapsed."""

import difflib
import os
from collections import defaultdict
from dataclasses import replace
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from stallproof.spec.inputs.settings import IN_BASELINE, Baseline, BaselineEntry, Settings, Suppression, baseline_entry
from stallproof.spec.results.findings import CheckReport, Finding, Level, Suppressed, Undecided

_LIMITER_DEADLOCK = "limiter-deadlock"
_TOLD_IN_MANY_WAYS = (_LIMITER_DEADLOCK, "lost-wakeup")


def suppress(report: CheckReport, settings: Settings, baseline: Baseline | None, today: date) -> CheckReport:
    items: list[Finding | Undecided] = [*report.findings, *report.undecided]
    entries = [baseline_entry(item) for item in items]
    live = [s for s in settings.suppressions if s.expires is None or today <= s.expires]
    reasons = [_reason(entry, live) for entry in entries]
    warnings = [warning for s in settings.suppressions if (warning := _lapse(s, entries, settings.file, today))]

    if baseline:
        known, gone = _compare(entries, baseline)
        reasons = [reason or (IN_BASELINE if index in known else None) for index, reason in enumerate(reasons)]
        warnings += _mended(gone, report, baseline.file)

    kept = [item for item, reason in zip(items, reasons, strict=True) if reason is None]
    set_aside = [Suppressed(item, reason) for item, reason in zip(items, reasons, strict=True) if reason]
    return replace(
        report,
        findings=tuple(item for item in kept if isinstance(item, Finding)),
        undecided=tuple(item for item in kept if isinstance(item, Undecided)),
        suppressed=(*report.suppressed, *set_aside),
        warnings=(*report.warnings, *warnings),
    )


def _reason(entry: BaselineEntry, suppressions: list[Suppression]) -> str | None:
    matching = [suppression for suppression in suppressions if _matches(suppression, entry)]
    if entry.is_group and not all(any(_names(s, model) for s in matching) for model in entry.models):
        return None  # one model may not hide behind another's suppression
    return "; ".join(dict.fromkeys(suppression.reason for suppression in matching)) or None


def _matches(suppression: Suppression, entry: BaselineEntry) -> bool:
    return (
        suppression.id == entry.id
        and (suppression.model is None or any(_names(suppression, model) for model in entry.models))
        and (suppression.file is None or _covers(suppression.file, PurePath(entry.file)))
    )


def _names(suppression: Suppression, model: str) -> bool:
    pattern = suppression.model
    return pattern is None or any(name == pattern or fnmatchcase(name, pattern) for name in (model, _bare(model)))


def _covers(pattern: str, file: PurePath) -> bool:
    """A glob covers a file if it matches the file or a folder above it."""
    names = [path.as_posix() if "/" in pattern else path.name for path in (file, *file.parents)]
    return any(fnmatchcase(name, form) for name in names for form in {pattern, pattern.replace("/**/", "/")})


def _bare(model: str) -> str:
    """A model is shown by its path only when another in the same run has its name."""
    return model.rpartition("/")[2]


def _lapse(suppression: Suppression, entries: list[BaselineEntry], file: str | None, today: date) -> str | None:
    place = ":".join(str(part) for part in (file, suppression.line) if part) or "settings"
    start = f"{place}: the suppression of {suppression.id}"
    if suppression.expires and suppression.expires < today:
        return f"{start} expired on {suppression.expires}: remove it, or give it a later date"
    if any(_matches(suppression, entry) for entry in entries):
        return None
    ids = {entry.id for entry in entries}
    if suppression.id not in ids and (close := difflib.get_close_matches(suppression.id, ids, n=1, cutoff=0.85)):
        return f"{start} matches nothing that was checked: did you mean {close[0]}?"
    return f"{start} matches nothing that was checked: remove it if its fault is gone"


def _compare(entries: list[BaselineEntry], baseline: Baseline) -> tuple[set[int], list[BaselineEntry]]:
    """The positions of the entries that the baseline has, and what is left of it. Each of its entries serves once."""
    unused: dict[object, list[BaselineEntry]] = defaultdict(list)
    for old in sorted(baseline.entries, key=lambda old: len(old.models)):
        unused[_place(old)].append(old)
    known = set()
    for index, entry in enumerate(entries):
        candidates = unused[_place(entry)]
        for old in candidates:
            if _is_no_graver(entry, old) and set(map(_bare, entry.models)) <= set(map(_bare, old.models)):
                candidates.remove(old)
                known.add(index)
                break
    left = [old for candidates in unused.values() for old in candidates]
    lenient = [old for old in baseline.entries if old.id in _TOLD_IN_MANY_WAYS]
    for index, entry in enumerate(entries):
        if index not in known and (alike := [old for old in lenient if _is_the_same_fault(old, entry)]):
            known.add(index)
            left = [old for old in left if old not in alike]
    return known, left


def _is_no_graver(entry: BaselineEntry, old: BaselineEntry) -> bool:
    """An unknown that left a note open still matches where a later version has made that rule a warning."""
    return old.level.at_least(entry.level) or (entry.undecided and entry.level is Level.WARNING)


def _is_the_same_fault(old: BaselineEntry, entry: BaselineEntry) -> bool:
    if old.id != entry.id or _repository_of(old) != _repository_of(entry):
        return False
    if entry.id == _LIMITER_DEADLOCK:
        return True  # a server has one, and the hang that shows it can move from model to model
    # What earlier versions told in one note for all models may now be a warning for one of them.
    return old.is_group and not entry.is_group and set(map(_bare, entry.models)) <= set(map(_bare, old.models))


def _repository_of(entry: BaselineEntry) -> PurePath:
    """An entry's file is its first model's config, or lies deeper in that model's folder."""
    file = PurePath(entry.file)
    names = [_bare(model) for model in entry.models[:1]]
    return next((folder for folder in file.parents if folder.name in names), file.parent).parent


def _place(entry: BaselineEntry) -> object:
    """A group is shown at its first model, which changes when that one is mended. So it is known by its repository."""
    file = PurePath(entry.file)
    return entry.id, entry.subject, file.parent.parent if entry.is_group else file


def _mended(gone: list[BaselineEntry], report: CheckReport, file: str) -> list[str]:
    """An entry for a file that this run has not looked at says nothing."""
    checked = {Path(model.file).absolute().parent for model in report.models.values()}

    def was_checked(entry: BaselineEntry) -> bool:
        path = Path(entry.file)
        return not os.path.lexists(path) or (
            not checked.isdisjoint(path.parents) if entry.models else report.queries > 0
        )

    stale = [entry for entry in gone if was_checked(entry)]
    if not stale:
        return []
    count = "1 entry matches" if len(stale) == 1 else f"{len(stale)} entries match"
    ids = ", ".join(sorted({entry.id for entry in stale}))
    return [f"{file}: {count} nothing that was checked ({ids}): run --write-baseline again"]
