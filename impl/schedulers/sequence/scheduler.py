"""Takes a sequence model's requests in, and sends each to its sequence's slot or to the backlog."""

from collections.abc import Iterable, Mapping
from heapq import heappush
from typing import TYPE_CHECKING

from stallproof.impl.context import Context, Inference
from stallproof.impl.payload import Payload
from stallproof.impl.schedulers.interface import ModelScheduler
from stallproof.impl.schedulers.sequence.direct import DirectBatcher
from stallproof.impl.schedulers.sequence.oldest import OldestSlots
from stallproof.impl.schedulers.sequence.reaper import Reaper
from stallproof.impl.schedulers.sequence.slots import Slot, SlotTable, Strategy
from stallproof.spec.events import Effect, SequenceFault, SequenceRefused, together
from stallproof.spec.inputs.scenario import Outcome
from stallproof.spec.situations import Situation
from stallproof.spec.triton.config import Oldest, SequenceBatching

if TYPE_CHECKING:
    from stallproof.impl.instance_queue import ModelInstance
    from stallproof.impl.model import LoadedModel


class SequenceScheduler(ModelScheduler):
    def __init__(self, context: Context, name: str, sequences: SequenceBatching) -> None:
        self.context = context
        self.name = name
        self.oldest = isinstance(sequences.strategy, Oldest)
        self.table = SlotTable(context, sequences.idle_us)
        self.reaper = Reaper(context, name, self.table)
        self.strategies: dict[ModelInstance | None, Strategy] = {}

    def start(self, models: Mapping[str, "LoadedModel"]) -> None:
        model = models[self.name]
        make = OldestSlots if self.oldest else DirectBatcher
        for number, instance in enumerate(model.queues.instances):
            thread_name = f"{self.name}/batcher-{number}"
            strategy = make(self.context, thread_name, model.config, model.limited, instance, self.reaper.release_slot)
            self.strategies[instance] = strategy
            for slot in strategy.slots:
                heappush(self.table.free, slot)
        self.threads = (self.reaper, *(strategy.thread for strategy in self.strategies.values()))

    def enqueue(self, request: Inference) -> Effect | None:
        if fault := self._fault_of(request):
            self.context.observer.met(Situation.SEQUENCE_REFUSED)
            self.context.answer(request, Outcome.REFUSED)
            return SequenceRefused(fault, request.sequence)
        with self.table.lock:
            place, effect = self.table.place(request)
            if not request.end:
                self.reaper.look_by(self.table.idle_at[request.sequence])
        if isinstance(place, Slot):
            return together([effect, place.strategy.enqueue(place, request)])
        self.reaper.look_by(place.times_out)
        return effect

    def payload_ran(self, payload: Payload) -> Effect | None:
        return self.strategies[payload.bound_to].payload_ran(payload)

    def payload_released(self, payload: Payload) -> None:
        self.strategies[payload.bound_to].payload_released()

    def instance_for(self, request: Inference) -> str | None:
        return next((each.instance_name for each in self.strategies.values() if request in each.held_requests()), None)

    def held_requests(self) -> Iterable[Inference]:
        held = [request for strategy in self.strategies.values() for request in strategy.held_requests()]
        return held + [request for entry in self.table.backlog for request in entry.requests]

    def _fault_of(self, request: Inference) -> SequenceFault | None:
        if request.batch > 1:
            return SequenceFault.BATCH_ABOVE_ONE
        if not request.sequence:
            return SequenceFault.NO_ID
        if not request.start and request.sequence not in self.table.idle_at:
            return SequenceFault.NO_START
        return None
