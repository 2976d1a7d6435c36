"""What makes two states of the implementation the same state.

It forgets the requests' names and absolute times, and keeps all that a later step can depend on. A field that is added
to `impl/` belongs here too: a test checks that states with one fingerprint have the same successors.
"""

from collections.abc import Hashable, Iterable

from stallproof.checks.engines.explorer.benches import Bench, Reduction
from stallproof.checks.harness.stepped import TICK_US, Driver
from stallproof.impl.context import US, Inference
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.model import Model
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.impl.schedulers.dynamic.batcher import Batcher
from stallproof.impl.schedulers.interface import Waiting
from stallproof.impl.worker import Worker
from stallproof.spec.inputs.scenario import Action


def _batcher_of(model: Model) -> Batcher | None:
    return next((thread for thread in model.scheduler.threads if isinstance(thread, Batcher)), None)


class Fingerprinter:
    def __init__(self, driver: Driver, bench: Bench) -> None:
        self.driver = driver
        self.context = driver.context
        self.bench = bench
        self.symmetric = Reduction.SYMMETRY in bench.reductions
        self.sizes_matter = Reduction.NO_SIZES not in bench.reductions
        self.sleep_matters = Reduction.FREE_WAKE_UPS not in bench.reductions

    def __call__(self) -> Hashable | None:
        """None for a state past the bench's bound."""
        scheduler = self.driver.scheduler
        limiter = self._limiter(scheduler.limiter) if scheduler.limiter else ()
        if limiter is None:
            return None
        sent = self.driver.sent if self.bench.requests else 0
        # A request that is unanswered and held nowhere shows only here.
        unanswered = bool(self.context.unanswered)
        return sent, unanswered, limiter, *map(self._model, scheduler.models.values())

    def _model(self, model: Model) -> Hashable:
        workers = [self._worker(model, worker) for worker in model.workers]
        # A count that no gate reads can drift for ever, and changes nothing by it.
        batcher = _batcher_of(model)
        read = batcher and not batcher.prefetching
        return (
            model.queues.shared.consumer_count if read else 0,
            self._payloads(model, model.queues.shared.payloads),
            self._payloads(model, model.limited.waiting),
            tuple(each.name for each in model.limited.available) if model.limiter else (),
            batcher and self._batcher(model, batcher),
            tuple(sorted(workers, key=repr) if self.symmetric else workers),
        )

    def _worker(self, model: Model, worker: Worker) -> Hashable:
        own = tuple(self._instance(model, each) for each in worker.served if not self.symmetric)
        if (payload := worker.payload) is None:
            return worker.next, own
        return (
            worker.next,
            own,
            payload.batcher is not None,
            tuple(request.caller.name for request in payload.requests if request.caller),
            payload.allocation and payload.allocation.name,
            worker.calls_made,
            worker.blocked_in_call,
        )

    def _instance(self, model: Model, instance: ModelInstance) -> Hashable:
        return (
            self._payloads(model, instance.queue.payloads),
            self._payloads(model, instance.waiting),
            instance.staged_for and self._payload(model, instance.staged_for),
        )

    def _payloads(self, model: Model, payloads: Iterable[Payload]) -> Hashable:
        return tuple([self._payload(model, payload) for payload in payloads])

    def _payload(self, model: Model, payload: Payload) -> Hashable:
        batcher = _batcher_of(model)
        growing = batcher is not None and payload is batcher.payload and not (batcher.closed or payload.taken)
        return (
            bool(model.queues.delay and payload.requests) and payload.oldest_arrival < self.context.now,
            payload.size if self.sizes_matter or growing else 0,
            growing,
            payload.cut_short,
            payload.bound_to and payload.bound_to.name,
            payload.requests[0].shape if payload.requests else 0,
            tuple(request.caller.name for request in payload.requests if request.caller),
        )

    def _batcher(self, model: Model, batcher: Batcher) -> Hashable:
        levels = tuple(
            (number, tuple(self._request(batcher, each) for each, _ in queued))
            for number, level in batcher.queue.levels.items()
            if level
            for queued in (level.fresh, level.delayed)
        )
        # The queued size keeps requests that were refused or swept. Past every target, more makes no difference.
        excess = batcher.queued_size - sum(request.batch for request, _ in batcher.queue)
        timed = self.sleep_matters and (batcher.asleep or batcher.waiting is Waiting.AT_GATE)
        return (
            batcher.next,
            batcher.waiting if self.sleep_matters else batcher.waiting is Waiting.AT_GATE,
            timed and batcher.sleep_ends <= self.context.now,
            batcher.wake_kept,
            (batcher.closed, batcher.payload.taken, batcher.payload.submitted),
            batcher.next is Action.PUSH and self._payload(model, batcher.payload),
            (batcher.target, min(excess, batcher.rules.largest_preferred)),
            len(batcher.standing_scan.requests) if batcher.standing_scan else 0,
            tuple(each.caller and each.caller.name for each in batcher.queue.rejected),
            levels,
        )

    def _request(self, batcher: Batcher, request: Inference) -> Hashable:
        policy = batcher.queue.batching.policy_of(batcher.queue.batching.level_of(request.priority))
        oldest_that_matters = 2 if policy.timeout_us else 1 if batcher.rules.delay else 0
        ticks = min((self.context.now - request.arrived) // (TICK_US * US), oldest_that_matters)
        return request.batch, request.shape, request.timeout_us, ticks, request.caller and request.caller.name

    def _limiter(self, limiter: RateLimiter) -> Hashable | None:
        instances = [each for model in self.driver.scheduler.models.values() for each in model.queues.instances]
        ranks = [instance.rank for instance in instances]
        if (spread := self.bench.rank_spread) is not None:
            # Only differences matter. One staged instance may lag by any amount: it is the top, however far behind.
            best, second = sorted(instances)[:2]
            base = second.rank if best.staged_for else best.rank
            ranks = [max(rank - base, -spread - 1) for rank in ranks]
            if max(ranks) > spread:
                return None
        staged = tuple(instance.name for instance in limiter.staged)
        return tuple(ranks), staged, tuple(limiter.pools.used.values()), limiter.attempts_owed
