"""Who waits for whom, in a scheduler that can make no more progress."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice

from stallproof.impl.context import Inference
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.model import LoadedModel
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.worker import Worker
from stallproof.spec.results.run import Wait, WaitCause

MOST_HOLDERS = 8  # of one waiter: thousands of alike edges would tell no more

# For each request to an ensemble, its steps that are under way, with their numbers.
Steps = dict[Inference, list[tuple[int, Inference]]]


def wait_for_graph(scheduler: Scheduler) -> tuple[Wait, ...]:
    waits: list[Wait] = []
    holders = _holders(scheduler)
    steps_of: Steps = defaultdict(list)
    for request in scheduler.context.unanswered:
        if request.step_of:
            steps_of[request.step_of.request].append((request.step_of.step, request))
    for model in scheduler.models.values():
        for worker in model.workers:
            if worker.blocked_in_call:
                waits += _call_waits(scheduler, worker, holders, steps_of)
        for batcher in model.scheduler.threads if model.config.batching else ():
            if any(batcher.queued()) and not model.limiter:
                reason = f"waits for the count, stuck at {model.queues.shared.consumer_count}, to show an idle instance"
                waits += (Wait(batcher.name, each.name, reason, cause=WaitCause.COUNT) for each in model.queues.parked)
    if scheduler.limiter:
        for instance in scheduler.limiter.best_first():
            waits += _staged_waits(scheduler.limiter, instance)
    return tuple(waits)


def _call_waits(
    scheduler: Scheduler, worker: Worker, holders: Mapping[Inference, str], steps_of: Steps
) -> Iterator[Wait]:
    assert worker.awaited
    callee = worker.model.callees[worker.calls_made - 1]
    for model, request in _unanswered_parts(scheduler, callee, worker.awaited, steps_of):
        step = "" if model is callee else f", a step of {callee.name}"
        if model.config.ensemble:
            reason = f"waits for an answer that {model.name} will never send"
            yield Wait(worker.name, model.name, reason, cause=WaitCause.DROPPED)
        elif holder := holders.get(request) or model.scheduler.instance_for(request):
            yield Wait(worker.name, holder, f"waits for its call to {model.name}{step}")
        else:
            cause, wanted = (WaitCause.SLOT, "slot") if model.config.sequences else (WaitCause.CALL, "instance")
            for instance in model.queues.instances[:MOST_HOLDERS]:
                yield Wait(worker.name, instance.name, f"waits for a free {wanted} of {model.name}{step}", cause=cause)


def _unanswered_parts(
    scheduler: Scheduler, model: LoadedModel, request: Inference, steps_of: Steps
) -> Iterator[tuple[LoadedModel, Inference]]:
    """The request itself, or, where it is an ensemble's and has any, its steps that are under way."""
    if (ensemble := model.config.ensemble) and request in steps_of:
        for number, step in steps_of[request]:
            yield from _unanswered_parts(scheduler, scheduler.models[ensemble.steps[number].model], step, steps_of)
    else:
        yield model, request


def _holders(scheduler: Scheduler) -> dict[Inference, str]:
    """For each request in a payload, the instance that runs it, or the only one that can."""
    payloads: list[tuple[str, Payload | None]] = []
    for model in scheduler.models.values():
        payloads += [(worker.name, worker.payload) for worker in model.workers]
        for each in model.queues.instances:
            payloads += [(each.name, payload) for payload in (each.staged_for, *each.waiting, *each.queue.payloads)]
    return {request: name for name, payload in reversed(payloads) if payload for request in payload.requests}


def _staged_waits(limiter: RateLimiter, instance: ModelInstance) -> list[Wait]:
    short = [need for need in instance.needs if not limiter.pools.fits((need,))]
    if short:
        pool = short[0][0]
        holders = list(islice((each for each in limiter.allocated if dict(each.needs).get(pool)), MOST_HOLDERS))
        cause, reason = WaitCause.RESOURCE, f"waits for {pool[0]}"
    elif instance is not limiter.staged[0]:
        holders = [limiter.staged[0]]
        cause, reason = WaitCause.BEHIND_TOP, "would fit, but the limiter looks only at the first in its line"
    else:
        holders = list(islice(limiter.allocated, MOST_HOLDERS))
        cause, reason = WaitCause.NO_ATTEMPT, "would fit, but the limiter looks again only when an execution ends"
    resource = short[0][0][0] if short else None
    return [Wait(instance.name, holder.name, reason, resource, cause) for holder in holders]
