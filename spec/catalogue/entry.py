"""One entry of the catalogue behind `stallproof explain` and the pages under docs/rules."""

from dataclasses import dataclass

from stallproof.spec.results.findings import Level


@dataclass(frozen=True)
class Entry:
    id: str
    level: Level | None  # a rule's gravest level; None for a property
    summary: str
    cause: str
    symptom: str
    cure: str
