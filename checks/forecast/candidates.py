"""The settings that a search tries. Each keeps the model's caps, timeouts, priorities, resources and devices."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

from stallproof.checks.forecast.experiment import Experiment
from stallproof.spec.errors import MAX_INSTANCES
from stallproof.spec.triton.config import Batching, Instance, ModelConfig

DELAYS_AS_SHARES_OF_THE_OBJECTIVE = (0.03, 0.1, 0.3)
SPARE_INSTANCES = 8  # on each device, beyond twice as many as the load keeps busy


def instance_unit(config: ModelConfig) -> tuple[Instance, ...]:
    """One instance of each kind that the model has, such as one on each GPU. Counts are multiples of it."""
    return tuple(dict.fromkeys(config.instances))


def with_instances(config: ModelConfig, count: int) -> ModelConfig:
    return replace(config, instances=tuple(each for each in instance_unit(config) for _ in range(count)))


def generous(experiment: Experiment, name: str) -> ModelConfig:
    """The model with no delay, and so many instances that requests hardly ever wait."""
    config = experiment.system.models[name]
    if _may_batch(experiment, name):
        batching = replace(config.batching or Batching(), delay_us=0, preferred_sizes=())
        config = replace(config, max_batch_size=_largest_size(experiment, name), batching=batching)
    load, visits = experiment.load, experiment.visits[name]
    in_use = visits * (load.concurrency or (load.rate or 0) * _lone_request_ms(experiment, name) / 1000)
    unit = len(instance_unit(config))
    count = max(len(config.instances) // unit, ceil(2 * in_use / unit) + SPARE_INSTANCES)
    return with_instances(config, max(1, min(count, MAX_INSTANCES // unit)))


def candidates(experiment: Experiment, name: str, count: int, p99_ms: float) -> list[ModelConfig]:
    """The ways to batch with this instance count, the model's own way first."""
    own = with_instances(experiment.system.models[name], count)
    others = _other_ways(experiment, name, own, p99_ms) if _may_batch(experiment, name) else ()
    return list(dict.fromkeys([own, *others]))


def changes(own: ModelConfig, candidate: ModelConfig) -> int:
    """How many batching settings differ."""
    before, after = own.batching or Batching(), candidate.batching or Batching()
    return (
        (own.max_batch_size != candidate.max_batch_size)
        + ((own.batching is None) != (candidate.batching is None))
        + (before.delay_us != after.delay_us)
        + (before.preferred_sizes != after.preferred_sizes)
    )


def _other_ways(experiment: Experiment, name: str, own: ModelConfig, p99_ms: float) -> Iterator[ModelConfig]:
    times = experiment.run_times[name]
    batching = own.batching or Batching()
    largest = _largest_size(experiment, name)
    # A request may wait out one batch and then run in the next, so a batch should take under half the objective.
    powers = [2**power for power in range(1, largest.bit_length())]
    quick = [size for size in powers if times.ms(size) <= p99_ms / 2][-2:]
    if senders := experiment.senders[name]:
        # Senders that wait, shared evenly among the instances, never wait for one.
        quick = [*quick[-1:], ceil(senders / len(own.instances))]
    delays = [int(float(f"{share * p99_ms * 1000:.1g}")) for share in DELAYS_AS_SHARES_OF_THE_OBJECTIVE]
    # Clients and ensembles may rely on max_batch_size, so it never falls. A preferred size caps batches as well.
    for size in dict.fromkeys([own.max_batch_size, largest]):
        for preferred in [(), *((each,) for each in quick if 1 < each < size)]:
            for delay_us in [0, *delays]:
                tried = replace(batching, preferred_sizes=preferred, delay_us=delay_us)
                yield replace(own, max_batch_size=size, batching=tried)


def _may_batch(experiment: Experiment, name: str) -> bool:
    """With a max_batch_size of 0 its tensors have no batch dimension, and a sequence batcher is not ours to replace."""
    config = experiment.system.models[name]
    return config.max_batch_size > 0 and not config.sequences


def _largest_size(experiment: Experiment, name: str) -> int:
    """A model is known to take a batch only if its config allows it, or it has been timed."""
    return max(experiment.system.models[name].max_batch_size, experiment.run_times[name].measured[-1].batch_size)


def _lone_request_ms(experiment: Experiment, name: str) -> float:
    lone: dict[str, float] = {}
    for each in reversed(experiment.path):
        own = experiment.run_times[each].ms(1) if each in experiment.executing else 0
        lone[each] = own + sum(lone[reached] for reached in experiment.sends_to(each))
    return lone[name]
