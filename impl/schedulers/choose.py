"""Which scheduler a model's config asks for."""

from stallproof.impl.context import Context
from stallproof.impl.rate_limiter import LimitedModel
from stallproof.impl.schedulers.default.scheduler import DefaultScheduler
from stallproof.impl.schedulers.dynamic.scheduler import DynamicScheduler
from stallproof.impl.schedulers.ensemble.scheduler import EnsembleScheduler
from stallproof.impl.schedulers.interface import ModelScheduler
from stallproof.impl.schedulers.sequence.scheduler import SequenceScheduler
from stallproof.spec.triton.config import ModelConfig


def scheduler_for(context: Context, name: str, config: ModelConfig, model: LimitedModel) -> ModelScheduler:
    if config.ensemble:
        return EnsembleScheduler(context, name, config.ensemble)
    if config.sequences:
        return SequenceScheduler(context, name, config.sequences)
    if config.batching:
        return DynamicScheduler(context, name, config, config.batching, model)
    return DefaultScheduler(context, model)
