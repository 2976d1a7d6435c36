"""The rate limiter, which lets an instance run only when the resources that it needs are free.

An instance is *available* while it has no work. A waiting payload *stages* its model's best available instance, which
then waits in one heap that all models share. An *attempt* hands that heap to the allocator, which may *grant* staged
instances their resources; they are then *allocated* until their execution ends and they are *released*. One attempt
follows each staging, and one each release. The best instance has the lowest *rank*: its executions so far, times its
priority.

`heapq` breaks ties exactly as the C++ library's heap does, which is not first come, first served.
"""

from collections import deque
from heapq import heapify, heappop, heappush
from typing import Annotated, Any

from stallproof.impl import locks
from stallproof.impl.context import Context
from stallproof.impl.instance_queue import ModelInstance, PayloadQueues
from stallproof.impl.payload import Payload
from stallproof.impl.resources import ResourcePools
from stallproof.spec.events import Effect, NothingToStage, Staged
from stallproof.spec.properties import Situation
from stallproof.spec.state_marks import Unordered
from stallproof.spec.triton.allocator import Allocator, StagedInstance, traits_of
from stallproof.spec.triton.config import Pool


class RateLimiter:
    """What all models share: one heap of staged instances, and the resources."""

    allocated: Annotated[dict[ModelInstance, None], Unordered("it is only looked up")]

    def __init__(self, context: Context, allocator: Allocator) -> None:
        self.context = context
        self.allocator = allocator
        self.models_lock = context.lock(locks.MODELS)
        self.staged_lock = context.lock(locks.STAGED)
        self.pools = ResourcePools(context)
        self.models: dict[str, LimitedModel] = {}
        self.staged: list[ModelInstance] = []
        self.allocated = {}
        self.attempts_owed = 0
        self.memory: dict[Any, Any] = {}  # the allocator's own

    def stage(self, instance: ModelInstance, payload: Payload) -> Staged:
        assert instance.staged_for is None, "an instance is staged for one payload at a time"
        instance.staged_for = payload
        with self.staged_lock:
            heappush(self.staged, instance)
        self.context.observer.staged(instance.name, instance.thread.model_name)
        self.attempt()
        return Staged(instance.name, granted=instance.staged_for is None)

    def attempt(self) -> None:
        with self.staged_lock:
            if self.staged:
                self.allocator(self.best_first(), self)
            if self.staged:
                self.context.observer.met(Situation.CONTENTION)

    def attempt_for_queued_call(self) -> None:
        """Triton makes no such attempt. An allocator can ask for it."""
        if traits_of(self.allocator).attempt_on_queued_call:
            self.attempt()

    def best_first(self) -> list[ModelInstance]:
        return sorted(self.staged)

    def fits(self, instance: StagedInstance) -> bool:
        return self.pools.fits(instance.needs)

    def is_safe(self, instance: StagedInstance) -> bool:
        needs = dict(instance.needs)
        for pool, count in instance.headroom:
            if needs.get(pool, 0) + count > self.free(pool):
                return False
        return self.fits(instance)

    def free(self, pool: Pool) -> int:
        return self.pools.free(pool)

    def grant(self, instance: StagedInstance) -> None:
        if not isinstance(instance, ModelInstance) or (payload := instance.staged_for) is None:
            raise ValueError(f"{getattr(instance, 'name', instance)} was granted, but is not staged")
        self.pools.take(instance.needs)
        self.unstage(instance)
        self.allocated[instance] = None
        payload.allocation, instance.staged_for = instance, None
        self.context.observer.granted(instance.name)
        self.models[instance.thread.model_name].queues.push(payload, instance)

    def unstage(self, instance: ModelInstance) -> None:
        if instance is self.staged[0]:
            heappop(self.staged)
        else:
            self.context.observer.met(Situation.SKIP)
            self.staged.remove(instance)
            heapify(self.staged)

    def release(self, instance: ModelInstance, leaving: bool) -> Effect | None:
        """The first half of a release. Its own attempt follows once the models' lock is free."""
        model = self.models[instance.thread.model_name]
        instance.rank += max(1, instance.config.priority)
        self.attempts_owed += 1
        with self.models_lock:
            del self.allocated[instance]
            self.pools.give_back(instance.needs)
            if leaving:
                return None
            model.make_available(instance)
            return model.stage_available(instance) if model.waiting or instance.waiting else None

    def attempt_after_release(self) -> None:
        self.attempts_owed -= 1
        self.attempt()


class LimitedModel:
    """The way from a model's scheduler to its instance queues: through the limiter, or with it off, straight."""

    def __init__(self, context: Context, queues: PayloadQueues, limiter: RateLimiter | None) -> None:
        self.queues = queues
        self.limiter = limiter
        self.waiting_lock = context.lock(locks.WAITING)
        self.available_lock = context.lock(locks.AVAILABLE)
        self.waiting: deque[Payload] = deque()
        self.available: list[ModelInstance] = []
        self.instances_alike = True

    def claim(self, payload: Payload) -> None:
        payload.submitted = True
        self.queues.claim(payload)

    def push(self, payload: Payload) -> Effect | None:
        if self.limiter is None:
            self.queues.push(payload, payload.bound_to)
            return None
        with self.limiter.models_lock:
            with self.waiting_lock:
                (payload.bound_to or self).waiting.append(payload)
            return self.stage_available(payload.bound_to) or NothingToStage()

    def submit(self, payload: Payload) -> Effect | None:
        """Both halves at once, for senders that no gate holds back."""
        self.claim(payload)
        return self.push(payload)

    def make_available(self, instance: ModelInstance) -> None:
        with self.available_lock:
            heappush(self.available, instance)

    def stage_available(self, only: ModelInstance | None) -> Effect | None:
        """Stages the best available instance, or `only`, whether it fits or not."""
        assert self.limiter
        outcome = None
        with self.waiting_lock, self.available_lock:
            rest, self.available = self.available, []
            while rest:
                instance = heappop(rest)
                waiting = instance.waiting or self.waiting
                if waiting and only in (None, instance):
                    outcome = self.limiter.stage(instance, waiting.popleft())
                    # Triton rebuilds the whole heap. That shows only in ties between unlike instances.
                    if self.instances_alike and not self.available:
                        self.available = rest
                        break
                else:
                    heappush(self.available, instance)
        return outcome
