"""Takes snapshots of a scheduler. What a counter should be is worked out from the queues, never from a counter."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain

from stallproof.checks.harness.history import History
from stallproof.impl.context import US, Inference
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.model import LoadedModel
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.schedulers.interface import SchedulerThread, Waiting
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.properties import Property, broken_at_rest
from stallproof.spec.snapshot import BatcherView, ExecutionView, LedgerView, LimiterView, QueueView, Snapshot
from stallproof.spec.triton.config import Pool
from stallproof.spec.triton.releases import ReleaseTrait


class LiveSnapshot(Snapshot):
    """It holds only until the scheduler's next step. `models` narrows the look to those that a step touched.

    A run that is too long to keep a history of is judged by the scheduler's own books of requests and resources.
    """

    def __init__(
        self, scheduler: Scheduler, models: Collection[LoadedModel] | None = None, history: History | None = None
    ) -> None:
        self.scheduler = scheduler
        self.models = models or scheduler.models.values()
        self.history = history

    @cached_property
    def queues(self) -> tuple[QueueView, ...]:  # type: ignore[override]
        return tuple(chain.from_iterable(map(_queues, self.models)))

    @cached_property
    def batchers(self) -> tuple[BatcherView, ...]:  # type: ignore[override]
        return tuple(_batcher(model, thread) for model in self.models for thread in model.scheduler.threads)

    @cached_property
    def executions(self) -> tuple[ExecutionView, ...]:  # type: ignore[override]
        return tuple(_executions(self.models))

    @cached_property
    def limiter(self) -> LimiterView:  # type: ignore[override]
        limiter, history = self.scheduler.limiter, self.history
        if limiter is None:
            return LimiterView({}, {}, (), (), True)
        if history is None:
            return _limiter_by_its_books(limiter)
        models = self.scheduler.models.values()
        staged = [each for model in models for each in model.queues.instances if each.staged_for]
        return LimiterView(
            history.totals(),
            history.capacity(),
            tuple([tuple(each.config.needs.items()) for each in holders(models)]),
            tuple([(each.name, tuple(each.config.needs.items())) for each in staged]),
            at_rest=not any(worker.next is Action.ALLOCATE for model in models for worker in model.workers),
        )

    @cached_property
    def counted_in_use(self) -> Mapping[Pool, int]:  # type: ignore[override]
        return self.scheduler.limiter.pools.used if self.scheduler.limiter else {}

    @cached_property
    def ledger(self) -> LedgerView:  # type: ignore[override]
        groups = self._unanswered, _held(self.scheduler), self.scheduler.context.answered_again
        return LedgerView(*(tuple([request.id for request in group]) for group in groups))

    @cached_property
    def awaited(self) -> tuple[str, ...]:  # type: ignore[override]
        unanswered = self._unanswered
        return tuple(each.id for each in [each for each in unanswered if each.from_client] or unanswered)

    @cached_property
    def overlooked(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(each.name for model in self.models if model.limiter for each in _overlooked(model))

    @cached_property
    def leaving(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(worker.name for model in self.models for worker in model.leaving)

    @cached_property
    def crashed(self) -> bool:  # type: ignore[override]
        return self.scheduler.context.crashed

    @property
    def _unanswered(self) -> Collection[Inference]:
        return list(self.history.unanswered()) if self.history else self.scheduler.context.unanswered


def violations_at_rest(scheduler: Scheduler, properties: Iterable[Property]) -> Iterator[tuple[Property, str]]:
    """The waits that never end, in a scheduler that its driver has found to have come to rest for good."""
    return broken_at_rest(LiveSnapshot(scheduler), properties)


def holders(models: Iterable[LoadedModel]) -> list[ModelInstance]:
    """With the limiter on, the instances with a payload in their queue, or one taken and not yet released."""
    found: dict[ModelInstance, None] = {}
    for model in models:
        for worker in model.workers:
            if worker.next not in (Action.TAKE, Action.PARK, Action.ALLOCATE) and (payload := worker.payload):
                found[payload.allocation or payload.bound_to or worker.served[0]] = None
        found |= {instance: None for instance in model.queues.instances if instance.queue.payloads}
    return list(found)


def gate_is_open(model: LoadedModel) -> bool:
    """As the config of a model with `dynamic_batching` has it, whatever its batcher thinks."""
    batching, shared = model.config.batching, model.queues.shared
    if batching and batching.prefetch_blockers and ReleaseTrait.CONSUMER_GATE.is_in(model.context.release):
        return shared.consumer_count > 0
    return len(shared.payloads) < 2 * len(model.queues.instances)


def _overlooked(model: LoadedModel) -> Iterator[ModelInstance]:
    wanted = [each for each in model.queues.instances if model.limited.waiting or each.waiting]
    busy = set(holders([model])) if wanted else ()
    return (each for each in wanted if not (each.staged_for or each in busy or each.thread in model.leaving))


def shared_claims(model: LoadedModel) -> int:
    """Payloads that are submitted and not yet taken. Each has claimed from the shared count, bound or not."""
    claims = len(model.queues.shared.payloads) + len(model.limited.waiting)
    for thread in model.scheduler.threads:
        claims += thread.unpushed is not None
    for instance in model.queues.instances:
        claims += len(instance.queue.payloads) + len(instance.waiting) + (instance.staged_for is not None)
    return claims


def idle_threads(model: LoadedModel) -> int:
    return len(model.queues.parked) - shared_claims(model)


def waiting_payloads(model: LoadedModel) -> Iterator[Payload]:
    yield from (thread.unpushed for thread in model.scheduler.threads if thread.unpushed)
    yield from model.queues.shared.payloads
    yield from model.limited.waiting
    for instance in model.queues.instances:
        yield from instance.queue.payloads
        yield from instance.waiting
        if instance.staged_for:
            yield instance.staged_for


def _queues(model: LoadedModel) -> Iterator[QueueView]:
    queues = model.queues
    yield QueueView(model.name, queues.shared.consumer_count, len(queues.parked), shared_claims(model))
    unpushed = {payload.bound_to for thread in model.scheduler.threads if (payload := thread.unpushed)}
    for instance in queues.instances:
        claims = len(instance.queue.payloads)
        if model.limiter:  # it sends unbound payloads to an instance's queue too
            passing = (*instance.queue.payloads, instance.staged_for)
            claims = len(instance.waiting) + sum(1 for payload in passing if payload and payload.bound_to)
        claims += instance in unpushed
        yield QueueView(instance.name, instance.queue.consumer_count, instance.thread in queues.parked, claims)


def _batcher(model: LoadedModel, batcher: SchedulerThread) -> BatcherView:
    if not batcher.asleep:
        return BatcherView(batcher.name, False, False, False, False, False)
    return BatcherView(
        batcher.name,
        asleep=True,
        work_due=_work_due(model, batcher),
        idle_instance=(gate_is_open(model) if model.config.batching else batcher.gate_is_open())
        and idle_threads(model) > 0,
        timer_coming=batcher.waiting is Waiting.TO_FILL or batcher.offer() is not None,
        wake_up_coming=any(worker.offer() in (Action.TAKE, Action.WAKE_BATCHER) for worker in model.workers),
    )


def _work_due(model: LoadedModel, batcher: SchedulerThread) -> bool:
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


def _executions(models: Iterable[LoadedModel]) -> Iterator[ExecutionView]:
    for model in models:
        for worker in model.workers:
            if worker.payload and worker.executing:
                yield ExecutionView(worker.name, model.name, tuple([each.id for each in worker.payload.requests]))


def _limiter_by_its_books(limiter: RateLimiter) -> LimiterView:
    return LimiterView(
        limiter.pools.totals,
        limiter.pools.capacity,
        tuple(instance.needs for instance in limiter.allocated),
        tuple((instance.name, instance.needs) for instance in limiter.best_first()),
        at_rest=not limiter.attempts_owed,
    )


def _held(scheduler: Scheduler) -> list[Inference]:
    held = []
    for model in scheduler.models.values():
        for payload in waiting_payloads(model):
            held += payload.requests
        for worker in model.workers:
            if worker.payload and worker.executing:
                held += worker.payload.requests[worker.answers_sent :]
        held += model.scheduler.held_requests()
    return held
