"""The whole reference scheduler. It offers its threads' steps, and a driver picks among them."""

from collections.abc import Iterator
from dataclasses import replace

from stallproof.impl.allocators import allocator_for, top_only
from stallproof.impl.context import MS, Context, Inference, Thread
from stallproof.impl.locks import LockLog
from stallproof.impl.model import LoadedModel
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.spec.errors import InputError
from stallproof.spec.events import Event, Reloaded, Sent
from stallproof.spec.inputs.scenario import Reload, Request
from stallproof.spec.triton.allocator import Allocator
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import System
from stallproof.spec.triton.headroom import headrooms


class Scheduler:
    """It starts as a server that has loaded its models: every instance is warm and parked."""

    def __init__(
        self,
        system: System,
        behaviour: Behaviour,
        allocator: Allocator | None = None,
        lock_log: LockLog | None = None,
        now: int = 0,
    ) -> None:
        self.system = system
        self.context = Context(behaviour, lock_log, now)
        self.limiter = RateLimiter(self.context, top_only) if system.server.limiter_on else None
        self.models = {
            name: LoadedModel(self.context, name, config, self.limiter, self._resize_pools)
            for name, config in system.models.items()
        }
        self._size_pools(system)
        for name, model in self.models.items():
            model.callees = [self.models[callee] for callee in system.calls.get(name, ())]
            self._load(model)
        for model in self.models.values():
            model.scheduler.start(self.models)
        if self.limiter:  # instances load one at a time, so until now there was nothing to choose
            self.limiter.allocator = allocator or allocator_for(behaviour)

    def threads(self) -> Iterator[Thread]:
        for model in self.models.values():
            yield from model.scheduler.threads
            yield from model.workers

    def send(self, request: Request) -> Event:
        model = self.models[request.model]
        inference = Inference(
            request.id,
            self.context.now,
            request.batch,
            round(request.run_ms * MS),
            request.priority,
            request.timeout_us,
            request.shape if model.config.tells_shapes_apart else 0,
            sequence=request.sequence,
            start=request.start,
            end=request.end,
        )
        if request.step_run_ms:
            inference.step_run_ns = tuple([(name, round(ms * MS)) for name, ms in request.step_run_ms])
        bound_to = None
        if request.instance is not None:
            name = f"{model.name}/{request.instance}"
            bound_to = next((each for each in model.queues.instances if each.name == name), None)
            if bound_to is None or bound_to.thread in model.leaving:
                raise InputError(f"request {request.id} is bound to {name}, which is not loaded at that time")
        return Sent(request.id, request.batch, (bound_to or model).name, model.receive(inference, bound_to))

    def reload(self, reload: Reload) -> Event:
        self.models[reload.model].reload(reload.instances)
        return Reloaded(reload.model, len(reload.instances))

    def _load(self, model: LoadedModel) -> None:
        for instance in model.add_instances(model.config.instances):
            if self.limiter and any(need > self.limiter.pools.totals[pool] for pool, need in instance.needs):
                raise InputError(f"{model.name} needs more of a resource than the server has, so it cannot load")
            model.start(instance)
            while instance.thread.offer():
                instance.thread.step()
        for thread in model.scheduler.threads:
            while thread.offer():
                thread.step()

    def _resize_pools(self) -> None:
        if self.limiter:
            loaded = {
                name: replace(model.config, instances=tuple(each.config for each in model.queues.instances))
                for name, model in self.models.items()
            }
            self._size_pools(replace(self.system, models=loaded))

    def _size_pools(self, system: System) -> None:
        if self.limiter:
            self.limiter.pools.resize(system.totals())
            for name, headroom in headrooms(system).items():
                self.models[name].headroom = tuple(headroom.items())
