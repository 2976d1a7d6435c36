"""Each request is a payload of its own, which its sender submits at once."""

from stallproof.impl.context import Context, Inference
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import LimitedModel
from stallproof.impl.schedulers.interface import ModelScheduler
from stallproof.spec.events import Effect


class DefaultScheduler(ModelScheduler):
    def __init__(self, context: Context, model: LimitedModel) -> None:
        self.context = context
        self.model = model

    def enqueue(self, request: Inference) -> Effect | None:
        payload = Payload(self.context)
        payload.add([request])
        return self.model.submit(payload)
