"""All that the rest of the server, the drivers and the engines know of a model's scheduler.

A scheduler stands between a request's arrival and the payload that carries it to an instance. It may hold requests,
and it may have threads of its own.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from math import inf
from typing import TYPE_CHECKING, Annotated

from stallproof.impl.context import MS, Inference, Thread
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.payload import Payload
from stallproof.spec.events import Effect
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.state_marks import Deadline

if TYPE_CHECKING:
    from stallproof.impl.model import LoadedModel

LONGEST_SLEEP = 500 * MS  # of a thread that waits for requests or at its gate


class Waiting(Enum):
    """What a scheduler's thread waits for."""

    FOR_REQUESTS = auto()
    AT_GATE = auto()  # for the instances to be ready for another payload
    TO_FILL = auto()  # for a better batch, or for another moment that it has worked out


class SchedulerThread(Thread):
    """It runs until it sleeps, and sleeps until another thread wakes it or its timer ends. Its steps take no time."""

    next: Action  # `TIME_OUT` means that it is asleep
    waiting: Waiting | None
    sleep_ends: Annotated[float, Deadline("a sleep has ended, or it has not")] = inf
    bound_to: ModelInstance | None = None  # where it forms the batches of one instance alone
    wake_kept = False  # a wake-up came just before a sleep, and will cancel it

    def offer(self) -> Action | None:
        return None if self.next is Action.TIME_OUT and self.context.now < self.sleep_ends else self.next

    @property
    def asleep(self) -> bool:
        return self.next is Action.TIME_OUT

    def wake(self) -> None:
        """Has it look again, if it is one that other threads wake."""

    # For those who look on. None of these changes anything.

    def queued(self) -> Iterable[Inference]:
        """The requests that it may put into a payload, in the order in which it would."""
        return ()

    @property
    def unpushed(self) -> Payload | None:
        """A payload that has claimed a consumer, and that its next step will queue."""
        return None

    @property
    def open_payload(self) -> Payload | None:
        """The payload that it may still add requests to."""
        return None

    def gate_is_open(self) -> bool:
        """Whether it may form another payload now."""
        return True

    @property
    def arrivals_matter(self) -> bool:
        """Whether it has asked to be woken for the requests that are queued."""
        return True

    # For drivers, which need not play a sleep that only leads to the same sleep again.

    @property
    def timer_matters(self) -> bool:
        """False where the end of its sleep would change nothing."""
        return self.sleep_ends < inf

    def skip_sleeps(self, until: int) -> None:
        """Catches up on the sleeps that were not played, so that the present one ends in step with them."""

    @property
    def next_useful_timer(self) -> float:
        """The end of the first sleep that would change something, if no other thread touches its model meanwhile."""
        return self.sleep_ends


class ModelScheduler:
    threads: Sequence[SchedulerThread] = ()

    def start(self, models: Mapping[str, "LoadedModel"]) -> None:
        """Called once, when every model has its instances."""

    def enqueue(self, request: Inference) -> Effect | None:
        """Takes a request in, on the thread of its sender. If it refuses the request, it also answers it."""
        raise NotImplementedError

    def payload_ran(self, payload: Payload) -> Effect | None:
        """Its requests are answered, and its instance still has its resources."""
        return None

    def payload_released(self, payload: Payload) -> None:
        """The limiter, if it is on, has had those back."""

    def instance_parked(self) -> None:
        """Called only under the patch `wake-after-idle`."""

    def instance_for(self, request: Inference) -> str | None:
        """The name of the one instance that can run a request that it holds, where that is settled."""
        return None

    def held_requests(self) -> Iterable[Inference]:
        """Those that it has taken in, and has neither answered nor put into a payload. Queued ones come first."""
        return ()
