"""What all parts of one scheduler share: the clock, the behaviour, the ledger of requests, and an observer."""

from dataclasses import dataclass
from typing import Annotated

from stallproof.impl.locks import Lock, LockLog
from stallproof.spec.events import Event, Ids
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

    def offer(self) -> Action | None:
        """Its next step, or None while it is blocked."""
        raise NotImplementedError

    def step(self) -> Event:
        """Takes the step on offer, and says what happened."""
        raise NotImplementedError


_ONLY_FOR_BATCHING = UntilItRuns("it decides only when the request runs, and with which others")


@dataclass(eq=False, slots=True)
class Inference:
    """A request inside the server. It does not change once it is made."""

    id: str
    arrived: Annotated[int, _ONLY_FOR_BATCHING]
    batch: int = 1
    run_ns: int = 0
    priority: Annotated[int, _ONLY_FOR_BATCHING] = 0
    timeout_us: Annotated[int, _ONLY_FOR_BATCHING] = 0
    shape: Annotated[int, _ONLY_FOR_BATCHING] = 0
    caller: Thread | None = None


class Observer:
    """Hears what happens. Drivers override what they need."""

    def met(self, situation: Situation) -> None: ...

    def signalled(self, thread: Thread) -> None:
        """The thread may have a step to offer now."""

    def arrived(self, model: str, request: Inference) -> None: ...

    def started(self, thread: Thread, requests: list[Inference]) -> None: ...

    def finished(self, thread: Thread) -> None: ...

    def answered(self, request: Inference, outcome: Outcome) -> None: ...

    def granted(self, instance: str) -> None: ...


class Context:
    now: Annotated[int, Forgotten("a search holds the clock still, and moves the stored times back")]
    calls_made: Annotated[int, Forgotten("it only names calls")]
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

    def lock(self, name: str) -> Lock:
        return Lock(name, self.lock_log)

    def answer(self, request: Inference, outcome: Outcome) -> None:
        if request not in self.unanswered:
            self.answered_again.append(request)
            return
        del self.unanswered[request]
        self.observer.answered(request, outcome)
        if request.caller:
            self.observer.signalled(request.caller)


def ids(requests: list[Inference]) -> Ids:
    return tuple([request.id for request in requests])
