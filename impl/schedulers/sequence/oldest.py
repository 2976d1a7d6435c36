"""The Oldest strategy: an instance has a dynamic batcher of its own, and its slots feed that.

A slot *hands over* one request at a time, the next when the last has run, so a batch never holds two of one sequence.
"""

from collections.abc import Iterable
from typing import Annotated

from stallproof.impl import locks
from stallproof.impl.context import Context, Inference
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import LimitedModel
from stallproof.impl.schedulers.dynamic.batcher import Batcher
from stallproof.impl.schedulers.sequence.reaper import ReleaseSlot
from stallproof.impl.schedulers.sequence.slots import Slot, Strategy
from stallproof.spec.events import Effect, HandedOver, together
from stallproof.spec.situations import Situation
from stallproof.spec.state_marks import Unordered
from stallproof.spec.triton.config import Batching, ModelConfig


class OldestSlots(Strategy):
    in_flight: Annotated[dict[Slot, None], Unordered("it is only looked up")]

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
        self.instance_name = instance.name
        self.release_slot = release_slot
        self.lock = context.lock(locks.OLDEST)
        self.slots = tuple(Slot(self, number) for number in range(config.slots_per_instance))
        self.thread = self.batcher = Batcher(
            context, name, instance.thread.model_name, config, Batching(), model, instance
        )
        self.in_flight = {}  # the slots whose last request is handed over, and has not finished

    def enqueue(self, slot: Slot, request: Inference | None) -> Effect | None:
        with self.lock:
            slot.queue.append(request)
            return self._hand_over(slot)

    def payload_ran(self, payload: Payload) -> Effect | None:
        effects = []
        for request in payload.requests:
            with self.lock:
                del self.in_flight[self.slots[request.slot]]
                effects.append(self._hand_over(self.slots[request.slot]))
        return together(effects)

    def held_requests(self) -> Iterable[Inference]:
        return *super().held_requests(), *self.batcher.queued()

    def _hand_over(self, slot: Slot) -> Effect | None:
        """An END releases the slot at once, but the slot's next sequence waits until that END has run."""
        effects: list[Effect] = []
        while slot.queue and slot not in self.in_flight:
            request = slot.queue.popleft()
            if request:
                self.context.observer.met(Situation.HAND_OVER)
                self.in_flight[slot] = None
                request.slot, request.arrived = slot.number, self.context.now
                self.batcher.enqueue(request)
                effects.append(HandedOver(request.id))
            if request is None or request.end:
                effects.append(self.release_slot(slot))
        return together(effects)
