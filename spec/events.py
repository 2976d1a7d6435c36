"""What each step of the reference scheduler did, as data. `reports/document/step_words.py` words them.

Models, instances and threads are given by name, and requests by id. A search makes millions of events and reads few,
so they are structs, which cost less to make than a sentence.
"""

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


class Event(Struct, frozen=True):
    """One step of one thread."""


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


class ChoseNothing(Event, frozen=True):
    closed_payload: bool


class GrewPayload(Event, frozen=True):
    requests: Ids


class Claimed(Event, frozen=True):
    """It has put the requests into a new payload, and counted a consumer as spoken for."""

    requests: Ids


class Pushed(Event, frozen=True):
    size: int
    effect: Effect | None = None


# An instance's thread


class Parked(Event, frozen=True):
    pass


class Took(Event, frozen=True):
    requests: Ids
    payloads: int = 1  # more than one is a merge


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


class Released(Event, frozen=True):
    effect: Effect | None = None


class Attempted(Event, frozen=True):
    granted: tuple[str, ...]
