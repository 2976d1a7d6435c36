"""What `verify` and `audit` report."""

from dataclasses import dataclass
from enum import StrEnum

from stallproof.spec.results.query_counterexample import QueryCounterexample
from stallproof.spec.results.run import Run
from stallproof.spec.triton.releases import DEFAULT_RELEASE, Release


class Engine(StrEnum):
    Z3 = "z3"
    EXPLORER = "explorer"
    HYPOTHESIS = "hypothesis"
    LOCK_GRAPH = "lock-graph"


class Subject(StrEnum):
    PROTOCOL = "protocol"
    IMPLEMENTATION = "implementation"


class Verdict(StrEnum):
    PROVED = "proved"
    EXHAUSTED = "exhausted"
    SAMPLED = "sampled"
    VIOLATED = "violated"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class LockEdge:
    """`taken` was locked while `held` was. Locks bear the names of Triton's members: `RateLimiter::model_ctx_mtx_`."""

    held: str
    taken: str
    file: str | None = None
    line: int | None = None
    via: tuple[str, ...] = ()  # the calls between the two


@dataclass(frozen=True)
class LockGraph:
    edges: tuple[LockEdge, ...]
    cycles: tuple[tuple[str, ...], ...]
    same_name: tuple[LockEdge, ...] = ()  # two locks of one name, such as two payloads'


@dataclass(frozen=True)
class SavedObligation:
    """One formula of a proof, for any SMT solver. What it claims holds if it is unsatisfiable."""

    step: str
    smtlib: str


@dataclass(frozen=True)
class Result:
    property: str
    engine: Engine
    subject: Subject
    behaviour: tuple[str, ...]  # the patches in force
    verdict: Verdict
    bound: str
    seconds: float = 0
    counterexample: Run | None = None
    detail: str = ""  # what went wrong, or why it is unknown
    assumptions: tuple[str, ...] = ()
    reached: tuple[str, ...] = ()  # the situations that the property speaks of, and that the run met
    lock_graph: LockGraph | None = None
    trade_off: bool = False  # the allocator breaks this by design, so it counts only when it is asked for by name
    obligations: tuple[SavedObligation, ...] = ()
    searches: tuple[str, ...] = ()  # those that `bound` joins
    states: int | None = None  # that the explorer visited
    held_on: tuple[str, ...] = ()  # where it is violated or unknown: the searches in which it held


@dataclass(frozen=True)
class NotRun:
    """A line of the reference scheduler that no engine ran, or that always went the same way."""

    file: str
    line: int
    function: str
    code: str
    is_branch: bool
    reason: str | None  # why that is expected


@dataclass(frozen=True)
class VerifyReport:
    results: tuple[Result, ...]
    seed: int
    exit_code: int
    conclusion: str
    stopped: str | None = None  # why it ended early: the budget, or Ctrl-C
    allocator: str | None = None
    named: tuple[str, ...] = ()  # the properties asked for by name; a trade-off counts only if it is
    release: Release = DEFAULT_RELEASE
    not_run: tuple[NotRun, ...] | None = None  # with `--coverage`


class Ruling(StrEnum):
    HOLDS = "holds"
    REFUTED = "refuted"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Evidence:
    ruling: Ruling
    summary: str  # what was run and what it showed, with its strength
    assumptions: tuple[str, ...] = ()
    counterexample: Run | QueryCounterexample | None = None


@dataclass(frozen=True)
class Claim:
    id: str
    source: str
    claim: str
    evidence: Evidence


@dataclass(frozen=True)
class SourceLocks:
    """The lock graph of a Triton core checkout, beside the reference scheduler's."""

    directory: str
    graph: LockGraph
    only_in_source: tuple[LockEdge, ...]
    only_in_reference: tuple[LockEdge, ...]
    not_followed: tuple[str, ...]  # each names a file and line, and why


@dataclass(frozen=True)
class AuditReport:
    claims: tuple[Claim, ...]
    lock_graph: LockGraph | None = None
    source: SourceLocks | None = None

    @property
    def exit_code(self) -> int:
        if self.source and self.source.graph.cycles:
            return 1
        return 3 if any(claim.evidence.ruling is Ruling.UNDECIDED for claim in self.claims) else 0
