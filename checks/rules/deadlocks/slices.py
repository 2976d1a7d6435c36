"""The graphs of a deployment, and the parts of it that can be analysed alone.

A *pool* is one resource on one device, or a global one. It is *contended* if all instances together need more than its
total. A *ring* is a strongly connected part of the call graph. A *knot* is a strongly connected part of a larger
graph: the calls, an edge from each callee to each contended pool that it needs, and an edge from each such pool to each
caller that can hold it. A *slice* is some models and all that they call, with the whole deployment's totals.

Whatever a slice does, the deployment does when only the slice gets traffic, so a hang in a slice is real. The reverse
holds for rings, and under greedy allocation for knots. It does not hold for the released limiter, whose one heap lets
an unrelated model keep a callee waiting.
"""

from collections import Counter
from collections.abc import Collection, Iterable

import networkx as nx

from stallproof.checks.rules.subsystems import flattened, slice_of
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import ModelConfig, Pool, System
from stallproof.spec.triton.releases import ReleaseTrait


def call_graph(system: System) -> "nx.DiGraph[str]":
    """An ensemble stands for its steps."""
    system = flattened(system)
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(system.models)
    graph.add_edges_from((caller, callee) for caller, callees in system.calls.items() for callee in callees)
    return graph


def rejects_calls(config: ModelConfig, behaviour: Behaviour) -> bool:
    """Whether a call that finds every instance busy is rejected in the end, which frees its caller."""
    if config.batching is None or not ReleaseTrait.TIMEOUT_SWEEP.is_in(behaviour.release):
        return False
    policy = config.batching.policy_of(config.batching.level_of(0))
    return bool(policy.timeout_us) and not policy.delay_on_timeout


def rings(system: System) -> list[list[str]]:
    """The groups of models that call each other in a ring."""
    graph = call_graph(system)
    groups = (sorted(group) for group in nx.strongly_connected_components(graph))
    return sorted(group for group in groups if len(group) > 1 or graph.has_edge(group[0], group[0]))


def demand(system: System) -> Counter[Pool]:
    """What all instances together need."""
    needed: Counter[Pool] = Counter()
    for config in system.models.values():
        for instance, count in Counter(config.instances).items():
            needed.update({pool: need * count for pool, need in instance.needs.items()})
    return needed


def contended(system: System) -> dict[Pool, list[str]]:
    """The pools that can run short, each with the models that draw on it. No other pool ever keeps anyone waiting."""
    totals = system.totals()
    users: dict[Pool, list[str]] = {pool: [] for pool, needed in demand(system).items() if needed > totals[pool]}
    for name, config in system.models.items():
        for pool in {
            pool for each in set(config.instances) for pool, need in each.needs.items() if need
        } & users.keys():
            users[pool].append(name)
    return users


def knots(system: System) -> list[tuple[list[str], list[str]]]:
    """The groups in which callers can hold what their callees need, each with the models of one short cycle in it.

    Under greedy allocation only these can hang.
    """
    graph: nx.DiGraph[str | Pool] = nx.DiGraph()
    graph.add_edges_from(call_graph(system).edges)
    called = {callee for callees in system.calls.values() for callee in callees}
    for pool, users in contended(system).items():
        graph.add_edges_from((name, pool) for name in users if name in called)
        graph.add_edges_from((pool, name) for name in users if system.calls.get(name))
    found = []
    for group in nx.strongly_connected_components(graph):
        pools = sorted((node for node in group if isinstance(node, tuple)), key=repr)
        if pools and len(group) > 1:
            paths = nx.single_source_shortest_path(graph, pools[0])
            ends = (name for name in graph.predecessors(pools[0]) if name in paths)
            cycle = min((paths[name] for name in ends), key=len, default=[])
            found.append((sorted(_models(group)), _models(cycle)))
    return sorted(found)


def _models(nodes: Iterable[str | Pool]) -> list[str]:
    return [node for node in nodes if isinstance(node, str)]


def without(system: System, names: Collection[str]) -> System:
    """The rest, once these models and all that call them get no traffic."""
    if not names:
        return system
    callers = call_graph(system).reverse()
    gone = {name for layer in nx.bfs_layers(callers, list(names)) for name in layer}
    return slice_of(system, [name for name in callers if name not in gone], system.totals())
