"""The Direct strategy: a slot is a fixed place in its instance's batch.

One batch is under way at a time. It has a place for each slot from 0 to the last one that is *ready*, which is to say
that it has a request. A *null request* fills the place of a slot that has none.
"""

from collections.abc import Iterator
from math import inf

from stallproof.impl import locks
from stallproof.impl.context import US, Context, Inference, ids
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import LimitedModel
from stallproof.impl.schedulers.interface import SchedulerThread, Waiting
from stallproof.impl.schedulers.sequence.reaper import ReleaseSlot
from stallproof.impl.schedulers.sequence.slots import IDLE_MARK, Slot, Strategy
from stallproof.spec import events
from stallproof.spec.events import Effect, Event, together
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.situations import Situation
from stallproof.spec.triton.config import ModelConfig


class DirectBatcher(SchedulerThread, Strategy):
    def __init__(
        self,
        context: Context,
        name: str,
        config: ModelConfig,
        model: LimitedModel,
        instance: ModelInstance,
        release_slot: ReleaseSlot,
    ) -> None:
        self.context = context
        self.name = name
        self.model_name = instance.thread.model_name
        self.model = model
        self.bound_to = instance
        self.instance_name = instance.name
        self.release_slot = release_slot
        self.thread = self
        self.lock = context.lock(locks.DIRECT)
        self.slots = tuple(Slot(self, number) for number in range(config.slots_per_instance))
        self.delay = config.delay_us * US
        self.enough_ready = config.ready_slots_wanted
        self.payload: Payload | None = None  # until it is pushed
        self._sleep(Waiting.FOR_REQUESTS)

    # Called from other threads.

    def enqueue(self, slot: Slot, request: Inference | None) -> None:
        with self.lock:
            slot.queue.append(request)
        self.wake()

    def wake(self) -> None:
        if self.asleep and self.gate_is_open():
            self.next, self.waiting, self.sleep_ends = Action.CHOOSE, None, inf
            self.context.observer.signalled(self)

    def payload_released(self) -> None:
        self.waiting = Waiting.FOR_REQUESTS
        self.wake()

    def gate_is_open(self) -> bool:
        return self.waiting is not Waiting.AT_GATE

    def queued(self) -> Iterator[Inference]:
        return (request for slot in self.slots if slot.queue and (request := slot.queue[0]))

    @property
    def unpushed(self) -> Payload | None:
        return self.payload

    # The thread's own steps.

    def step(self) -> Event:
        if self.payload:
            return self.push(self.payload)
        if self.asleep:
            self.wake()
            return events.SleepEnded()
        with self.lock:
            return self.choose()

    def choose(self) -> Event:
        effects: list[Effect] = []
        for slot in self.slots:
            if slot.queue and slot.queue[0] is IDLE_MARK:
                slot.queue.popleft()
                effects.append(self.release_slot(slot))
        ready = {slot: request for slot in self.slots if slot.queue and (request := slot.queue[0])}
        if not ready:
            self._sleep(Waiting.FOR_REQUESTS)
            return events.FoundSlotsEmpty(together(effects))
        delay_ends = min(request.arrived for request in ready.values()) + self.delay
        if len(ready) < self.enough_ready and self.context.now < delay_ends:
            self._sleep(Waiting.TO_FILL, delay_ends)
            return events.HeldBack(ids(list(ready.values())), delay_ends, together(effects))
        self.payload = payload = self._batch_of(ready)
        effects += [self.release_slot(self.slots[request.slot]) for request in payload.requests if request.end]
        self.model.claim(payload)
        self.next = Action.PUSH
        return events.Claimed(ids(payload.requests), together(effects))

    def push(self, payload: Payload) -> Event:
        self.payload = None
        self._sleep(Waiting.AT_GATE)
        return events.Pushed(payload.size, self.model.push(payload))

    def _batch_of(self, ready: dict[Slot, Inference]) -> Payload:
        """A request whose shapes differ from the first one's stays for a later batch."""
        payload = Payload(self.context, bound_to=self.bound_to)
        shape = next(iter(ready.values())).shape
        for slot in self.slots[: max(ready).number + 1]:
            request = ready.get(slot)
            if request and request.shape == shape:
                slot.queue.popleft()
                request.slot = payload.size
                payload.add([request])
            else:
                self.context.observer.met(Situation.NULL_REQUEST)
                payload.null_requests += 1
                payload.size += 1
        return payload

    def _sleep(self, waiting: Waiting, until: float = inf) -> None:
        self.next, self.waiting, self.sleep_ends = Action.TIME_OUT, waiting, until
