"""Finds runs in which something waits for ever, as fair cycles in the state graph.

A step is *owed* in a state if it is on offer there. Clients owe nothing. A cycle is *fair* if no step is owed all the
way round it and never taken: so a thread whose step stays on offer takes it at last, every execution ends, and time
passes. Among the states in which one thing waits, a fair cycle exists exactly if one of their strongly connected
components takes, inside itself, every step that is owed in all its states. A state that owes nothing is such a
component, and there the run comes to rest.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Protocol, TypeVar

import networkx as nx

from stallproof.checks.engines.explorer.search import StateGraph
from stallproof.checks.engines.explorer.space import SENDING, TICKING
from stallproof.checks.harness.stepped import Move
from stallproof.spec.properties import EndlessWait, Property

WEAK_FAIRNESS = "A thread that could go on is not held up for ever, so every execution ends."


class Labelled(Protocol):
    @property
    def label(self) -> str:
        """Who moves."""


_Edge = TypeVar("_Edge", bound=Labelled)
_Step = tuple[int, _Edge, int]


def endless_wait(graph: StateGraph, checked: Property, wait: EndlessWait) -> tuple[list[Move], list[Move]] | None:
    """A shortest way into a fair cycle on which something waits throughout, and a tour of that cycle."""
    barred = {label for label, stops in ((SENDING, wait.clients_stop), (TICKING, wait.timers_stop)) if stops}
    lassos = [lasso for states in graph.waiting[checked].values() if (lasso := fair_cycle(graph.edges, states, barred))]
    if not lassos:
        return None
    entry, tour = min(lassos, key=lambda lasso: lasso[0])
    return graph.path_to(entry), [move for transition in tour for move in transition.moves]


def fair_cycle(
    edges: Sequence[Sequence[tuple[_Edge, int | None]]], states: set[int], barred: set[str]
) -> tuple[int, list[_Edge]] | None:
    """The first state of a fair cycle among `states`, and a tour of it. An edge to None is owed, and is not taken."""
    excused = {SENDING, *barred}

    def owed(state: int) -> set[str]:
        return {transition.label for transition, _ in edges[state]} - excused

    def steps_within(component: set[int]) -> list[_Step[_Edge]]:
        return [
            (source, transition, target)
            for source in sorted(component)
            for transition, target in edges[source]
            if target is not None and target in component and transition.label not in barred
        ]

    def fair(component: set[int]) -> bool:
        if len(component) == 1:  # nearly all are, and nearly all of those owe a step that leaves
            (state,) = component
            if state not in successors[state]:
                return not owed(state)
        always_owed = set.intersection(*map(owed, component))
        return always_owed <= {transition.label for _, transition, _ in steps_within(component)}

    successors = {
        state: [to for step, to in edges[state] if to is not None and to in states and step.label not in barred]
        for state in states
    }
    found = min(filter(fair, _components(successors)), key=min, default=None)
    return None if found is None else (min(found), _tour(min(found), steps_within(found), owed))


def _components(successors: Mapping[int, list[int]]) -> Iterator[set[int]]:
    """The strongly connected components, by the path-based algorithm. Building a networkx graph would cost more."""
    depth: dict[int, int] = {}  # a state's place on `pending`, or -1 once its component is known
    pending: list[int] = []
    roots: list[int] = []
    path = [(-1, iter(successors))]
    while path:
        for state in path[-1][1]:
            if (place := depth.get(state)) is None:
                depth[state] = len(pending)
                roots.append(len(pending))
                pending.append(state)
                path.append((state, iter(successors[state])))
                break
            while 0 <= place < roots[-1] if roots else False:
                roots.pop()
        else:
            state = path.pop()[0]
            if roots and depth[state] == roots[-1]:
                component = pending[roots.pop() :]
                del pending[-len(component) :]
                depth.update(dict.fromkeys(component, -1))
                yield set(component)


def _tour(entry: int, steps: list[_Step[_Edge]], owed: Callable[[int], set[str]]) -> list[_Edge]:
    """A closed walk on which each step that is owed at its start is taken, or is no longer on offer."""
    component: nx.DiGraph[int] = nx.DiGraph()
    component.add_node(entry)
    component.add_edges_from((source, target, {"by": transition}) for source, transition, target in steps)

    def along(path: list[int]) -> list[_Step[_Edge]]:
        return [(source, component.edges[source, target]["by"], target) for source, target in pairwise(path)]

    here, still_owed = entry, owed(entry)
    tour: list[_Step[_Edge]] = []
    while steps and (still_owed or not tour):
        paths = nx.single_source_shortest_path(component, here)
        helpful = [step for step in steps if not still_owed or still_owed - (owed(step[2]) - {step[1].label})]
        nearest = min(helpful, key=lambda step: len(paths[step[0]]))
        for step in (*along(paths[nearest[0]]), nearest):
            tour.append(step)
            here = step[2]
            still_owed &= owed(here) - {step[1].label}
    return [transition for _, transition, _ in (*tour, *along(nx.shortest_path(component, here, entry)))]
