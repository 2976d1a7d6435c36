"""What each step of the reference scheduler did, as data. `reports/document/step_words.py` words them.

Models, instances and threads are given by name, and requests by id. A search makes millions of events and reads few,
so they are structs, which cost less to make than a sentence.
"""

from collections.abc import Iterable, Iterator
from enum import Enum, auto

from msgspec import Struct

Ids = tuple[str, ...]


class Effect(Struct, frozen=True):
    """What became of a request or payload that a step handed on, where there is more to say than that it is queued."""


class Staged(Effect, frozen=True):
    instance: str
    granted: bool  # by the attempt that follows each staging


class NothingToStage(Effect, frozen=True):
    """The payload waits in the limiter for an available instance."""


class BatcherNotWoken(Effect, frozen=True):
    """The request is queued while the batcher's gate is closed."""


class QueueFull(Effect, frozen=True):
    """The request is refused."""


class Several(Effect, frozen=True):
    effects: tuple[Effect, ...]  # in order


def together(effects: Iterable[Effect | None]) -> Effect | None:
    found = tuple(filter(None, effects))
    return Several(found) if len(found) > 1 else found[0] if found else None


# Of sequences


class SequenceFault(Enum):
    BATCH_ABOVE_ONE = auto()
    NO_ID = auto()
    NO_START = auto()  # the id is not known: it never started, has ended, or was reaped


class SequenceRefused(Effect, frozen=True):
    fault: SequenceFault
    sequence: int


class SlotTaken(Effect, frozen=True):
    sequence: int
    instance: str
    slot: int


class Backlogged(Effect, frozen=True):
    sequence: int


class SlotReleased(Effect, frozen=True):
    instance: str
    slot: int
    to: int = 0  # the backlog's sequence that has it now


class HandedOver(Effect, frozen=True):
    """From its slot to Oldest's batcher."""

    request: str


# Of ensembles. `request` is the one that the ensemble got, but in `Offered`.


class Offered(Effect, frozen=True):
    ensemble: str
    request: str
    model: str
    effect: Effect | None = None


class BlockedAtCap(Effect, frozen=True):
    ensemble: str
    request: str
    model: str  # of the step that has `max_inflight_requests` unanswered


class PoolBlocked(Effect, frozen=True):
    """A step's answer waits, since every thread that ensembles share is blocked at a cap."""


class EnsembleAnswered(Effect, frozen=True):
    ensemble: str
    request: str
    failed: bool


class NeverAnswers(Effect, frozen=True):
    ensemble: str
    request: str


class Crashed(Effect, frozen=True):
    ensemble: str
    request: str


class Event(Struct, frozen=True):
    """One step of one thread."""


def effects_of(cause: Event | Effect) -> Iterator[Effect]:
    """All that followed from it, in order."""
    for effect in cause.effects if isinstance(cause, Several) else filter(None, [getattr(cause, "effect", None)]):
        yield effect
        yield from effects_of(effect)


class Raised(Event, frozen=True):
    """The step raised an exception, or did not end."""


# The client


class Sent(Event, frozen=True):
    request: str
    batch: int
    target: str  # a model, or the instance that the request is bound to
    effect: Effect | None = None


class Reloaded(Event, frozen=True):
    model: str
    instances: int


# A thread that forms batches


class Found(Enum):
    NO_REQUESTS = auto()
    OPEN_GATE = auto()
    CLOSED_GATE = auto()


class CheckedGate(Event, frozen=True):
    found: Found
    rejected: Ids = ()  # expired earlier, and answered in this step


class SleptAtGate(Event, frozen=True):
    pass


class KeptAwake(Event, frozen=True):
    """A wake-up came between its look at the gate and its sleep, and was not lost."""


class SleepEnded(Event, frozen=True):
    rejected: Ids = ()


class FoundPayloadTaken(Event, frozen=True):
    pass


class HeldBack(Event, frozen=True):
    requests: Ids
    until: float  # on the scheduler's clock
    effect: Effect | None = None


class ChoseNothing(Event, frozen=True):
    closed_payload: bool


class GrewPayload(Event, frozen=True):
    requests: Ids


class Claimed(Event, frozen=True):
    """It has put the requests into a new payload, and counted a consumer as spoken for."""

    requests: Ids
    effect: Effect | None = None


class Pushed(Event, frozen=True):
    size: int
    effect: Effect | None = None


class FoundSlotsEmpty(Event, frozen=True):
    effect: Effect | None = None


# Other threads of a scheduler


class Reaped(Event, frozen=True):
    sequences: tuple[int, ...]  # idle for too long
    rejected: Ids = ()  # timed out in the backlog
    effect: Effect | None = None


class LeftCap(Event, frozen=True):
    """A thread that was blocked by `max_inflight_requests` goes on."""

    gave_up: bool  # there is still no room
    effect: Effect | None = None


# An instance's thread


class Parked(Event, frozen=True):
    pass


class Took(Event, frozen=True):
    requests: Ids
    payloads: int = 1  # more than one is a merge
    null_requests: int = 0


class TookStartUp(Event, frozen=True):
    pass


class TookExit(Event, frozen=True):
    pass


class WokeBatcher(Event, frozen=True):
    pass


class Called(Event, frozen=True):
    callee: str
    effect: Effect | None = None


class Finished(Event, frozen=True):
    requests: Ids
    woke_batcher: bool = False
    effect: Effect | None = None


class Released(Event, frozen=True):
    effect: Effect | None = None


class Attempted(Event, frozen=True):
    granted: tuple[str, ...]
