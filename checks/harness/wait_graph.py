"""Who waits for whom, in a scheduler that can make no more progress."""

from collections.abc import Iterator

from stallproof.impl.context import Inference
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.model import LoadedModel
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.worker import Worker
from stallproof.spec.results.run import Wait, WaitCause

MOST_HOLDERS = 8  # of one waiter: thousands of alike edges would tell no more


def wait_for_graph(scheduler: Scheduler) -> tuple[Wait, ...]:
    waits: list[Wait] = []
    for model in scheduler.models.values():
        for worker in model.workers:
            if worker.blocked_in_call:
                waits += _call_waits(scheduler, worker)
        for batcher in model.scheduler.threads if model.config.batching else ():
            if any(batcher.queued()) and not model.limiter:
                reason = f"waits for the count, stuck at {model.queues.shared.consumer_count}, to show an idle instance"
                waits += (Wait(batcher.name, each.name, reason, cause=WaitCause.COUNT) for each in model.queues.parked)
    if scheduler.limiter:
        for instance in scheduler.limiter.best_first():
            waits += _staged_waits(scheduler.limiter, instance)
    return tuple(waits)


def _call_waits(scheduler: Scheduler, worker: Worker) -> Iterator[Wait]:
    assert worker.awaited
    callee = worker.model.callees[worker.calls_made - 1]
    for model, request in _unanswered_parts(scheduler, callee, worker.awaited):
        step = "" if model is callee else f", a step of {callee.name}"
        if model.config.ensemble:
            reason = f"waits for an answer that {model.name} will never send"
            yield Wait(worker.name, model.name, reason, cause=WaitCause.DROPPED)
        elif holder := _holder_of(model, request):
            yield Wait(worker.name, holder, f"waits for its call to {model.name}{step}")
        else:
            cause, wanted = (WaitCause.SLOT, "slot") if model.config.sequences else (WaitCause.CALL, "instance")
            for instance in model.queues.instances[:MOST_HOLDERS]:
                yield Wait(worker.name, instance.name, f"waits for a free {wanted} of {model.name}{step}", cause=cause)


def _unanswered_parts(
    scheduler: Scheduler, model: LoadedModel, request: Inference
) -> Iterator[tuple[LoadedModel, Inference]]:
    """The request itself, or, where it is an ensemble's and has any, its steps that are under way."""
    ensemble, found = model.config.ensemble, False
    for each in scheduler.context.unanswered if ensemble else ():
        if ensemble and each.step_of and each.step_of.request is request:
            found = True
            yield from _unanswered_parts(scheduler, scheduler.models[ensemble.steps[each.step_of.step].model], each)
    if not found:
        yield model, request


def _holder_of(model: LoadedModel, request: Inference) -> str | None:
    """The instance that runs the request, or the only one that can."""
    payloads = [(each.name, each.payload) for each in model.workers]
    for instance in model.queues.instances:
        payloads += [
            (instance.name, each) for each in (instance.staged_for, *instance.waiting, *instance.queue.payloads)
        ]
    holder = next((name for name, payload in payloads if payload and request in payload.requests), None)
    return holder or model.scheduler.instance_for(request)


def _staged_waits(limiter: RateLimiter, instance: ModelInstance) -> list[Wait]:
    short = [need for need in instance.needs if not limiter.pools.fits((need,))]
    if short:
        pool = short[0][0]
        holders = [each for each in limiter.allocated if dict(each.needs).get(pool)]
        cause, reason = WaitCause.RESOURCE, f"waits for {pool[0]}"
    elif instance is not limiter.staged[0]:
        holders = [limiter.staged[0]]
        cause, reason = WaitCause.BEHIND_TOP, "would fit, but the limiter looks only at the first in its line"
    else:
        holders = list(limiter.allocated)
        cause, reason = WaitCause.NO_ATTEMPT, "would fit, but the limiter looks again only when an execution ends"
    resource = short[0][0][0] if short else None
    return [Wait(instance.name, holder.name, reason, resource, cause) for holder in holders[:MOST_HOLDERS]]
