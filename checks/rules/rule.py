"""What a rule is, and the two kinds of result that it gives."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Unknown
from stallproof.spec.results.findings import Finding, Fix, Level
from stallproof.spec.results.run import Run

Facts = TypeVar("Facts")


@dataclass(frozen=True)
class OpenQuestion:
    """Whether a rule fires on these models depends on an unknown."""

    rule: str
    level: Level
    models: tuple[str, ...]
    unknown: Unknown


Result = Finding | OpenQuestion


@dataclass(frozen=True)
class Rule(Generic[Facts]):
    """A rule's text, and its condition over one kind of facts: a `Deployment`, or whatever another command gathers."""

    entry: Entry
    facts: type[Facts]
    find: Callable[[Facts], Iterable[Result]]
    covers_callees: bool = False  # it is also reported for a model that was not asked about, and is only called
    note_for_all: Callable[[Sequence[str]], str] | None = None  # words the one note that stands for these models

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def level(self) -> Level:
        assert self.entry.level, f"{self.id} is a rule, so it needs a level"
        return self.entry.level

    def finding(
        self,
        models: Sequence[str],
        file: str,
        line: int,
        message: str,
        fix: str | Sequence[Fix],
        *,
        subject: str = "",
        counterexample: Run | None = None,
        level: Level | None = None,
    ) -> Finding:
        """`level` is for a case that is milder than the rule's gravest."""
        finding = Finding(self.id, level or self.level, tuple(models), file, line, message, "", counterexample)
        return replace(finding, subject=subject).with_fixes(*([Fix(fix)] if isinstance(fix, str) else fix))

    def left_open(
        self, models: Sequence[str], unknowns: Iterable[Unknown], level: Level | None = None
    ) -> list[OpenQuestion]:
        return [OpenQuestion(self.id, level or self.level, tuple(models), unknown) for unknown in unknowns]
