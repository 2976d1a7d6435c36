"""Instances of one model that together need more of a resource than there is."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from stallproof.checks.rules.definitions._examples import (
    CHECK,
    LIMITER_ON,
    needing,
)
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.variants import Hit, model_rule, unknowns_affecting
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.inputs.deployment import Model, Repository, Unknown, Variant
from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import (
    Instance,
    ModelConfig,
    Pool,
    ResourceLimit,
    ServerConfig,
    System,
)

ENTRY = Entry(
    id="idle-instances",
    level=Level.WARNING,
    summary="One model's instances cannot all run at once, even with every other model idle",
    cause="Its instances together need more of a rate-limiter resource than there is. By default the total is the "
    "largest need of one instance, so instances that each need it run one at a time.",
    symptom="Raising count uses more memory and adds no throughput.",
    cure="Raise the total with --rate-limit-resource, which lets more run at once, or lower count. Once one "
    "resource is listed, every resource must be.",
    example=Example(
        files={"models/ranker/config.pbtxt": needing("workspace", instances=3)},
        args=(*CHECK, LIMITER_ON),
        cured_args=(*CHECK, f"{LIMITER_ON} --rate-limit-resource=workspace:3"),
    ),
)

_MOST_SIMULATED = 64  # instances; more are counted instead


class PoolSizes:
    """The sizes of a repository's pools, which by default follow the largest need of any model's instance."""

    def __init__(self, repository: Repository) -> None:
        self.server = repository.server
        self.largest: Counter[Pool] = Counter()
        self.unknowns: dict[str, list[Unknown]] = defaultdict(list)
        for model in repository.models.values():
            unknowns = unknowns_affecting(model, _resources)
            lowest = (variant for gpus in model.variants for variant in model.loadable(gpus)[:1])
            for instance in dict.fromkeys(each for variant in lowest for each in variant.config.instances):
                for pool, count in instance.needs.items():
                    self.largest[pool] = max(self.largest[pool], count)
                    self.unknowns[pool[0]] += unknowns

    def total(self, pool: Pool, own_need: int) -> int:
        return self.server.total(pool, max(self.largest[pool], own_need))


def _resources(variant: Variant) -> object:
    return frozenset(each.resources for each in variant.config.instances)


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    if not deployment.repository.server.limiter_on:
        return
    instances, pools = variant.config.instances, deployment.derived(PoolSizes)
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
    if len(instances) <= _MOST_SIMULATED:
        behaviour = deployment.behaviour_for(_alone(instances, limits))
        running = deployment.memo.once(_run_at_once, instances, limits, behaviour)
    else:
        running = _fit(instances, totals)
    enough: Counter[str] = Counter()
    for pool in wanted:
        enough[pool[0]] = max(enough[pool[0]], wanted[pool], totals[pool])
    flags = " ".join(f"--rate-limit-resource={name}:{count}" for name, count in enough.items())
    name, source = short[0][0], "the server's flags give" if pools.server.limits else "by default there is only"
    others = () if pools.server.limits else (u for pool in short for u in pools.unknowns[pool[0]])
    yield Hit(
        f"resource {name}",
        f"Only {running} of the {len(instances)} instances of {model.name} can run at once, even on an idle server.\n"
        f"Together they need {wanted[short[0]]} of {name}, and {source} {totals[short[0]]}.",
        f"Start the server with `{flags}`, and list every other resource too; that needs the capacity to be there. "
        "Or lower count, which frees memory at no cost in throughput.",
        depends_on=tuple(unknown for unknown in others if unknown not in variant.values),
    )


def _alone(instances: tuple[Instance, ...], limits: tuple[ResourceLimit, ...]) -> System:
    return System({"model": ModelConfig(instances=instances)}, server=ServerConfig(True, limits))


def _run_at_once(instances: tuple[Instance, ...], limits: tuple[ResourceLimit, ...], behaviour: Behaviour) -> int:
    from stallproof.checks.harness.simulator import simulate

    requests = tuple(Request(f"r{index}", 0, "model", run_ms=1000) for index in range(len(instances)))
    return len(simulate(Scenario(_alone(instances, limits), requests, 500, behaviour=behaviour)).executions)


def _fit(instances: Sequence[Instance], totals: Mapping[Pool, int]) -> int:
    """How many get their resources, taken in order."""
    free, granted = Counter(totals), 0
    for instance in instances:
        if all(count <= free[pool] for pool, count in instance.needs.items()):
            free.subtract(instance.needs)
            granted += 1
    return granted


RULE = model_rule(ENTRY, _condition)
