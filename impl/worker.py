"""An instance's thread. Under a device-blocking backend, one thread serves all of a model's instances on a GPU."""

from typing import TYPE_CHECKING

from stallproof.impl.context import Context, Inference, Thread, ids
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.payload import Kind, Payload
from stallproof.spec import events
from stallproof.spec.events import Event, together
from stallproof.spec.inputs.scenario import Action, Outcome
from stallproof.spec.properties import Situation
from stallproof.spec.triton.behaviour import Patch

if TYPE_CHECKING:
    from stallproof.impl.model import LoadedModel


class Worker(Thread):
    def __init__(self, context: Context, name: str, model: "LoadedModel") -> None:
        self.context = context
        self.name = name
        self.model_name = model.name
        self.model = model
        self.served: tuple[ModelInstance, ...] = ()
        self.next: Action | None = Action.PARK  # None once it has exited
        self.payload: Payload | None = None
        self.calls_made = 0
        self.awaited: Inference | None = None
        self.answers_sent = 0  # of its payload, where it was held up before the last

    @property
    def blocked_in_call(self) -> bool:
        return self.awaited in self.context.unanswered

    @property
    def executing(self) -> bool:
        return self.next in (Action.WAKE_BATCHER, Action.CALL, Action.FINISH)

    def offer(self) -> Action | None:
        if self.next is Action.TAKE:
            return self.next if self.model.queues.source(self.served) else None
        return None if self.held_up or (self.awaited and self.blocked_in_call) else self.next

    def step(self) -> Event:
        if self.payload is None:
            return self.park() if self.next is Action.PARK else self.take()
        match self.next:
            case Action.WAKE_BATCHER:
                return self.wake_batcher(self.payload)
            case Action.CALL:
                return self.call(self.payload)
            case Action.FINISH:
                return self.finish(self.payload)
            case Action.RELEASE:
                return self.release(self.payload)
            case _:
                return self.allocate(self.payload)

    def serve(self, instance: ModelInstance) -> None:
        self.served += (instance,)
        if self in self.model.queues.parked:
            instance.queue.adjust_count(+1)

    def park(self) -> Event:
        assert self not in self.model.queues.parked, "a thread parks once before it takes"
        self.model.queues.park(self.served)
        self.model.queues.parked[self] = None
        self.next = Action.TAKE
        if Patch.WAKE_AFTER_IDLE in self.context.patches:
            self.model.scheduler.instance_parked()
        return events.Parked()

    def take(self) -> Event:
        queues = self.model.queues
        source = queues.source(self.served)
        assert source
        queued = len(source.payloads)
        self.payload = payload = queues.take(source, self.served)
        del queues.parked[self]
        self.next = Action.WAKE_BATCHER if payload.batcher else self._after_computing(payload)
        if payload.kind is not Kind.INFER:
            return events.TookExit() if payload.kind is Kind.EXIT else events.TookStartUp()
        if len(payload.requests) > 1:
            self.context.observer.met(Situation.BATCH)
        self.context.observer.started(self, payload.requests)
        return events.Took(ids(payload.requests), queued - len(source.payloads), payload.null_requests)

    def wake_batcher(self, payload: Payload) -> Event:
        assert payload.batcher
        payload.batcher.wake()
        self.next = self._after_computing(payload)
        return events.WokeBatcher()

    def call(self, payload: Payload) -> Event:
        """It keeps its instance and its resources until the answer comes."""
        callee = self.model.callees[self.calls_made]
        self.calls_made += 1
        self.context.calls_made += 1
        self.context.observer.met(Situation.CALL)
        self.awaited = Inference(f"call#{self.context.calls_made}", self.context.now, caller=self)
        for request in payload.requests:
            if request.sequence:
                self.awaited.sequence, self.awaited.start, self.awaited.end = (
                    request.sequence,
                    request.start,
                    request.end,
                )
                break
        self.next = self._after_computing(payload)
        return events.Called(callee.name, callee.receive(self.awaited))

    def finish(self, payload: Payload) -> Event:
        unanswered, effects = payload.requests[self.answers_sent :], []
        for count, request in enumerate(unanswered, 1):
            effects.append(self.context.answer(request, Outcome.OK, self))
            if self.held_up:
                self.answers_sent += count
                return events.Finished(ids(unanswered[:count]), effect=together(effects))
        self.context.observer.finished(self)
        self.calls_made, self.awaited, self.answers_sent = 0, None, 0
        if payload.requests:
            effects.append(self.model.scheduler.payload_ran(payload))
        if payload.batcher:
            payload.batcher.wake()  # before it has parked: the batcher may look too soon
        if payload.allocation:
            self.next = Action.RELEASE
        else:
            self._drop(payload)
        return events.Finished(ids(unanswered), payload.batcher is not None, together(effects))

    def release(self, payload: Payload) -> Event:
        assert self.model.limiter
        assert payload.allocation
        self.next = Action.ALLOCATE
        return events.Released(self.model.limiter.release(payload.allocation, payload.kind is Kind.EXIT))

    def allocate(self, payload: Payload) -> Event:
        limiter = self.model.limiter
        assert limiter
        staged = limiter.best_first()
        limiter.attempt_after_release()
        self._drop(payload)
        return events.Attempted(tuple([instance.name for instance in staged if not instance.staged_for]))

    def _after_computing(self, payload: Payload) -> Action:
        more_calls = payload.kind is Kind.INFER and self.calls_made < len(self.model.callees)
        return Action.CALL if more_calls else Action.FINISH

    def _drop(self, payload: Payload) -> None:
        if payload.requests:
            self.model.scheduler.payload_released(payload)
        self.payload = None
        self.next = None if payload.kind is Kind.EXIT else Action.PARK
        if self.next is None:
            self.model.remove(self)
