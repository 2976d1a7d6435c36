"""The queues from which instances take payloads, and their counts of waiting consumers.

A model has one *shared* queue, and one for each instance, for the payloads that are *bound* to it. A thread with
nothing to do *parks*, and is then a *consumer* of the shared queue and of its own instances' queues. A payload that is
submitted *claims* one consumer. So a queue's *consumer count* should be its parked threads less its claims. A thread
that takes a payload may *merge* the overdue ones behind it into that one, and their claims are then never used.
"""

from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Annotated

from stallproof.impl import locks
from stallproof.impl.context import US, Context, Thread
from stallproof.impl.payload import Payload
from stallproof.spec.properties import Situation
from stallproof.spec.snapshot import Needs
from stallproof.spec.state_marks import Unordered
from stallproof.spec.triton.behaviour import Patch
from stallproof.spec.triton.config import Instance, ModelConfig

if TYPE_CHECKING:
    from stallproof.impl.worker import Worker


class InstanceQueue:
    def __init__(self, context: Context) -> None:
        self.payloads: deque[Payload] = deque()
        self.consumer_count = 0
        self.count_lock = context.lock(locks.CONSUMER_COUNT)

    def adjust_count(self, change: int) -> None:
        with self.count_lock:
            self.consumer_count += change


class ModelInstance:
    """One instance: its own queue, and its standing with the rate limiter."""

    def __init__(self, context: Context, name: str, config: Instance, thread: "Worker") -> None:
        self.name = name
        self.config = config
        self.thread = thread
        self.queue = InstanceQueue(context)
        self.needs = tuple(config.needs.items())
        self.rank = 0
        self.waiting: deque[Payload] = deque()  # bound to it, and still in the limiter
        self.staged_for: Payload | None = None

    @property
    def headroom(self) -> Needs:
        return self.thread.model.headroom

    @property
    def awaited(self) -> bool:
        own = (payload for payload in (self.staged_for, *self.waiting) if payload)
        return any(payload.holds_call for payload in own) or self.thread.model.has_queued_call()

    def __lt__(self, other: "ModelInstance") -> bool:
        return self.rank < other.rank


class PayloadQueues:
    """One model's shared queue, and the rules for it and for its instances' own queues."""

    # The longest waiting first.
    parked: Annotated[dict[Thread, None], Unordered("its order only picks whom to signal, and a search tries all")]

    def __init__(self, context: Context, config: ModelConfig) -> None:
        self.context = context
        self.lock = context.lock(locks.PAYLOAD_QUEUES)
        self.shared = InstanceQueue(context)
        self.instances: list[ModelInstance] = []
        self.parked = {}
        self.max_batch_size = config.max_batch_size
        self.delay = config.delay_us * US

    def park(self, served: Sequence[ModelInstance]) -> None:
        self.shared.adjust_count(+1)
        for instance in served:
            instance.queue.adjust_count(+1)

    def claim(self, payload: Payload) -> None:
        """Counts one consumer as spoken for. The push comes later, under another lock."""
        if payload.bound_to:
            payload.bound_to.queue.adjust_count(-1)
        self.shared.adjust_count(-1)

    def push(self, payload: Payload, instance: ModelInstance | None) -> None:
        queue = instance.queue if instance else self.shared
        assert payload.submitted, "a payload claims a consumer before it is pushed"
        assert payload.bound_to is instance or not (payload.bound_to or queue.payloads), (
            "a bound payload goes to its own instance, and the limiter hands an instance one payload at a time"
        )
        with self.lock:
            queue.payloads.append(payload)
        if instance:
            self.context.observer.signalled(instance.thread)
        elif (ahead := len(self.shared.payloads) - 1) < len(self.parked):
            self.context.observer.signalled(next(islice(self.parked, ahead, None)))

    def source(self, served: Sequence[ModelInstance]) -> InstanceQueue | None:
        """The queue that a thread would take from: the shared one first."""
        if self.shared.payloads:
            return self.shared
        for instance in served:
            if instance.queue.payloads:
                return instance.queue
        return None

    def take(self, queue: InstanceQueue, served: Sequence[ModelInstance]) -> Payload:
        with self.lock:
            payload = queue.payloads.popleft()
            with payload.lock:
                payload.taken = True
                while self.absorb_next(queue, payload):
                    self.context.observer.met(Situation.MERGE)
        # A bound payload lowered its own instance's count when it was submitted.
        for instance in served:
            if instance is not payload.bound_to:
                instance.queue.adjust_count(-1)
        return payload

    def absorb_next(self, queue: InstanceQueue, payload: Payload) -> bool:
        """Merges the queue's next payload into the one just taken, if it may."""
        if not queue.payloads or self.delay == 0 or self.max_batch_size <= 1:
            return False
        following = queue.payloads[0]
        if payload.cut_short or following.cut_short or self.context.now - following.oldest_arrival <= self.delay:
            return False
        with following.lock:
            following.taken = True  # even if it does not fit, so it stops growing
            if payload.size + following.size > self.max_batch_size or not payload.merge(following):
                return False
            queue.payloads.popleft()
            # The absorbed payload claimed a consumer that it will never use. As released, nothing gives it back.
            if Patch.CREDIT_MERGES in self.context.patches:
                queue.adjust_count(+1)
            if Patch.CREDIT_BOTH_QUEUES in self.context.patches and queue is not self.shared:
                self.shared.adjust_count(+1)
        return True
