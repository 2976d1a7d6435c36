"""Says why a model's batches are the size that they are, and what to change."""

from stallproof.reports.document.words import counted
from stallproof.spec.results.forecast import BatchCause, ModelLoad
from stallproof.spec.triton.config import ModelConfig

CAUSE_NAMES = {
    BatchCause.NO_BATCHER: "no batcher",
    BatchCause.FULL: "max_batch_size",
    BatchCause.PREFERRED_SIZE: "a preferred size",
    BatchCause.UNLIKE_SHAPES: "unlike shapes",
    BatchCause.FEW_SENDERS: "too few clients or callers",
    BatchCause.DELAY: "the delay",
    BatchCause.FREE_INSTANCE: "a free instance",
}
NEARLY_ALWAYS_BUSY = 0.9


def batch_reason(name: str, config: ModelConfig, load: ModelLoad) -> str:
    """Two sentences."""
    cause = load.main_cause
    if cause is None:
        return f"{name} ran nothing under this load."
    if cause is BatchCause.NO_BATCHER:
        return f"{name} runs each request alone: {_without_batcher(config)}"
    share = load.causes[cause] / sum(load.causes.values())
    return (
        f"The mean batch of {name} is {load.mean_batch:.1f}, and {share:.0%} of its batches {_why(cause, config, load)}"
    )


def _without_batcher(config: ModelConfig) -> str:
    if config.max_batch_size > 1:
        return "it has no batcher. Add `dynamic_batching {}`, so that requests which wait run together."
    batcher = "" if config.batching or config.sequences else ", and add `dynamic_batching {}`"
    return (
        f"its max_batch_size is {config.max_batch_size}, which leaves it no batcher. "
        f"If the model can take a batch, raise max_batch_size{batcher}."
    )


def _why(cause: BatchCause, config: ModelConfig, load: ModelLoad) -> str:
    delay = f"{config.delay_us / 1000:g} ms"
    match cause:
        case BatchCause.FULL:
            return (
                f"are full, at the max_batch_size of {config.max_batch_size}. "
                "For larger ones, raise max_batch_size if the model can take them."
            )
        case BatchCause.PREFERRED_SIZE:
            sizes = " or ".join(map(str, config.preferred_sizes))
            return (
                f"leave as soon as they reach a preferred size, {sizes}. "
                "For larger ones, raise preferred_batch_size or remove it."
            )
        case BatchCause.UNLIKE_SHAPES:
            return (
                "are cut short by a request of another shape. "
                "Pad the inputs to one shape, or set allow_ragged_batch if the model supports it."
            )
        case BatchCause.FEW_SENDERS:
            remedy = f"set max_queue_delay_microseconds to 0, as each batch now waits {delay} in vain"
            return (
                f"stay small because too few clients or callers send to it: at most "
                f"{counted(load.senders or 0, 'request')} at once, where it aims for {config.preferred_sizes[0]}. "
                f"Send more at once{f', or {remedy}' if config.delay_us else ''}."
            )
        case BatchCause.DELAY:
            return (
                f"leave when the delay of {delay} ends. Raise max_queue_delay_microseconds for larger batches, "
                "or lower it for quicker answers."
            )
    if load.busy >= NEARLY_ALWAYS_BUSY:
        return (
            "take all that is waiting as soon as there is a free instance, with no delay. The instances are nearly "
            "always busy, so batches already grow with the load: add an instance for quicker answers."
        )
    fewer = ", or use fewer instances" if load.instances > 1 else ""
    return (
        f"leave at once, as there is a free instance and no delay. "
        f"For larger ones, set max_queue_delay_microseconds{fewer}; each request then waits longer."
    )
