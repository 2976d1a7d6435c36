"""What `diagnose` reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stallproof.spec.inputs.live import ModelKey
from stallproof.spec.results.findings import CheckReport, Finding


@dataclass(frozen=True)
class LiveFinding(Finding):
    """A fault that the server has now. Any other finding is one that its configs allow."""

    cause: str | None = None  # the id of the rule that explains it
    evidence: Mapping[str, float | None] = field(default_factory=dict)  # the figures of its first model
    about: tuple[ModelKey, ...] = ()  # the versions whose verdict it is


@dataclass(frozen=True)
class ActivityPoint:
    """The figures of a short stretch of the watch, at its end."""

    at_s: float
    busy: float | None
    mean_batch: float | None
    wait_ms: float | None
    pending: int | None


@dataclass(frozen=True)
class ModelActivity:
    """One version of a model over the watch. None is a figure that could not be seen."""

    model: str
    version: str
    instances: int | None
    busy: float | None  # the mean number of instances at work, from the executions that ended
    answers: int
    mean_batch: float | None
    wait_ms: float | None
    pending: tuple[int, int] | None  # the fewest and the most
    verdict: str  # a live rule's id, or one of the words in docs/reference/diagnose.md
    points: tuple[ActivityPoint, ...] = ()


@dataclass(frozen=True)
class DiagnoseReport(CheckReport):
    url: str = ""
    server_version: str = ""
    started: str = ""
    seconds: float = 0
    flags_known: bool = False
    activity: tuple[ModelActivity, ...] = ()
    unseen: tuple[str, ...] = ()  # what cannot be told from outside
    partial: bool = False  # something could not be read, and an undecided item says what
