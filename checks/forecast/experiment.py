"""One system under one load, and what follows from them without running anything.

A model's *path* is the model itself, and all that its requests reach through ensemble steps and calls.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter

from stallproof.spec.inputs.load import Load, RunTimes
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import ModelConfig, System
from stallproof.spec.triton.config_text import config_text

_MOST_SIZES_TRIED = 4096


@dataclass(frozen=True)
class Experiment:
    system: System  # holds the path of `model`, which has no ring, and nothing else
    behaviour: Behaviour
    model: str  # where the clients send
    load: Load
    run_times: Mapping[str, RunTimes]
    seed: int = 0
    turnaround_ms: float = 0.2  # the mean time from an answer to that client's next request
    on_every_gpu: frozenset[str] = frozenset()  # the models whose configs list no GPU

    @cached_property
    def executing(self) -> dict[str, ModelConfig]:
        """The models that execute, which an ensemble does not, in the order of `path`."""
        return {name: self.system.models[name] for name in self.path if not self.system.models[name].ensemble}

    def with_configs(self, configs: Mapping[str, ModelConfig]) -> "Experiment":
        return replace(self, system=replace(self.system, models={**self.system.models, **configs}))

    def config_text(self, name: str, config: ModelConfig) -> str:
        """Lines for the user's own file, so they name no input, and no GPU that the file did not."""
        return config_text(replace(config, variable_shape=False), on_every_gpu=name in self.on_every_gpu)

    def at_rate(self, rate: float) -> "Experiment":
        return replace(self, load=replace(self.load, rate=rate, concurrency=None))

    def sends_to(self, name: str) -> tuple[str, ...]:
        """Its callees or its steps, each as often as one request uses it."""
        ensemble = self.system.models[name].ensemble
        return tuple(step.model for step in ensemble.steps) if ensemble else self.system.calls.get(name, ())

    @cached_property
    def path(self) -> tuple[str, ...]:
        """Each name stands before those that it reaches."""
        graph = {name: self.sends_to(name) for name in self.system.models}
        return tuple(TopologicalSorter(graph).static_order())[::-1]

    @cached_property
    def visits(self) -> Counter[str]:
        """How many requests each model gets for one of a client's."""
        visits = Counter({self.model: 1})
        for name in self.path:
            for reached in self.sends_to(name):
                visits[reached] += visits[name]
        return visits

    @cached_property
    def senders(self) -> dict[str, int | None]:
        """The most requests that each model can have at once. None stands for any number."""
        senders: dict[str, int | None] = dict.fromkeys(self.path, 0)
        senders[self.model] = self.load.concurrency
        for name in self.path:
            passed_on, reached = senders[name], self.sends_to(name)
            if config := self.executing.get(name):
                # An instance waits for each call before it makes the next.
                passed_on = min(len(config.instances), passed_on or len(config.instances))
                reached = tuple(set(reached))
            for other in reached:
                so_far = senders[other]
                senders[other] = None if so_far is None or passed_on is None else so_far + passed_on
        return senders

    def largest_batch(self, name: str) -> int:
        config = self.system.models[name]
        return max(1, config.max_batch_size) if config.batching or config.sequences else 1

    def least_ms_a_request(self, name: str) -> float:
        """At the most efficient batch size that the model can form."""
        largest = min(self.largest_batch(name), self.senders[name] or _MOST_SIZES_TRIED)
        return min(
            self.run_times[name].ms(size) / size for size in {*range(1, min(largest, _MOST_SIZES_TRIED)), largest}
        )

    @property
    def rate_ceiling(self) -> float:
        """A rate that no scheduling can beat: every instance always busy, with its most efficient batches."""
        return min(
            1000 * len(config.instances) / (self.visits[name] * self.least_ms_a_request(name))
            for name, config in self.executing.items()
        )

    @property
    def most_in_execution(self) -> int:
        return sum(len(config.instances) * self.largest_batch(name) for name, config in self.executing.items())

    @property
    def sheds_load(self) -> bool:
        """Whether any queue refuses or rejects, and so can keep waits from growing without end."""
        batchings = [config.batching for config in self.system.models.values() if config.batching]
        policies = [batching.policy_of(batching.level_of(0)) for batching in batchings]
        return any(each.max_size or (each.timeout_us and not each.delay_on_timeout) for each in policies)
