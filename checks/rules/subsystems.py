"""Parts of a system, and changes to one, for the rules that run the scheduler."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from stallproof.spec.triton.config import Instance, ModelConfig, Pool, ResourceLimit, System


@dataclass(frozen=True)
class SystemKey:
    """A system in a form that can be hashed, so that `Memo.once` can take it."""

    parts: Hashable
    system: System = field(compare=False)


def key_of(system: System) -> SystemKey:
    return SystemKey((tuple(system.models.items()), tuple(system.calls.items()), system.server), system)


def with_callees(system: System, names: Iterable[str]) -> list[str]:
    """These models, and all that their calls and steps lead to."""
    found = list(dict.fromkeys(names))
    known = set(found)
    for name in found:
        ensemble = system.models[name].ensemble
        next_ones = (step.model for step in ensemble.steps) if ensemble else system.calls.get(name, ())
        fresh = [each for each in dict.fromkeys(next_ones) if each not in known]
        found += fresh
        known.update(fresh)
    return found


def flattened(system: System) -> System:
    """With no ensembles: a call to one becomes a call to each model that runs a step of it."""
    ensembles = {name for name, config in system.models.items() if config.ensemble}
    if not ensembles:
        return system
    runners = {name: system.step_models(name) for callees in system.calls.values() for name in callees}
    calls = {
        caller: tuple(dict.fromkeys(each for callee in callees for each in runners[callee]))
        for caller, callees in system.calls.items()
    }
    return System(
        {name: config for name, config in system.models.items() if name not in ensembles}, calls, system.server
    )


def with_model(system: System, name: str, **changes: Any) -> System:
    return replace(system, models={**system.models, name: replace(system.models[name], **changes)})


def slice_of(system: System, names: Iterable[str], totals: dict[Pool, int]) -> System:
    """These models and their callees, with pools as large as in the whole deployment."""
    models = {name: system.models[name] for name in with_callees(system, names)}
    sliced = System(models, {name: system.calls[name] for name in models if system.calls.get(name)}, system.server)
    if not system.server.limiter_on or all(totals[pool] == total for pool, total in sliced.totals().items()):
        return sliced
    return with_totals(sliced, {pool: totals[pool] for pool in sliced.totals()})


def with_totals(system: System, totals: dict[Pool, int]) -> System:
    """Lists every resource, since listing one makes the rest 0."""
    by_name: dict[str, dict[int | None, int]] = {}
    for (name, device), total in totals.items():
        by_name.setdefault(name, {})[device] = total
    limits: list[ResourceLimit] = []
    for name, devices in sorted(by_name.items()):
        if len(set(devices.values())) == 1:
            limits.append(ResourceLimit(name, max(devices.values())))
        else:
            limits += (ResourceLimit(name, total, device) for device, total in devices.items())
    return replace(system, server=replace(system.server, limits=tuple(limits)))


def on_cpu(system: System) -> System:
    """The same scheduling on CPU instances, where there is such a thing, so that any machine can replay it."""
    configs = system.models.values()
    off_first_device = any(device for _, device in system.totals()) and system.server.limiter_on
    if off_first_device or any(config.device_blocking for config in configs):
        return system
    models = {
        name: replace(config, instances=tuple(replace(each, gpu=None) for each in config.instances))
        for name, config in system.models.items()
    }
    return replace(system, models=models)


def thread_count(config: ModelConfig) -> int:
    """A backend that blocks its device has one thread for all the instances on a GPU."""
    on_gpus = [each.gpu for each in config.instances if each.gpu is not None and config.device_blocking]
    return len(config.instances) - len(on_gpus) + len(set(on_gpus))


def threads_only(config: ModelConfig) -> ModelConfig:
    """Drops all but the instances' threads, so that alike models share one analysis and a CPU can replay it."""
    return replace(
        config, instances=tuple(Instance(gpu=each.gpu if config.device_blocking else None) for each in config.instances)
    )
