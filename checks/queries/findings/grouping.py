"""Says each thing once."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from stallproof.spec.results.findings import Finding, Level, Undecided


def distinct_findings(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Each has a subject of its own, by which a baseline knows it. The notes of one rule become one."""
    seen: Counter[tuple[str, str, str]] = Counter()
    found: list[Finding] = []
    notes: dict[str, list[Finding]] = {}
    for finding in {(f.rule, f.file, f.line, f.message): f for f in findings}.values():
        key = finding.rule, finding.file, finding.subject
        seen[key] += 1
        numbered = replace(finding, subject=f"{finding.subject} #{seen[key]}") if seen[key] > 1 else finding
        (notes.setdefault(finding.rule, []) if finding.level is Level.NOTE else found).append(numbered)
    for first, *others in notes.values():
        places = ", ".join(f"{note.file}:{note.line}" for note in others)
        found.append(replace(first, message=f"{first.message}\nThe same goes for {places}.") if others else first)
    return tuple(found)


def distinct_undecided(items: Iterable[Undecided]) -> tuple[Undecided, ...]:
    """The first of each id in each file."""
    first: dict[tuple[str, str], Undecided] = {}
    for item in items:
        first.setdefault((item.id, item.file), item)
    return tuple(first.values())
