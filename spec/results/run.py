"""What the reference scheduler did with a scenario. A scheduler counterexample is such a run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import ClassVar

from msgspec import Struct

from stallproof.spec.events import Event
from stallproof.spec.inputs.scenario import Action, Observation, Outcome, Scenario


@dataclass(frozen=True, slots=True)
class TraceStep:
    """One step, and the state of its model just after it."""

    at_ms: float
    thread: str
    action: Action
    model: str
    event: Event
    idle: int  # parked threads that no payload has claimed: what the count should be
    count: int  # the shared queue's consumer count
    staged: tuple[str, ...]  # the limiter's staged instances, best first
    routine: bool  # a short trace can leave it out
    batcher: str | None = None  # the thread of its model's scheduler, where that has just one

    wording: ClassVar[Callable[[Event], str]]  # the package's `__init__` sets it, since `spec` knows no report

    @property
    def text(self) -> str:
        """What happened, in words. It is for users of the API; our own code reads `event`."""
        return TraceStep.wording(self.event)


class Execution(Struct, gc=False):
    """A struct, as is `RequestLog`: a long run has a million, and a dataclass takes ten times as long to make."""

    thread: str
    model: str
    requests: tuple[str, ...]
    batch_size: int
    start_ms: float
    end_ms: float | None  # None if it had not ended


class RequestLog(Struct, frozen=True, gc=False):
    """One request's life. Calls between models, and the steps of ensembles, are requests too."""

    id: str
    model: str
    batch: int
    arrived_ms: float
    outcome: Outcome
    start_ms: float | None
    answered_ms: float | None
    sequence: int = 0
    step_of: str | None = None  # the request to the ensemble whose step it is


@dataclass(frozen=True)
class Violation:
    property: str
    message: str
    at_ms: float
    step: int  # the index of the step after which it was first seen; the trace may end before it


@dataclass(frozen=True)
class Loss:
    """A client's request that a sequence batcher refused, or an ensemble failed. That breaks no property."""

    request: str
    outcome: Outcome
    step: int  # the index of the step that answered it; the trace may end before it


class WaitCause(StrEnum):
    CALL = auto()  # for the answer to a call
    SLOT = auto()  # for a call that is in a sequence batcher's backlog
    DROPPED = auto()  # for an answer that an ensemble will never send
    COUNT = auto()  # for a consumer count that hides an idle instance
    RESOURCE = auto()  # staged, and does not fit
    BEHIND_TOP = auto()  # staged, and would fit, but attempts look at another
    NO_ATTEMPT = auto()  # staged, and would be granted, but no attempt is coming
    PASSED_OVER = auto()  # staged, and would fit, but the allocator chose not to grant it


@dataclass(frozen=True)
class Wait:
    """An edge of the wait-for graph between instances, named as their threads are."""

    waiter: str
    holder: str
    reason: str  # follows the waiter's name: "waits for its call to tokenizer"
    resource: str | None = None  # set where the waiter is staged and does not fit
    cause: WaitCause = WaitCause.CALL


@dataclass(frozen=True)
class Reading:
    """What a query would have shown at one moment of a run, beside the truth. None is no sample."""

    at_ms: float
    reported: float | None
    true_wait_us: float | None
    pending: int


@dataclass(frozen=True)
class Run:
    scenario: Scenario
    observed: Mapping[str, Observation]
    violations: tuple[Violation, ...]
    trace: tuple[TraceStep, ...]  # the first steps only, where `steps` is larger
    steps: int
    executions: tuple[Execution, ...]
    log: tuple[RequestLog, ...]
    waits: tuple[Wait, ...] = ()  # of a deadlock
    query: str | None = None
    readings: tuple[Reading, ...] = ()
    first_loss: Loss | None = None

    def violation(self, property_id: str) -> Violation | None:
        return next((found for found in self.violations if found.property == property_id), None)

    @property
    def exit_code(self) -> int:
        return 1 if self.violations else 0
