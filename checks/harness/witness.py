"""Watches a scheduler's steps, and hands what it sees to the properties that judge steps."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from stallproof.checks.harness.history import History
from stallproof.checks.harness.snapshots import gate_is_open, holders
from stallproof.checks.harness.watches.all_watches import AllWatches
from stallproof.impl.context import Inference, Thread
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.model import LoadedModel
from stallproof.impl.payload import Payload
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.schedulers.interface import SchedulerThread, Waiting
from stallproof.impl.worker import Worker
from stallproof.spec import happenings as seen
from stallproof.spec.events import Event
from stallproof.spec.inputs.scenario import Action, Outcome, Reload, Request
from stallproof.spec.properties import Property
from stallproof.spec.properties._pools import held_by
from stallproof.spec.situations import Situation
from stallproof.spec.state_marks import Forgotten, Unordered
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import Batching, Instance, ModelConfig

Fault = tuple[Property, str]
_AtBatcher = tuple[str, ModelConfig, Batching, Behaviour, int, seen.BatcherStanding, seen.BatcherStanding]

_WITHIN_A_STEP = Forgotten("it is emptied in every step")


class Witness(History):
    """Drivers take steps through it, and collect `faults` after each."""

    judges: Annotated[dict[type, list[tuple[Property, Callable[[Any], str | None]]]], Forgotten("they never change")]
    heard: Annotated[list[str], _WITHIN_A_STEP]  # the ids of the requests that arrived, started or were answered
    faults: Annotated[list[Fault], _WITHIN_A_STEP]
    arrivals: Annotated[list[tuple[str, Inference]], _WITHIN_A_STEP]
    enqueuing: Annotated[list[tuple[LoadedModel, Inference, seen.BatcherStanding, bool]], _WITHIN_A_STEP]
    refused: Annotated[list[Inference], _WITHIN_A_STEP]
    starts: Annotated[list[tuple[seen.Requests, seen.Requests]], _WITHIN_A_STEP]
    called: Annotated[dict[Thread, tuple[str, ...]], Unordered("it is only looked up")]  # by each running execution

    def __init__(
        self, scheduler: Scheduler, behaviour: Behaviour, properties: Iterable[Property], own_allocator: bool = False
    ) -> None:
        super().__init__(scheduler)
        self.context = scheduler.context
        self.behaviour = behaviour
        self.goes_by_rank = not own_allocator and Patch.FAIR_ALLOCATION not in behaviour.patches
        self.judges = {}
        for each in properties:
            for kind, judge in each.on.items():
                self.judges.setdefault(kind, []).append((each, judge))
        self.faults, self.arrivals, self.enqueuing, self.refused, self.starts = [], [], [], [], []
        self.heard = []
        self.called = {}
        watched = any(config.sequences or config.ensemble for config in scheduler.system.models.values())
        self.watches = AllWatches(scheduler, self.judge) if watched else None
        for model in scheduler.models.values():
            self._saw_loading(model, model.config.instances, first=True)

    def judge(self, happening: seen.Happening) -> None:
        for each, judge in self.judges.get(type(happening), ()):
            if message := judge(happening):
                self.faults.append((each, message))

    def take_faults(self) -> list[Fault]:
        faults = self.faults[:]
        for within_a_step in (self.faults, self.heard, self.arrivals, self.enqueuing, self.refused, self.starts):
            within_a_step.clear()
        return faults

    # The steps

    def send(self, request: Request) -> Event:
        event = self.scheduler.send(request)
        arrived = next((each for model, each in self.arrivals if model == request.model), None)
        self.judge(seen.Sending(request, self.scheduler.models[request.model].config, self.context.now, arrived))
        self._end_step(None)
        return event

    def reload(self, reload: Reload) -> Event:
        event = super().reload(reload)
        self._saw_loading(self.scheduler.models[reload.model], reload.instances, first=False)
        return event

    def step(self, thread: Thread, action: Action | None) -> Event:
        model = self.scheduler.models[thread.model_name]
        if self.watches:
            self.watches.before_step(thread, action)
        if isinstance(thread, Worker) and self.judges:
            event = self._of_instance(model, thread, action)
        elif isinstance(thread, SchedulerThread) and model.config.batching:
            event = self._of_batcher(model, thread, action)
        else:
            event = thread.step()
        self._end_step(thread)
        return event

    def _end_step(self, thread: Thread | None) -> None:
        self._end_enqueuing()
        if self.watches:
            self.watches.after_step(thread)

    def _of_batcher(self, model: LoadedModel, batcher: SchedulerThread, action: Action | None) -> Event:
        ends_sleep = action is Action.TIME_OUT
        if action is not Action.CHOOSE and not (self.judges and (ends_sleep or action is Action.CHECK_GATE)):
            return batcher.step()
        before, payload = _standing(model, batcher), batcher.open_payload
        if action is not Action.CHOOSE:
            gate_open = bool(before.at_gate or (before.queued and not ends_sleep)) and gate_is_open(model)
            event = batcher.step()
            kind = seen.SleepEnd if ends_sleep else seen.GateCheck
            happening = kind(*self._at_batcher(model, before), gate_open)
            if ends_sleep and len(happening.after.queued) < len(before.queued):
                self.met(Situation.SWEEP)
            self.judge(happening)
            return event
        was_cut_short, arrivals = payload is not None and payload.cut_short, self.waiting.get(model.name, ())
        event = batcher.step()
        chosen = tuple(payload.requests[len(before.payload or ()) :]) if payload else ()
        cut_short = payload is not None and payload.cut_short
        choice = seen.Choosing(*self._at_batcher(model, before), chosen, cut_short, was_cut_short, arrivals)
        self.seen.update(choice.situations())
        self.judge(choice)
        return event

    def _at_batcher(self, model: LoadedModel, before: seen.BatcherStanding) -> _AtBatcher:
        (batcher,) = model.scheduler.threads
        config = model.config
        assert config.batching
        return (
            batcher.name,
            config,
            config.batching,
            self.behaviour,
            self.context.now,
            before,
            _standing(model, batcher),
        )

    def _of_instance(self, model: LoadedModel, worker: Worker, action: Action | None) -> Event:
        payload = worker.payload
        if action is Action.TAKE:
            event = self._of_taking(model, worker)
            payload = worker.payload
        elif action is Action.RELEASE and payload and (instance := payload.allocation):
            rank = instance.rank
            event = worker.step()
            self.judge(seen.Releasing(instance.name, instance.config, rank, instance.rank))
        elif action in (Action.CALL, Action.FINISH) and payload and payload.requests:
            event = self._of_call_or_finish(model, worker, action)
        else:
            event = worker.step()
        of_batcher = model.config.batching and payload and payload.requests and not payload.bound_to
        if of_batcher and action in (Action.TAKE, Action.WAKE_BATCHER, Action.FINISH) and not worker.held_up:
            asleep = action is not Action.TAKE and model.scheduler.threads[0].asleep
            self.judge(seen.InstanceStep(worker.name, action, worker.next, asleep))
        return event

    def _of_taking(self, model: LoadedModel, worker: Worker) -> Event:
        queues = (model.queues.shared, *(instance.queue for instance in worker.served))
        source = next((queue for queue in queues if queue.payloads), queues[0])
        waiting = [_waiting(payload) for payload in source.payloads]
        arrivals = self.waiting.get(model.name, ())
        event = worker.step()
        started, not_waiting = self.starts[0] if self.starts else ((), ())
        if started or any(payload.requests for payload in waiting[:1]):
            may_grow = bool(source.payloads) and not source.payloads[0].taken
            now = self.context.now
            self.judge(seen.Taking(worker.name, model.config, now, tuple(waiting), started, not_waiting, may_grow))
        if source is queues[0] and source.payloads:
            self.judge(seen.Handover(model.config, started, _requests_in(source.payloads), arrivals))
        return event

    def _of_call_or_finish(self, model: LoadedModel, worker: Worker, action: Action | None) -> Event:
        callees = self.scheduler.system.calls.get(model.name, ())
        if not callees and action is Action.FINISH:
            return worker.step()
        outstanding = any(request.caller is worker for request in self.unanswered())
        called = self.called.pop(worker, ())
        event = worker.step()
        call = None
        if action is Action.CALL and self.arrivals:
            callee, call = self.arrivals[0]
            called += (callee,)
        if action is Action.CALL or worker.held_up:
            self.called[worker] = called
        self.judge(seen.CallOrFinish(worker.name, callees, called, call, outstanding))
        return event

    def _saw_loading(self, model: LoadedModel, wanted: tuple[Instance, ...], first: bool) -> None:
        staying = [worker.served for worker in model.workers if worker not in model.leaving]
        threads = tuple(tuple(instance.config for instance in served) for served in staying)
        ranks = tuple(instance.rank for served in staying for instance in served) if first and model.limiter else None
        instances = model.queues.instances if first else ()
        not_started = tuple(each.name for each in instances if each.queue.payloads or each.waiting or each.staged_for)
        self.judge(seen.Loading(model.name, model.config, wanted, threads, ranks, not_started))

    # What it hears within a step

    def arrived(self, model: str, request: Inference) -> None:
        self._end_enqueuing()
        super().arrived(model, request)
        self.heard.append(request.id)
        self.arrivals.append((model, request))
        if self.watches:
            self.watches.arrived(model, request)
        loaded = self.scheduler.models[model]
        if loaded.config.batching and seen.Enqueuing in self.judges:
            self.enqueuing.append(
                (loaded, request, _standing(loaded, loaded.scheduler.threads[0]), gate_is_open(loaded))
            )

    def _end_enqueuing(self) -> None:
        while self.enqueuing:
            model, request, before, gate_open = self.enqueuing.pop()
            at_batcher, refused = self._at_batcher(model, before), request in self.refused
            if refused or request in at_batcher[-1].queued:  # one that is bound to an instance passes the queue by
                self.judge(seen.Enqueuing(*at_batcher, request, refused, gate_open))

    def started(self, thread: Thread, requests: list[Inference]) -> None:
        waiting = self.waiting.get(thread.model_name, ())
        self.starts.append((tuple(requests), tuple([request for request in requests if request not in waiting])))
        self.judge(starting(thread, requests))
        super().started(thread, requests)
        self.heard.extend(request.id for request in requests)
        if self.watches:
            self.watches.started(thread, requests)

    def finished(self, thread: Thread) -> None:
        self._end_enqueuing()  # of a step that its answer made ready; the wake-up that follows is not that step's
        if self.watches:
            self.watches.finished(thread)

    def answered(self, request: Inference, outcome: Outcome) -> None:
        if outcome is Outcome.QUEUE_FULL:
            self.refused.append(request)
        self.heard.append(request.id)
        if where := self.strike(request):
            model = self.scheduler.models[where if isinstance(where, str) else where.model_name]
            self.judge(seen.Answering(request, outcome, model.config, self.context.now, not isinstance(where, str)))
            if self.watches:
                self.watches.answered(model.name, request, outcome)

    def staged(self, instance: str, model: str) -> None:
        self._saw_staging(self.scheduler.models[model], instance)

    def _saw_staging(self, model: LoadedModel, name: str) -> None:
        instance = next(each for each in model.queues.instances if each.name == name)
        if model.limiter and len(staged := model.limiter.staged) > 1 and staged[0] is instance:
            self.judge(seen.TakingTheTop(_ranked(instance), tuple(map(_ranked, staged[1:]))))
        if (payload := instance.staged_for) is None or payload.bound_to:
            return
        if len(model.queues.instances) > 1:
            busy = holders([model])
            idle = (each for each in model.queues.instances if not (each.staged_for or each in busy))
            self.judge(seen.Staging(_ranked(instance), tuple(_ranked(each) for each in idle if _stays(each))))
        if model.limited.waiting:
            behind = _requests_in(model.limited.waiting)
            self.judge(seen.Handover(model.config, tuple(payload.requests), behind, self.waiting.get(model.name, ())))

    def granted(self, instance: str) -> None:
        limiter = self.scheduler.limiter
        if not (self.goes_by_rank and limiter and limiter.staged):
            return
        models = self.scheduler.models
        granted = next(each for each in models[instance.rpartition("/")[0]].queues.instances if each.name == instance)
        if better := [each for each in limiter.staged if each.rank < granted.rank]:
            held = held_by(_ranked(each).needs for each in holders(models.values()) if each is not granted)
            free = {pool: total - held[pool] for pool, total in self.totals().items()}
            self.judge(seen.Granting(_ranked(granted), tuple(map(_ranked, better)), free))


def starting(thread: Thread, requests: list[Inference]) -> seen.Starting:
    assert isinstance(thread, Worker)
    assert thread.payload
    return seen.Starting(thread.name, thread.model.config, tuple(requests), thread.payload.null_requests)


def _standing(model: LoadedModel, batcher: SchedulerThread) -> seen.BatcherStanding:
    queued, payload = tuple(batcher.queued()), batcher.open_payload
    rejected = tuple(model.scheduler.held_requests())[len(queued) :]
    return seen.BatcherStanding(
        queued,
        rejected,
        None if payload is None else tuple(payload.requests),
        batcher.next,
        batcher.waiting is Waiting.AT_GATE,
        batcher.sleep_ends,
    )


def _waiting(payload: Payload) -> seen.WaitingPayload:
    return seen.WaitingPayload(tuple(payload.requests), payload.cut_short, payload.knows_shape)


def _requests_in(payloads: Iterable[Payload]) -> seen.Requests:
    return tuple([request for payload in payloads for request in payload.requests])


def _ranked(instance: ModelInstance) -> seen.RankedInstance:
    return seen.RankedInstance(instance.name, instance.rank, tuple(instance.config.needs.items()))


def _stays(instance: ModelInstance) -> bool:
    return instance.thread not in instance.thread.model.leaving
