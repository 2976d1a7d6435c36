"""What `check` reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from stallproof.spec.results.query_counterexample import QueryCounterexample
from stallproof.spec.results.run import Run


class Level(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    def at_least(self, other: "Level") -> bool:
        gravest_first = list(Level)
        return gravest_first.index(self) <= gravest_first.index(other)


@dataclass(frozen=True)
class Finding:
    rule: str
    level: Level
    models: tuple[str, ...]
    file: str
    line: int
    message: str  # its first line stands alone; further lines give the cause
    fix: str
    counterexample: Run | QueryCounterexample | None = None
    gpus: tuple[int, ...] = ()  # set where it holds for only some of the GPU counts tried
    subject: str = ""  # tells apart one rule's findings in one file and stays when lines move: a field, a query


@dataclass(frozen=True)
class Undecided:
    """Rules whose answer depends on one unknown."""

    id: str  # stable: no line number, no path of the machine
    file: str
    reason: str
    settle: str  # the flag or setting that decides it
    rules: tuple[str, ...]
    level: Level  # the gravest of those rules
    models: tuple[str, ...] = ()
    line: int | None = None


@dataclass(frozen=True)
class NotModelled:
    models: tuple[str, ...]
    file: str
    reason: str


@dataclass(frozen=True)
class Suppressed:
    item: Finding | Undecided
    reason: str


@dataclass(frozen=True)
class ModelSummary:
    file: str
    instances: int | None
    calls: tuple[str, ...]
    unresolved_calls: int


@dataclass(frozen=True)
class Assumed:
    triton_version: str
    server_args: tuple[str, ...]
    rate_limiter: bool
    gpus: tuple[int, ...]
    patches: tuple[str, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class CheckReport:
    assumed: Assumed
    models: Mapping[str, ModelSummary] = field(default_factory=dict)
    queries: int = 0
    findings: tuple[Finding, ...] = ()
    undecided: tuple[Undecided, ...] = ()  # only those at or above `fail_on`
    not_modelled: tuple[NotModelled, ...] = ()
    suppressed: tuple[Suppressed, ...] = ()
    warnings: tuple[str, ...] = ()  # about the run itself: an unreadable file, a stale suppression
    fail_on: Level = Level.ERROR

    @property
    def failing(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.level.at_least(self.fail_on))

    @property
    def exit_code(self) -> int:
        return 1 if self.failing else 3 if self.undecided else 0
