"""Families of small systems. Two systems that differ only in the names of their models or pools count once."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations, product
from typing import NamedTuple

import networkx as nx

from stallproof.spec.triton.config import Instance, ModelConfig, Resource, ResourceLimit, ServerConfig, System
from stallproof.spec.triton.headroom import excesses

MODELS = "abcd"
POOLS = "RS"


class Sketch(NamedTuple):
    """A system in numbers."""

    pools: tuple[tuple[int, tuple[int, ...]], ...]  # each one's total, and each model's need of it
    calls: tuple[tuple[int, ...], ...]  # each model's callees, in the order of the calls
    doubled: int | None = None  # the model that has 2 instances

    def system(self) -> System:
        models = {}
        for model, name in enumerate(MODELS[: len(self.calls)]):
            needs = tuple(Resource(POOLS[p], of[model]) for p, (_, of) in enumerate(self.pools) if of[model])
            models[name] = ModelConfig(instances=(Instance(needs),) * (2 if model == self.doubled else 1))
        calls = {MODELS[m]: tuple(MODELS[each] for each in callees) for m, callees in enumerate(self.calls) if callees}
        limits = tuple(ResourceLimit(POOLS[p], total) for p, (total, _) in enumerate(self.pools))
        return System(models, calls, ServerConfig(True, limits))

    def canonical(self) -> Hashable:
        """The same for all its renamings."""
        return min(
            (
                tuple(sorted((total, tuple(needs[m] for m in order)) for total, needs in self.pools if any(needs))),
                tuple(tuple(map(order.index, self.calls[m])) for m in order),
                -1 if self.doubled is None else order.index(self.doubled),
            )
            for order in permutations(range(len(self.calls)))
        )


@dataclass(frozen=True)
class Family:
    about: str
    models: int
    totals: Sequence[tuple[int, ...]]  # each choice of the pools' totals
    with_calls: bool = True
    doubled: bool = False  # one model has 2 instances
    backlog: int = 0  # how many clients' requests may be queued behind busy instances

    def sketches(self) -> Iterator[Sketch]:
        """Every need up to each total, and every graph of calls without a ring. The simplest graphs come first."""
        pairs = list(combinations(range(self.models), 2)) if self.with_calls else []
        for edges in (each for count in range(len(pairs) + 1) for each in combinations(pairs, count)):
            calls = tuple(tuple(callee for caller, callee in edges if caller == m) for m in range(self.models))
            for totals in self.totals:
                for needs in product(*(product(range(total + 1), repeat=self.models) for total in totals)):
                    for doubled in range(self.models) if self.doubled else (None,):
                        yield Sketch(tuple(zip(totals, needs, strict=True)), calls, doubled)

    def systems(self, with_hold_and_wait: bool) -> list[tuple[System, int]]:
        """Those in which need plus headroom is within the totals, each with the number of its renamings."""
        alike: dict[Hashable, list[Sketch]] = {}
        for sketch in self.sketches():
            alike.setdefault(sketch.canonical(), []).append(sketch)
        systems = ((sketches[0].system(), len(sketches)) for sketches in alike.values())
        return [
            (system, count)
            for system, count in systems
            if not any(excesses(system)) and (with_hold_and_wait or not has_hold_and_wait(system))
        ]


def has_hold_and_wait(system: System) -> bool:
    """Whether calls and the pools that can run short form a cycle: callers may hold what their callees need."""
    demand: Counter[object] = Counter()
    for instance in (each for config in system.models.values() for each in config.instances):
        demand.update(instance.needs)
    short = {pool for pool, total in system.totals().items() if demand[pool] > total}
    called = {callee for callees in system.calls.values() for callee in callees}
    graph: nx.DiGraph[object] = nx.DiGraph(_call_edges(system))
    for name, config in system.models.items():
        for pool in short & config.instances[0].needs.keys():
            graph.add_edges_from([(name, pool)] if name in called else [])
            graph.add_edges_from([(pool, name)] if name in system.calls else [])
    return not nx.is_directed_acyclic_graph(graph)


def _call_edges(system: System) -> Iterable[tuple[str, str]]:
    return [(caller, callee) for caller, callees in system.calls.items() for callee in callees]


ONE_POOL = Family("3 models and 1 resource of up to 2", 3, [(1,), (2,)])
TWO_POOLS = Family("3 models and 2 resources of 1", 3, [(1, 1)])
TWO_INSTANCES = Family(
    "2 models, one with 2 instances, and 1 resource of up to 2", 2, [(1,), (2,)], doubled=True, backlog=1
)
FOUR_MODELS = Family("4 models that make no calls and 1 resource of 1", 4, [(1,)], with_calls=False)
CAMPAIGN = Family("3 models and 2 resources of up to 2", 3, list(product((1, 2), repeat=2)))
