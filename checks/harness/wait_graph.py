"""Who waits for whom, in a scheduler that can make no more progress."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice

from stallproof.impl.allocators import top_only
from stallproof.impl.context import Inference
from stallproof.impl.fair_allocator import fair
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.model import LoadedModel
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.worker import Worker
from stallproof.spec.results.run import Wait, WaitCause
from stallproof.spec.triton.config import Pool

MOST_HOLDERS = 8  # of one waiter: thousands of alike edges would tell no more

# For each request to an ensemble, its steps that are under way, with their numbers.
Steps = dict[Inference, list[tuple[int, Inference]]]


def wait_for_graph(scheduler: Scheduler, own_allocator: bool = False) -> tuple[Wait, ...]:
    """`own_allocator` says that a user's allocator made the grants."""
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
            waits += _staged_waits(scheduler.limiter, instance, own_allocator)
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


def _staged_waits(limiter: RateLimiter, instance: ModelInstance, own_allocator: bool) -> list[Wait]:
    def holding(pool: Pool | None) -> list[ModelInstance]:
        return list(
            islice((each for each in limiter.allocated if not pool or dict(each.needs).get(pool)), MOST_HOLDERS)
        )

    needs = dict(instance.needs)
    pool = next((pool for pool, count in instance.needs if count > limiter.free(pool)), None)
    no_headroom = (each for each in instance.headroom if needs.get(each[0], 0) + each[1] > limiter.free(each[0]))
    if pool:
        holders, cause, reason = holding(pool), WaitCause.RESOURCE, f"waits for {pool[0]}"
    elif limiter.allocator is top_only and not own_allocator:
        if instance is not limiter.staged[0]:
            holders = [limiter.staged[0]]
            cause, reason = WaitCause.BEHIND_TOP, "would fit, but the limiter looks only at the first in its line"
        else:
            holders = holding(None)
            cause, reason = WaitCause.NO_ATTEMPT, "would fit, but the limiter looks again only when an execution ends"
    elif limiter.allocator is fair and (short := next(no_headroom, None)):
        pool, count = short
        holders, cause = holding(pool), WaitCause.RESOURCE
        reason = f"would fit, but waits for {count} more of {pool[0]} to be free for its calls"
    else:
        holders = [each for each in limiter.best_first() if each is not instance][:MOST_HOLDERS] or holding(None)
        cause, reason = WaitCause.PASSED_OVER, "would fit, but the allocator passed it over at its last attempt"
    return [Wait(instance.name, each.name, reason, pool and pool[0], cause) for each in holders or [instance]]
