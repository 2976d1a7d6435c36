"""Takes snapshots of a scheduler. What a counter should be is worked out from the queues, never from a counter."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from stallproof.impl.context import US
from stallproof.impl.model import Model
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.schedulers.interface import SchedulerThread, Waiting
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.properties import Property, broken_invariants
from stallproof.spec.snapshot import BatcherView, ExecutionView, LedgerView, LimiterView, QueueView, Snapshot

_EMPTY = Snapshot()


def violations(
    scheduler: Scheduler, properties: Collection[Property], models: Collection[Model] | None = None
) -> Iterator[tuple[Property, str]]:
    """The invariants that are broken now. `models` narrows the look to those that a step touched."""
    parts = {each.reads for each in properties}
    models = scheduler.models.values() if models is None else models
    snapshot = Snapshot(
        tuple(chain.from_iterable(map(_queues, models))) if "queues" in parts else (),
        batcher_views(models) if "batchers" in parts else (),
        tuple(_executions(models)) if "executions" in parts else (),
        _limiter(scheduler.limiter) if scheduler.limiter and "limiter" in parts else _EMPTY.limiter,
        _ledger(scheduler) if "ledger" in parts else _EMPTY.ledger,
    )
    return broken_invariants(snapshot, properties)


def shared_claims(model: Model) -> int:
    """Payloads that are submitted and not yet taken. Each has claimed from the shared count, bound or not."""
    claims = len(model.queues.shared.payloads) + len(model.limited.waiting)
    for thread in model.scheduler.threads:
        claims += thread.unpushed is not None
    for instance in model.queues.instances:
        claims += len(instance.queue.payloads) + len(instance.waiting) + (instance.staged_for is not None)
    return claims


def idle_threads(model: Model) -> int:
    return len(model.queues.parked) - shared_claims(model)


def waiting_payloads(model: Model) -> Iterator[Payload]:
    yield from (thread.unpushed for thread in model.scheduler.threads if thread.unpushed)
    yield from model.queues.shared.payloads
    yield from model.limited.waiting
    for instance in model.queues.instances:
        yield from instance.queue.payloads
        yield from instance.waiting
        if instance.staged_for:
            yield instance.staged_for


def _queues(model: Model) -> Iterator[QueueView]:
    queues = model.queues
    yield QueueView(model.name, queues.shared.consumer_count, len(queues.parked), shared_claims(model))
    for instance in queues.instances:
        claims = len(instance.queue.payloads)
        if model.limiter:  # it sends unbound payloads to an instance's queue too
            passing = (*instance.queue.payloads, instance.staged_for)
            claims = len(instance.waiting) + sum(1 for payload in passing if payload and payload.bound_to)
        yield QueueView(instance.name, instance.queue.consumer_count, instance.thread in queues.parked, claims)


def batcher_views(models: Iterable[Model]) -> tuple[BatcherView, ...]:
    return tuple(_batcher(model, thread) for model in models for thread in model.scheduler.threads)


def _batcher(model: Model, batcher: SchedulerThread) -> BatcherView:
    if not batcher.asleep:
        return BatcherView(batcher.name, False, False, False, False, False)
    return BatcherView(
        batcher.name,
        asleep=True,
        work_due=_work_due(model, batcher),
        idle_instance=batcher.gate_is_open() and idle_threads(model) > 0,
        timer_coming=batcher.waiting is Waiting.TO_FILL or batcher.offer() is not None,
        wake_up_coming=any(worker.offer() in (Action.TAKE, Action.WAKE_BATCHER) for worker in model.workers),
    )


def _work_due(model: Model, batcher: SchedulerThread) -> bool:
    """Whether a request has outwaited the delay or a batch is there, and the batcher has asked to hear of it."""
    if batcher.waiting is not Waiting.AT_GATE and not batcher.arrivals_matter:
        return False
    size, preferred = 0, model.config.preferred_sizes
    delay = model.config.delay_us * US
    for request in batcher.queued():
        size += request.batch
        overdue = batcher.context.now - request.arrived >= delay
        if overdue or size in preferred or size > max(preferred, default=0):
            return True
    return False


def _executions(models: Iterable[Model]) -> Iterator[ExecutionView]:
    for model in models:
        for worker in model.workers:
            if worker.payload:
                size = sum(request.batch for request in worker.payload.requests)
                yield ExecutionView(worker.name, size, model.config.max_batch_size)


def _limiter(limiter: RateLimiter) -> LimiterView:
    return LimiterView(
        limiter.pools.totals,
        limiter.pools.capacity,
        tuple(instance.needs for instance in limiter.allocated),
        tuple((instance.name, instance.needs) for instance in limiter.best_first()),
        at_rest=not limiter.attempts_owed,
    )


def _ledger(scheduler: Scheduler) -> LedgerView:
    held = []
    for model in scheduler.models.values():
        running = (worker.payload for worker in model.workers if worker.payload and worker.executing)
        for payload in chain(waiting_payloads(model), running):
            held += payload.requests
        held += model.scheduler.held_requests()
    context = scheduler.context
    return LedgerView(*(tuple(r.id for r in group) for group in (context.unanswered, held, context.answered_again)))
