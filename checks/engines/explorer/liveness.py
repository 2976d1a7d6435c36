"""Liveness, by fair cycles in the state graph.

Fairness is weak: a thread whose step stays on offer takes it at last, so every execution ends, and time passes.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import networkx as nx

from stallproof.checks.engines.explorer.search import SENDING, TICKING, Edge, StateGraph
from stallproof.checks.harness.snapshots import batcher_views
from stallproof.checks.harness.stepped import Driver, Move
from stallproof.spec.properties import DEADLOCK_FREEDOM, NO_LOST_WAKEUP, NO_STARVATION, sleeps_on_work


@dataclass(frozen=True)
class Liveness:
    waiting: Callable[[Driver], tuple[str, ...]]  # names whatever must not go on waiting for ever
    barred: tuple[str, ...]  # the labels of the steps that must not be needed to end that wait
    fairness: str


def _unanswered(driver: Driver) -> tuple[str, ...]:
    return ("a request",) if driver.context.unanswered else ()


def _oversleeping(driver: Driver) -> tuple[str, ...]:
    views = batcher_views(driver.scheduler.models.values())
    return tuple(view.name for view in views if sleeps_on_work(view))


def _staged(driver: Driver) -> tuple[str, ...]:
    limiter = driver.scheduler.limiter
    return tuple(instance.name for instance in limiter.staged) if limiter else ()


WEAK_FAIRNESS = "A thread whose step stays on offer takes it at last, so every execution ends."
LIVENESS = {
    DEADLOCK_FREEDOM.id: Liveness(_unanswered, (SENDING,), "For deadlock-freedom, time passes and clients may stop."),
    NO_LOST_WAKEUP.id: Liveness(
        _oversleeping, (SENDING, TICKING), "For no-lost-wakeup, no request or timer may be relied on."
    ),
    NO_STARVATION.id: Liveness(_staged, (), "For no-starvation, clients may send for ever."),
}


def endless_wait(graph: StateGraph, observer: int, liveness: Liveness) -> tuple[list[Move], list[Move]] | None:
    """A shortest way into a fair cycle on which something waits throughout, and a tour of that cycle."""
    states_of: dict[Hashable, set[int]] = defaultdict(set)
    for state, facts in enumerate(graph.facts):
        waiting = facts[observer]
        assert isinstance(waiting, tuple)
        for name in waiting:
            states_of[name].add(state)
    lassos = [lasso for states in states_of.values() if (lasso := _fair_cycle(graph, states, liveness.barred))]
    if not lassos:
        return None
    entry, tour = min(lassos, key=lambda lasso: lasso[0])
    return graph.path_to(entry), [move for edge in tour for move in edge.moves]


def _fair_cycle(graph: StateGraph, states: set[int], barred: tuple[str, ...]) -> tuple[int, list[Edge]] | None:
    def owed(state: int) -> set[str]:
        return {edge.label for edge in graph.edges[state]} - {SENDING, *barred}

    within: nx.DiGraph[int] = nx.DiGraph()
    within.add_nodes_from(states)
    inner = {s: [e for e in graph.edges[s] if e.target in states and e.label not in barred] for s in states}
    within.add_edges_from((s, e.target, {"edge": e}) for s in states for e in inner[s] if e.target is not None)
    for component in sorted(nx.strongly_connected_components(within), key=min):
        steps = [(s, edge) for s in sorted(component) for edge in inner[s] if edge.target in component]
        always_owed = set.intersection(*map(owed, component))
        if always_owed <= {edge.label for _, edge in steps}:
            return min(component), _tour(within.subgraph(component), steps, owed)
    return None


def _tour(component: "nx.DiGraph[int]", steps: list[tuple[int, Edge]], owed: Callable[[int], set[str]]) -> list[Edge]:
    """A closed walk on which each step that is owed at its start is taken, or is no longer on offer."""
    entry = here = min(component)
    tour: list[Edge] = []
    still_owed = owed(entry)
    while steps and (still_owed or not tour):
        paths = nx.single_source_shortest_path(component, here)
        helpful = [
            (s, e)
            for s, e in steps
            if e.target is not None and (not still_owed or still_owed - (owed(e.target) - {e.label}))
        ]
        source, edge = min(helpful, key=lambda step: len(paths[step[0]]))
        for taken in (*_edges(component, paths[source]), edge):
            assert taken.target is not None
            tour.append(taken)
            here = taken.target
            still_owed &= owed(here) - {taken.label}
    return [*tour, *_edges(component, nx.shortest_path(component, here, entry))]


def _edges(component: "nx.DiGraph[int]", path: list[int]) -> list[Edge]:
    return [component.edges[pair]["edge"] for pair in nx.utils.pairwise(path)]
