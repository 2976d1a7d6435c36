"""What all parts of one scheduler share: the clock, the behaviour, the ledger of requests, and an observer."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from stallproof.impl.locks import UNLOGGED, Lock, LockLog
from stallproof.spec.events import Effect, Event, Ids
from stallproof.spec.inputs.scenario import Action, Outcome
from stallproof.spec.properties import Situation
from stallproof.spec.state_marks import Forgotten, Unordered, UntilItRuns
from stallproof.spec.triton.behaviour import Behaviour

# The clock counts nanoseconds.
US = 1_000
MS = 1_000_000


class Thread:
    """One of Triton's threads. It offers at most one step at a time, and a driver decides when it takes it."""

    context: "Context"
    name: str
    model_name: str
    held_up = False  # in the midst of answering, by an ensemble's `max_inflight_requests`

    def offer(self) -> Action | None:
        """Its next step, or None while it is blocked."""
        raise NotImplementedError

    def step(self) -> Event:
        """Takes the step on offer, and says what happened."""
        raise NotImplementedError


class StepListener:
    """An ensemble, as the requests of its steps know it."""

    name: str

    def step_answered(self, request: "Inference", step: int, outcome: Outcome, sender: Thread | None) -> Effect | None:
        raise NotImplementedError


class StepOf(NamedTuple):
    ensemble: StepListener
    request: "Inference"  # the one that the ensemble got
    step: int


_ONLY_FOR_BATCHING = UntilItRuns("it decides only when the request runs, and with which others")


@dataclass(eq=False, slots=True)
class Inference:
    """A request inside the server: a client's, a call, or a step of an ensemble."""

    id: str
    arrived: Annotated[int, _ONLY_FOR_BATCHING]  # Oldest sets it again, as it hands the request to its batcher
    batch: Annotated[int, _ONLY_FOR_BATCHING] = 1
    run_ns: int = 0
    priority: Annotated[int, _ONLY_FOR_BATCHING] = 0
    timeout_us: Annotated[int, _ONLY_FOR_BATCHING] = 0
    shape: Annotated[int, _ONLY_FOR_BATCHING] = 0
    caller: Thread | None = None
    sequence: int = 0
    start: bool = False
    end: bool = False
    slot: int = 0  # in which it runs, once a sequence batcher has sent it on
    step_run_ns: tuple[tuple[str, int], ...] = ()  # for an ensemble, by model; `run_ns` is for those not named
    step_of: StepOf | None = None

    @property
    def origin(self) -> "Inference":
        """The client's request or the call that it is a step of, or else itself."""
        return self.step_of.request.origin if self.step_of else self

    @property
    def from_client(self) -> bool:
        return self.caller is None and self.step_of is None


class Observer:
    """Hears what happens. Drivers override what they need."""

    def met(self, situation: Situation) -> None: ...

    def signalled(self, thread: Thread) -> None:
        """The thread may have a step to offer now."""

    def arrived(self, model: str, request: Inference) -> None: ...

    def started(self, thread: Thread, requests: list[Inference]) -> None: ...

    def finished(self, thread: Thread) -> None: ...

    def answered(self, request: Inference, outcome: Outcome) -> None: ...

    def staged(self, instance: str, model: str) -> None: ...

    def granted(self, instance: str) -> None: ...


class Context:
    now: Annotated[int, Forgotten("a search holds the clock still, and moves the stored times back")]
    calls_made: Annotated[int, Forgotten("it only names calls, and counts them and steps for a limit")]
    unanswered: Annotated[dict[Inference, None], Unordered("it is only looked up")]

    def __init__(self, behaviour: Behaviour, lock_log: LockLog | None, now: int = 0) -> None:
        self.now = now
        self.patches = behaviour.in_force
        self.release = behaviour.release
        self.observer = Observer()
        self.lock_log = lock_log
        self.unanswered = {}
        self.answered_again: list[Inference] = []
        self.calls_made = 0
        self.crashed = False  # the server has used freed memory, so nothing after this counts

    def lock(self, name: str) -> Lock:
        return Lock(name, self.lock_log) if self.lock_log else UNLOGGED

    def answer(self, request: Inference, outcome: Outcome, sender: Thread | None = None) -> Effect | None:
        """For a step, it also does what the ensemble does next. That may hold `sender` up."""
        if request not in self.unanswered:
            self.answered_again.append(request)
            return None
        del self.unanswered[request]
        self.observer.answered(request, outcome)
        if request.caller:
            self.observer.signalled(request.caller)
        if request.step_of is None:
            return None
        ensemble, whole, step = request.step_of
        return ensemble.step_answered(whole, step, outcome, sender)


def ids(requests: list[Inference]) -> Ids:
    return (requests[0].id,) if len(requests) == 1 else tuple([request.id for request in requests])
