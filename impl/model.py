"""A loaded model: its scheduler, its queues and its instances' threads."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from heapq import heapify

from stallproof.impl.context import Context, Inference
from stallproof.impl.instance_queue import ModelInstance, PayloadQueues
from stallproof.impl.payload import Kind, Payload
from stallproof.impl.rate_limiter import LimitedModel, RateLimiter
from stallproof.impl.schedulers.choose import scheduler_for
from stallproof.impl.worker import Worker
from stallproof.spec.events import Effect, Staged
from stallproof.spec.snapshot import Needs
from stallproof.spec.triton.config import Instance, ModelConfig


class LoadedModel:
    def __init__(
        self, context: Context, name: str, config: ModelConfig, limiter: RateLimiter | None, resized: Callable[[], None]
    ) -> None:
        self.context = context
        self.name = name
        self.config = config
        self.limiter = limiter
        self.resized = resized
        self.queues = PayloadQueues(context, config)
        self.limited = LimitedModel(context, self.queues, limiter)
        self.scheduler = scheduler_for(context, name, config, self.limited)
        self.workers: list[Worker] = []
        self.leaving: list[Worker] = []
        self.callees: list[LoadedModel] = []
        self.headroom: Needs = ()
        self.instances_made = 0
        if limiter:
            limiter.models[name] = self.limited

    def receive(self, request: Inference, bound_to: ModelInstance | None = None) -> Effect | None:
        """A request arrives. One that is bound to an instance passes the scheduler by, as a payload of its own."""
        self.context.unanswered[request] = None
        self.context.observer.arrived(self.name, request)
        if bound_to is None:
            effect = self.scheduler.enqueue(request)
            if self.limiter and request.origin.caller and not isinstance(effect, Staged):
                self.limiter.attempt_for_queued_call()
            return effect
        payload = Payload(self.context, bound_to=bound_to)
        payload.add([request])
        return self.limited.submit(payload)

    def has_queued_call(self) -> bool:
        """Whether a running execution waits for a request that no instance of this model has been given yet."""
        payloads = (*self.limited.waiting, *(thread.unpushed for thread in self.scheduler.threads))
        return any(payload and payload.holds_call for payload in payloads) or any(
            request.origin.caller for request in self.scheduler.held_requests()
        )

    def add_instances(self, configs: Sequence[Instance]) -> Iterator[ModelInstance]:
        """Makes the instances one at a time. Each must then be started."""
        by_gpu: dict[int | None, Worker] = {}
        for config in configs:
            name = f"{self.name}/{self.instances_made}"
            self.instances_made += 1
            worker = by_gpu.get(config.gpu)
            if worker is None:
                worker = Worker(self.context, name, self)
                self.workers.append(worker)
                if self._shares_thread(config):
                    by_gpu[config.gpu] = worker
            instance = ModelInstance(self.context, name, config, worker)
            worker.serve(instance)
            self.queues.instances.append(instance)
            self.limited.instances_alike &= config == self.queues.instances[0].config
            self.limited.make_available(instance)
            yield instance

    def start(self, instance: ModelInstance) -> None:
        """One payload to initialise it, and one to warm it up. Both count as executions."""
        for _ in range(2):
            self.limited.submit(Payload(self.context, Kind.START_UP, instance))
        self.context.observer.signalled(instance.thread)

    def reload(self, configs: Sequence[Instance]) -> None:
        """In place: the queues and their counts stay, and so does each instance that is still wanted."""
        missing = Counter(configs)
        unwanted = []
        for worker in reversed(self.workers):
            config = worker.served[0].config
            if worker in self.leaving:
                continue
            if missing[config] and not self._shares_thread(config):
                missing[config] -= 1
            else:
                unwanted.append(worker)
        added = list(self.add_instances(list(missing.elements())))
        self.resized()
        for instance in added:
            self.start(instance)
        for worker in unwanted:
            self.leaving.append(worker)
            self.limited.submit(Payload(self.context, Kind.EXIT, worker.served[-1]))

    def remove(self, worker: Worker) -> None:
        self.workers.remove(worker)
        self.leaving.remove(worker)
        self.queues.instances = [each for each in self.queues.instances if each.thread is not worker]
        self.limited.available = [each for each in self.limited.available if each.thread is not worker]
        heapify(self.limited.available)
        self.resized()

    def _shares_thread(self, config: Instance) -> bool:
        return self.config.device_blocking and config.gpu is not None
