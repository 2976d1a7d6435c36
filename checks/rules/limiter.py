"""The rules over the rate limiter's settings: `idle-instances`, and settings with the limiter off."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from stallproof.checks.rules.decide import Hit, varied
from stallproof.checks.rules.words import some
from stallproof.spec.inputs.deployment import Model, Repository, Unknown, Variant
from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.results.findings import Finding, Level
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Instance, ModelConfig, Pool, ResourceLimit, ServerConfig, System

_CHEAP = 64  # the most instances for which a run is simulated


class Pools:
    """The sizes of a repository's pools, which by default follow the largest need of any model's instance."""

    def __init__(self, repository: Repository) -> None:
        self.server = repository.server
        self.largest: Counter[Pool] = Counter()
        self.unknowns: dict[str, list[Unknown]] = defaultdict(list)
        for model in repository.models.values():
            unknowns = varied(model, lambda variant: frozenset(each.resources for each in variant.config.instances))
            lowest = (variant for gpus in model.variants for variant in model.loadable(gpus)[:1])
            for instance in dict.fromkeys(each for variant in lowest for each in variant.config.instances):
                for pool, count in instance.needs.items():
                    self.largest[pool] = max(self.largest[pool], count)
                    self.unknowns[pool[0]] += unknowns

    def total(self, pool: Pool, own_need: int) -> int:
        return self.server.total(pool, max(self.largest[pool], own_need))


def idle_instances(model: Model, variant: Variant, pools: Pools, behaviour: Behaviour) -> Iterator[Hit]:
    instances = variant.config.instances
    wanted: Counter[Pool] = Counter()
    largest: Counter[Pool] = Counter()
    for instance in instances:
        wanted.update(instance.needs)
        largest |= Counter(instance.needs)
    totals = {pool: pools.total(pool, largest[pool]) for pool in wanted}
    short = [pool for pool in wanted if wanted[pool] > totals[pool]]
    if not short:
        return
    limits = tuple(ResourceLimit(name, total, device) for (name, device), total in totals.items())
    running = _run_at_once(instances, limits, behaviour) if len(instances) <= _CHEAP else _fit(instances, totals)
    enough: Counter[str] = Counter()
    for pool in wanted:
        enough[pool[0]] = max(enough[pool[0]], wanted[pool], totals[pool])
    flags = " ".join(f"--rate-limit-resource={name}:{count}" for name, count in enough.items())
    name, source = short[0][0], "the server's flags give" if pools.server.limits else "by default there is only"
    others = () if pools.server.limits else (u for pool in short for u in pools.unknowns[pool[0]])
    yield Hit(
        "idle-instances",
        f"resource {name}",
        f"Only {running} of the {len(instances)} instances of {model.name} can run at once, even on an idle server.\n"
        f"Together they need {wanted[short[0]]} of {name}, and {source} {totals[short[0]]}.",
        f"Start the server with `{flags}`, and list every other resource too; that needs the capacity to be there. "
        "Or lower count, which frees memory at no cost in throughput.",
        depends_on=tuple(unknown for unknown in others if unknown not in variant.values),
    )


@lru_cache(maxsize=1024)
def _run_at_once(instances: tuple[Instance, ...], limits: tuple[ResourceLimit, ...], behaviour: Behaviour) -> int:
    from stallproof.checks.harness.simulator import simulate

    system = System({"model": ModelConfig(instances=instances)}, server=ServerConfig(True, limits))
    requests = tuple(Request(f"r{index}", 0, "model", run_ms=1000) for index in range(len(instances)))
    return len(simulate(Scenario(system, requests, 500, behaviour=behaviour)).executions)


def _fit(instances: Sequence[Instance], totals: Mapping[Pool, int]) -> int:
    """How many get their resources, taken in order."""
    free, granted = Counter(totals), 0
    for instance in instances:
        if all(count <= free[pool] for pool, count in instance.needs.items()):
            free.subtract(instance.needs)
            granted += 1
    return granted


def limited_models(repository: Repository) -> dict[str, Model]:
    """The models that have settings for the rate limiter."""
    return {
        name: model
        for name, model in repository.models.items()
        if any(
            instance.resources or instance.priority
            for variants in model.variants.values()
            for variant in variants[-1:]
            for instance in variant.config.instances
        )
    }


def limiter_left_off(repository: Repository, limited: Mapping[str, Model], would_bring: Sequence[str]) -> Finding:
    names = [name for name in limited if name in repository.checked]
    first = limited[names[0]]
    cause = "--rate-limit-resource does not turn it on. " if repository.server.limits else ""
    if would_bring:
        outlook = f"Turning it on would bring {some(would_bring)}."
        fix = "Remove the settings. Or check with `--server-args=--rate-limit=execution_count`, and cure that first."
    else:
        outlook = "Turning it on would bring no deadlock and no refusal."
        fix = "Start the server with `--rate-limit=execution_count`; instances then wait for their resources. If it "
        fix += "has that flag, give it in --server-args. Or remove the settings."
    message = f"The rate_limiter settings of {some(names)} do nothing, since the limiter is off.\n{cause}"
    line = first.line_of("instance_group.rate_limiter")
    return Finding(
        "ineffective-setting", Level.WARNING, tuple(names), first.file, line, message + outlook, fix, subject="limiter"
    )
