"""One batcher, which serves all of a model's instances."""

from collections.abc import Iterable

from stallproof.impl.context import Context, Inference
from stallproof.impl.rate_limiter import LimitedModel
from stallproof.impl.schedulers.dynamic.batcher import Batcher
from stallproof.impl.schedulers.interface import ModelScheduler
from stallproof.spec.events import BatcherNotWoken, Effect, QueueFull
from stallproof.spec.inputs.scenario import Outcome
from stallproof.spec.properties import Situation
from stallproof.spec.triton.config import Batching, ModelConfig


class DynamicScheduler(ModelScheduler):
    def __init__(self, context: Context, name: str, config: ModelConfig, batching: Batching, model: LimitedModel):
        self.context = context
        self.batcher = Batcher(context, f"{name}/batcher", name, config, batching, model)
        self.threads = (self.batcher,)

    def enqueue(self, request: Inference) -> Effect | None:
        if self.batcher.enqueue(request):
            return BatcherNotWoken() if self.batcher.asleep and not self.batcher.gate_is_open() else None
        self.context.observer.met(Situation.FULL_QUEUE)
        self.context.answer(request, Outcome.QUEUE_FULL)
        return QueueFull()

    def instance_parked(self) -> None:
        self.batcher.wake()

    def held_requests(self) -> Iterable[Inference]:
        return *self.batcher.queued(), *self.batcher.queue.rejected
