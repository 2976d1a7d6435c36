"""What `check` reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from stallproof.spec.results.edits import Change, CopyModel, TextEdit
from stallproof.spec.results.query_counterexample import QueryCounterexample
from stallproof.spec.results.run import Run
from stallproof.spec.results.servers import LaunchedServer
from stallproof.spec.triton.releases import Release


class Level(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    def at_least(self, other: "Level") -> bool:
        gravest_first = list(Level)
        return gravest_first.index(self) <= gravest_first.index(other)


@dataclass(frozen=True)
class Fix:
    """One way to cure a fault."""

    words: str  # whole sentences: what to do, and what it costs
    changes: tuple[Change, ...] = ()  # the edits that it stands for, where it is an edit


def fix_text(fixes: Sequence[Fix]) -> str:
    first, *others = (fix.words for fix in fixes)
    return "\nOr ".join([first, *(words[:1].lower() + words[1:] for words in others)])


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
    releases: tuple[Release, ...] = ()  # those tried on which it holds; none for a fault that is not Triton's
    fixes: tuple[Fix, ...] = ()  # the alternatives of `fix`, best first, where the rule gives them apart
    changes: tuple[Change, ...] = ()  # those of the first fix that is an edit
    edits: tuple[TextEdit, ...] = ()  # the same, as lines of the user's files
    quote: str = ""  # the text of `line`
    patch: str = ""  # `edits` as a unified diff

    @property
    def copies(self) -> dict[str, str]:
        """The config of each model that `changes` add as a copy, and that of its original."""
        return {change.file: change.original for change in self.changes if isinstance(change, CopyModel)}

    def with_fixes(self, *fixes: Fix) -> "Finding":
        changes = next((fix.changes for fix in fixes if fix.changes), ())
        return replace(self, fix=fix_text(fixes), fixes=fixes, changes=changes)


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
    quote: str = ""  # the text of `line`

    @property
    def cause(self) -> str:
        """The kind of unknown, with which the id starts: `placeholder`, `unresolved-call`."""
        return self.id.partition(":")[0]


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
    releases: tuple[Release, ...] = ()  # all that were tried; `triton_version` is the newest of them
    models_of: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # for each note that leaves some unnamed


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
    unrelated_queries: int = 0  # found, and left alone since they read none of Triton's metrics
    servers: tuple[LaunchedServer, ...] = ()

    @property
    def failing(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.level.at_least(self.fail_on))

    @property
    def exit_code(self) -> int:
        return 1 if self.failing else 3 if self.undecided else 0
