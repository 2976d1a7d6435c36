"""Who waits for whom, in a scheduler that can make no more progress."""

from collections.abc import Iterator

from stallproof.impl.instance_queue import ModelInstance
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
                waits += _call_waits(worker)
        for batcher in model.scheduler.threads:
            if any(batcher.queued()) and not model.limiter:
                reason = f"waits for the count, stuck at {model.queues.shared.consumer_count}, to show an idle instance"
                waits += (Wait(batcher.name, each.name, reason, cause=WaitCause.COUNT) for each in model.queues.parked)
    if scheduler.limiter:
        for instance in scheduler.limiter.best_first():
            waits += _staged_waits(scheduler.limiter, instance)
    return tuple(waits)


def _call_waits(worker: Worker) -> Iterator[Wait]:
    callee = worker.model.callees[worker.calls_made - 1]
    payloads = [(each.name, each.payload) for each in callee.workers]
    payloads += [(each.name, each.staged_for) for each in callee.queues.instances]
    for holder, payload in payloads:
        if payload and worker.awaited in payload.requests:
            yield Wait(worker.name, holder, f"waits for its call to {callee.name}")
            return
    for instance in callee.queues.instances[:MOST_HOLDERS]:
        yield Wait(worker.name, instance.name, f"waits for a free instance of {callee.name}")


def _staged_waits(limiter: RateLimiter, instance: ModelInstance) -> list[Wait]:
    short = [need for need in instance.needs if not limiter.pools.fits((need,))]
    if short:
        pool = short[0][0]
        holders = [each for each in limiter.allocated if dict(each.needs).get(pool)]
        cause, reason = WaitCause.RESOURCE, f"waits for {pool[0]}"
    elif instance is not limiter.staged[0]:
        holders = [limiter.staged[0]]
        cause, reason = WaitCause.BEHIND_TOP, "would fit, but is staged behind the top of the heap"
    else:
        holders = list(limiter.allocated)
        cause, reason = WaitCause.NO_ATTEMPT, "would fit, but only a release would prompt an attempt"
    resource = short[0][0][0] if short else None
    return [Wait(instance.name, holder.name, reason, resource, cause) for holder in holders[:MOST_HOLDERS]]
