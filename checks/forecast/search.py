"""Looks for the cheapest settings that meet a latency objective. The cost of settings is their number of instances.

One model is *tuned* at a time. For each instance count that is tried, every candidate way of batching gets a short
run, and the most promising get a full one. The count starts at the least that could keep up, grows by doubling steps
until some settings meet the objective, and is then narrowed down by halves.

On a path of several models, all start *generous*: with instances to spare, and no delay. Then each in turn, the
limiting one last, gets its own settings back if the objective is still met, and is tuned if not. So a path's options
are cheap, and not certain to be the cheapest.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil, inf

from stallproof.checks.forecast.candidates import candidates, changes, generous, instance_unit
from stallproof.checks.forecast.estimate import estimate
from stallproof.checks.forecast.experiment import Experiment
from stallproof.jobs.executor import Executor
from stallproof.spec.errors import MAX_INSTANCES
from stallproof.spec.results.forecast import Forecast, SizingOption, SizingSearch
from stallproof.spec.triton.config import ModelConfig

log = logging.getLogger(__name__)

# Gives the ids of the rules of `check` that these configs would break.
Faults = Callable[[Mapping[str, ModelConfig]], Collection[str]]

NEAR_MISS = 1.15  # a short run is rough, so settings that miss by less than this still get a full one
# Short runs have slow clients and full runs quick ones, so no option rests on clients that send again all at once.
SLOW_TURNAROUND_MS = 1.5
FULL_RUNS = 3  # for each instance count


def search(experiment: Experiment, p99_ms: float, limited_by: str, faults: Faults, executor: Executor) -> SizingSearch:
    tuner = _Tuner(experiment, p99_ms, faults, executor)
    own = experiment.executing
    settled = {name: generous(experiment, name) for name in own}
    best_p99_ms = estimate(experiment.with_configs(settled), glance=True).p99_ms
    options: list[SizingOption] = []
    if best_p99_ms is not None and best_p99_ms <= NEAR_MISS * p99_ms:
        for name in (name for name in own if name != limited_by):
            if estimate(experiment.with_configs({**settled, name: own[name]})).surely_meets(p99_ms):
                settled[name] = own[name]
            elif cheapest := tuner.tune(name, settled):
                settled[name] = cheapest[0].configs[name]
        options = tuner.tune(limited_by, settled, with_headroom=True)
    return SizingSearch(tuple(options), tuner.tried, tuple(sorted(tuner.faulted_by)), best_p99_ms)


@dataclass
class _Tuner:
    experiment: Experiment
    p99_ms: float
    faults: Faults
    executor: Executor
    tried: int = 0
    faulted_by: set[str] = field(default_factory=set)

    def tune(self, name: str, others: Mapping[str, ModelConfig], with_headroom: bool = False) -> list[SizingOption]:
        """The options with the fewest instances, and if asked, the best with one more on each device."""
        found: dict[int, list[SizingOption]] = {}

        def meets(count: int) -> bool:
            if count not in found:
                found[count] = self._options(name, count, others)
            return bool(found[count])

        unit = len(instance_unit(self.experiment.system.models[name]))
        most = len(others[name].instances) // unit
        too_few, step = min(most, self._fewest_instances(name, unit)) - 1, 1
        while not meets(enough := min(most, too_few + step)):
            if enough == most:
                return []
            too_few, step = enough, 2 * step
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            too_few, enough = (too_few, middle) if meets(middle) else (middle, enough)
        has_spare = with_headroom and (enough + 1) * unit <= MAX_INSTANCES and meets(enough + 1)
        return found[enough] + (found[enough + 1][:1] if has_spare else [])

    def _fewest_instances(self, name: str, unit: int) -> int:
        roomy = self.experiment.with_configs({name: generous(self.experiment, name)})
        work_ms_a_second = (roomy.load.rate or 0) * roomy.visits[name] * roomy.least_ms_a_request(name)
        return max(1, ceil(work_ms_a_second / 1000 / unit))

    def _options(self, name: str, count: int, others: Mapping[str, ModelConfig]) -> list[SizingOption]:
        own = self.experiment.system.models
        ways = candidates(self.experiment, name, count, self.p99_ms)
        label = f"Trying {name} with an instance count of {count}"
        log.info("%s, in %d ways", label, len(ways))
        self.tried += len(ways)
        forecasts = self._run([{**others, name: each} for each in ways], label, glance=True)
        glances = dict(zip(ways, forecasts, strict=True))
        near = [each for each in ways if glances[each].meets(NEAR_MISS * self.p99_ms)]
        near.sort(key=lambda each: _p99_ms(glances[each]))
        least_changed = sorted(near, key=lambda each: changes(own[name], each))
        shortlist: list[dict[str, ModelConfig]] = []
        for config in dict.fromkeys([*least_changed[: FULL_RUNS - 1], *near]):
            configs = {other: each for other, each in others.items() if each != own[other]} | {name: config}
            if len(shortlist) < FULL_RUNS and self._passes_check(configs):
                shortlist.append(configs)
        return _worth_offering(self._meeting(name, shortlist, label), own[name])

    def _passes_check(self, configs: Mapping[str, ModelConfig]) -> bool:
        broken = self.faults(configs)
        self.faulted_by.update(broken)
        return not broken

    def _meeting(self, name: str, shortlist: Sequence[Mapping[str, ModelConfig]], label: str) -> Iterator[SizingOption]:
        for configs, forecast in zip(shortlist, self._run(shortlist, label, glance=False), strict=True):
            if forecast.surely_meets(self.p99_ms):
                instances = sum(model.instances for model in forecast.models.values())
                texts = {each: self.experiment.config_text(each, config) for each, config in configs.items()}
                yield SizingOption(name, configs, texts, instances, forecast)

    def _run(self, settings: Sequence[Mapping[str, ModelConfig]], label: str, glance: bool) -> list[Forecast]:
        # A glance is not told the capacity, which costs more than it does: an overload shows as a long wait.
        job = partial(estimate, most_served=inf, glance=True) if glance else estimate
        experiment = replace(self.experiment, turnaround_ms=SLOW_TURNAROUND_MS) if glance else self.experiment
        results = dict(self.executor.map(job, map(experiment.with_configs, settings), label))
        return [results[index] for index in range(len(settings))]


def _worth_offering(options: Iterable[SizingOption], own: ModelConfig) -> list[SizingOption]:
    """Those on measured times come first, then those that change the least. A later one must be clearly quicker."""

    def order(option: SizingOption) -> tuple[bool, int, float]:
        extrapolated = option.forecast.models[option.model].beyond_measured > 0.05
        return extrapolated, changes(own, option.configs[option.model]), _p99_ms(option.forecast)

    kept: list[SizingOption] = []
    for option in sorted(options, key=order):
        if not kept or _p99_ms(option.forecast) < 0.95 * _p99_ms(kept[-1].forecast):
            kept.append(option)
    return kept


def _p99_ms(forecast: Forecast) -> float:
    return inf if forecast.p99_ms is None else forecast.p99_ms
