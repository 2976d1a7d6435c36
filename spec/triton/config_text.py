"""Writes a ModelConfig as the scheduling part of a `config.pbtxt`."""

from itertools import groupby

from stallproof.spec.triton.config import Batching, Direct, Instance, ModelConfig, QueuePolicy, SequenceBatching

VARIABLE_INPUT = 'input [{ name: "INPUT" data_type: TYPE_FP32 dims: [-1] }]'


def quoted(text: str) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\$' else f"\\{b:03o}" for b in text.encode(errors="replace"))
    return f'"{"".join(plain)}"'


def config_text(config: ModelConfig, on_every_gpu: bool = False) -> str:
    """`on_every_gpu` writes GPU 0's instances with no list of GPUs, so that Triton repeats them on each that it has."""
    instances = [each for each in config.instances if not (on_every_gpu and each.gpu)]
    groups = (_group(instance, len(list(alike)), on_every_gpu) for instance, alike in groupby(instances))
    lines = [f"max_batch_size: {config.max_batch_size}"]
    if config.variable_shape:
        lines.append(VARIABLE_INPUT)
    lines.append(f"instance_group [{', '.join(groups)}]")
    if config.batching:
        lines.append(f"dynamic_batching {_batching(config.batching)}")
    if config.sequences:
        lines.append(f"sequence_batching {_sequences(config.sequences)}")
    return "\n".join(lines) + "\n"


def _block(*fields: object) -> str:
    """A message of those fields that are set."""
    return " ".join(["{", *(field for field in fields if field and isinstance(field, str)), "}"])


def _group(instance: Instance, count: int, on_every_gpu: bool) -> str:
    resources = ", ".join(
        _block(f"name: {quoted(r.name)}", r.is_global and "global: true", f"count: {r.count}")
        for r in instance.resources
    )
    limiter = _block(resources and f"resources [{resources}]", instance.priority and f"priority: {instance.priority}")
    return _block(
        f"count: {count}",
        "kind: KIND_CPU" if instance.gpu is None else "kind: KIND_GPU",
        instance.gpu is not None and not on_every_gpu and f"gpus: [{instance.gpu}]",
        (resources or instance.priority) and f"rate_limiter {limiter}",
    )


def _policy(policy: QueuePolicy) -> str:
    return _block(
        policy.delay_on_timeout and "timeout_action: DELAY",
        policy.timeout_us and f"default_timeout_microseconds: {policy.timeout_us}",
        policy.allow_override and "allow_timeout_override: true",
        policy.max_size and f"max_queue_size: {policy.max_size}",
    )


def _batching(batching: Batching) -> str:
    return _block(
        batching.preferred_sizes and f"preferred_batch_size: {list(batching.preferred_sizes)}",
        batching.delay_us and f"max_queue_delay_microseconds: {batching.delay_us}",
        batching.default_policy != QueuePolicy() and f"default_queue_policy {_policy(batching.default_policy)}",
        batching.priority_levels and f"priority_levels: {batching.priority_levels}",
        batching.default_priority and f"default_priority_level: {batching.default_priority}",
        *(f"priority_queue_policy {{ key: {level} value {_policy(own)} }}" for level, own in batching.level_policies),
    )


def _sequences(sequences: SequenceBatching) -> str:
    strategy = sequences.strategy
    delay = strategy.delay_us and f"max_queue_delay_microseconds: {strategy.delay_us}"
    if isinstance(strategy, Direct):
        utilization = strategy.min_utilization and f"minimum_slot_utilization: {strategy.min_utilization}"
        own = f"direct {_block(utilization, delay)}"
    else:
        candidates = strategy.candidates and f"max_candidate_sequences: {strategy.candidates}"
        preferred = strategy.preferred_sizes and f"preferred_batch_size: {list(strategy.preferred_sizes)}"
        own = f"oldest {_block(candidates, preferred, delay)}"
    return _block(f"max_sequence_idle_microseconds: {sequences.idle_us}", own)
