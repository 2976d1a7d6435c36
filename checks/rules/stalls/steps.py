"""The order of an ensemble's steps."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

from stallproof.checks.rules.subsystems import with_model
from stallproof.spec.errors import LimitError
from stallproof.spec.triton.config import Ensemble, ModelConfig, Oldest, System

MOST_STEPS = 2_000  # of one request, nested ones included: nesting can multiply them


@dataclass(frozen=True, eq=False)
class FlatStep:
    """A step that a model runs, at any depth of nesting."""

    model: str
    config: ModelConfig
    path: tuple[int, ...]  # its number in the outermost ensemble, then in each nested one
    before: frozenset["FlatStep"]  # all that must answer before it is offered

    @property
    def slots(self) -> int:
        return slots_of(self.config)


def slots_of(config: ModelConfig) -> int:
    """Of all instances together."""
    return config.slots_per_instance * len(config.instances)


def idle_ms(config: ModelConfig) -> float:
    assert config.sequences
    return config.sequences.idle_us / 1000


def lone_delay_us(config: ModelConfig) -> int:
    """How long a request that comes alone is held back for a fuller batch."""
    if config.batching or (config.sequences and isinstance(config.sequences.strategy, Oldest)):
        return config.delay_us if config.max_batch_size > 1 and 1 not in config.preferred_sizes else 0
    return config.delay_us if config.ready_slots_wanted > 1 else 0


def ensembles_in(system: System) -> Iterator[tuple[str, Ensemble]]:
    return ((name, config.ensemble) for name, config in system.models.items() if config.ensemble)


def in_order(ensemble: Ensemble) -> Iterable[int]:
    return TopologicalSorter(dict(enumerate(step.after for step in ensemble.steps))).static_order()


def steps_before(ensemble: Ensemble) -> list[set[int]]:
    """For each step, those that it comes after, directly or not."""
    before: list[set[int]] = [set() for _ in ensemble.steps]
    for number in in_order(ensemble):
        for earlier in ensemble.steps[number].after:
            before[number] |= {earlier, *before[earlier]}
    return before


def beside(ensemble: Ensemble, number: int) -> list[int]:
    """The steps that come neither before nor after this one."""
    before = steps_before(ensemble)
    return [n for n in range(len(before)) if n != number and n not in before[number] and number not in before[n]]


def flat_steps(system: System, name: str) -> list[FlatStep]:
    """Each comes after those that are before it. A model that is no ensemble is its own one step."""
    found: list[FlatStep] = []

    def add(model: str, path: tuple[int, ...], before: frozenset[FlatStep]) -> frozenset[FlatStep]:
        """Gives all that has answered once this model has."""
        config = system.models[model]
        if len(found) >= MOST_STEPS or len(path) > MOST_STEPS // 20:
            raise LimitError(f"{name} has more than {MOST_STEPS:,} steps, or nests too deep")
        if not config.ensemble:
            found.append(FlatStep(model, config, path, before))
            return before | {found[-1]}
        answered: dict[int, frozenset[FlatStep]] = {}
        for number in in_order(config.ensemble):
            step = config.ensemble.steps[number]
            answered[number] = add(step.model, (*path, number), before.union(*(answered[each] for each in step.after)))
        return before.union(*answered.values())

    add(name, (), frozenset())
    return found


def longest_wait_ms(steps: Iterable[FlatStep], runs_ms: Mapping[str, float] | None = None) -> float:
    """The delays that a lone request sits out, and these models' run times, along the longest path of the steps."""
    answered: dict[FlatStep, float] = {}
    for step in sorted(steps, key=lambda step: len(step.before)):
        own = lone_delay_us(step.config) / 1000 + (runs_ms or {}).get(step.model, 0)
        answered[step] = own + max((answered.get(each, 0) for each in step.before), default=0)
    return max(answered.values(), default=0)


def last_of(steps: Iterable[FlatStep]) -> FlatStep:
    """One that no other of these comes after."""
    return max(steps, key=lambda step: (len(step.before), step.path))


def sequence_steps(system: System, name: str) -> list[FlatStep]:
    return [step for step in flat_steps(system, name) if step.config.sequences]


def with_step(system: System, name: str, number: int, model: str | None = None, after: Iterable[int] = ()) -> System:
    """One step of an ensemble gets another model, or comes after some more steps."""
    ensemble = system.models[name].ensemble
    assert ensemble
    old = ensemble.steps[number]
    new = replace(old, model=model or old.model, after=tuple(sorted({*old.after, *after})))
    steps = (*ensemble.steps[:number], new, *ensemble.steps[number + 1 :])
    return with_model(system, name, ensemble=replace(ensemble, steps=steps))


def with_own_copy(system: System, name: str, path: tuple[int, ...]) -> System:
    """The step at this path runs on a copy of its model, inside copies of the nested ensembles that lead to it."""
    for number in path:
        ensemble = system.models[name].ensemble
        assert ensemble
        model = ensemble.steps[number].model
        copy = f"{model} (for step {number} of {name})"
        system = with_step(replace(system, models={**system.models, copy: system.models[model]}), name, number, copy)
        name = copy
    return system
