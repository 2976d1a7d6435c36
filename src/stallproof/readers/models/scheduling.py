"""Turns a parsed config into what the reference scheduler needs, with Triton's defaults filled in."""

from collections.abc import Sequence

from stallproof.readers.pbtxt.schema import InstanceGroup, Message
from stallproof.spec.errors import MAX_INSTANCES, LimitError
from stallproof.spec.triton.config import (
    DEFAULT_IDLE_US,
    Batching,
    Direct,
    Ensemble,
    EnsembleStep,
    Instance,
    ModelConfig,
    Oldest,
    QueuePolicy,
    Resource,
    SequenceBatching,
    as_float32,
)

_TWO_ON_A_CPU = ("onnxruntime", "tensorflow")


def model_config(config: Message, instances: Sequence[Instance], device_blocking: bool = False) -> ModelConfig:
    return ModelConfig(
        max_batch_size=config.max_batch_size,
        instances=tuple(instances),
        batching=_batching(config.dynamic_batching) if config.HasField("dynamic_batching") else None,
        variable_shape=any(has_variable_shape(each) or each.is_shape_tensor or each.optional for each in config.input),
        device_blocking=device_blocking,
        sequences=_sequences(config.sequence_batching) if config.HasField("sequence_batching") else None,
        ensemble=_ensemble(config.ensemble_scheduling) if config.HasField("ensemble_scheduling") else None,
        preserve_ordering=config.dynamic_batching.preserve_ordering
        or config.sequence_batching.oldest.preserve_ordering,
        decoupled=config.model_transaction_policy.decoupled,
    )


def has_variable_shape(tensor: Message) -> bool:
    return -1 in tensor.dims and not tensor.allow_ragged_batch


def instances_of(config: Message, gpus: int, file: str) -> list[Instance]:
    """The active instances on a server with this many GPUs."""
    active: list[Instance] = []
    loaded = 0
    for group in config.instance_group or [InstanceGroup()]:
        fits = gpus > 0 and all(0 <= gpu < gpus for gpu in group.gpus)
        on_gpu = group.kind == InstanceGroup.KIND_GPU or (group.kind == InstanceGroup.KIND_AUTO and fits)
        on_cpu = not on_gpu and group.kind != InstanceGroup.KIND_MODEL
        count = group.count if group.count > 0 else 2 if on_cpu and config.backend in _TWO_ON_A_CPU else 1
        devices: Sequence[int | None] = (group.gpus or range(max(gpus, 1))) if on_gpu else [None]
        loaded += count * len(devices)
        if loaded > MAX_INSTANCES:
            where = f" (on {gpus} GPUs; give the real number with --gpus)" if on_gpu and gpus > 1 else ""
            raise LimitError(f"past the limit of {MAX_INSTANCES:,} instances a model{where}", file)
        resources = tuple(Resource(r.name, r.count, getattr(r, "global")) for r in group.rate_limiter.resources)
        if not group.passive:
            active += [Instance(resources, group.rate_limiter.priority, device) for device in devices] * count
    return active


def _batching(batching: Message) -> Batching:
    own = batching.priority_queue_policy
    return Batching(
        preferred_sizes=tuple(batching.preferred_batch_size),
        delay_us=batching.max_queue_delay_microseconds,
        priority_levels=batching.priority_levels,
        default_priority=batching.default_priority_level,
        default_policy=_policy(batching.default_queue_policy),
        level_policies=tuple((level, _policy(own[level])) for level in sorted(own)),
    )


def _policy(policy: Message) -> QueuePolicy:
    return QueuePolicy(
        max_size=policy.max_queue_size,
        timeout_us=policy.default_timeout_microseconds,
        allow_override=policy.allow_timeout_override,
        delay_on_timeout=policy.timeout_action == policy.DELAY,
    )


def _sequences(batching: Message) -> SequenceBatching:
    oldest, direct = batching.oldest, batching.direct
    strategy: Direct | Oldest
    if batching.HasField("oldest"):
        sizes = tuple(oldest.preferred_batch_size)
        strategy = Oldest(oldest.max_candidate_sequences, sizes, oldest.max_queue_delay_microseconds)
    else:
        strategy = Direct(_as_written(direct.minimum_slot_utilization), direct.max_queue_delay_microseconds)
    return SequenceBatching(strategy, batching.max_sequence_idle_microseconds or DEFAULT_IDLE_US)


def _as_written(number: float) -> float:
    """A field of 32 bits gives 0.6000000238 for 0.6."""
    return next((short for digits in range(9) if as_float32(short := round(number, digits)) == number), number)


def _ensemble(scheduling: Message) -> Ensemble:
    writers = {tensor: number for number, step in enumerate(scheduling.step) for tensor in step.output_map.values()}
    steps = []
    for step in scheduling.step:
        after = {writers[tensor] for tensor in step.input_map.values() if tensor in writers}
        steps.append(EnsembleStep(step.model_name, tuple(sorted(after))))
    return Ensemble(tuple(steps), scheduling.max_inflight_requests)
