"""The lock-order graph, from the locks that the implementation takes while it is explored."""

from collections.abc import Iterator
from dataclasses import replace

import networkx as nx

from stallproof.checks.engines.explorer.benches import all_benches, with_requests
from stallproof.checks.engines.explorer.search import Search
from stallproof.checks.engines.task import Task, VerifyOptions, reached
from stallproof.impl.locks import Lock, LockLog
from stallproof.spec.properties import LOCK_ORDER, Situation
from stallproof.spec.results.verdicts import Engine, LockEdge, LockGraph, Result, Subject, Verdict
from stallproof.spec.triton.behaviour import Behaviour

REQUESTS = 2


def tasks(options: VerifyOptions) -> Iterator[Task]:
    bound = f"every run of up to {REQUESTS} requests on the explorer's benches"
    yield Task(Engine.LOCK_GRAPH, Subject.IMPLEMENTATION, bound, options.among([LOCK_ORDER.id]), options, _check)


def reference_lock_graph(behaviour: Behaviour) -> LockGraph:
    return _record(VerifyOptions(behaviour))[0]


def lock_graph(log: LockLog) -> LockGraph:
    """Cycles are sought between lock objects, since a merge holds two payloads' locks, and are shown by name."""
    objects: nx.DiGraph[Lock] = nx.DiGraph(log.edges)
    pairs = sorted({(held.name, taken.name) for held, taken in log.edges})
    knots = (objects.subgraph(component) for component in nx.strongly_connected_components(objects))
    cycles = {_named_cycle(knot) for knot in knots if knot.number_of_edges()}
    return LockGraph(
        tuple(LockEdge(held, taken) for held, taken in pairs if held != taken),
        tuple(sorted(cycles)),
        tuple(LockEdge(held, taken) for held, taken in pairs if held == taken),
    )


def _named_cycle(knot: "nx.DiGraph[Lock]") -> tuple[str, ...]:
    """The shortest cycle among the names of locks that lie on a cycle of objects."""
    names: nx.DiGraph[str] = nx.DiGraph(sorted({(held.name, taken.name) for held, taken in knot.edges}))
    cycles = [tuple(cycle[(first := cycle.index(min(cycle))) :] + cycle[:first]) for cycle in nx.simple_cycles(names)]
    return min(cycles, key=lambda cycle: (len(cycle) == 1, len(cycle), cycle))


def _record(options: VerifyOptions) -> tuple[LockGraph, set[Situation], str | None]:
    log = LockLog()
    seen: set[Situation] = set()
    for bench in all_benches():
        if bench.requests:
            searched = Search(with_requests(bench, REQUESTS), options, log).run(())
            seen |= searched.seen
            if searched.cut_short:
                return lock_graph(log), seen, searched.cut_short
    return lock_graph(log), seen, None


def _check(task: Task) -> list[Result]:
    graph, seen, cut_short = _record(task.options)
    if graph.cycles:
        cycle = " -> ".join((*graph.cycles[0], graph.cycles[0][0]))
        result = task.result(LOCK_ORDER.id, Verdict.VIOLATED, f"locks are taken in a cycle: {cycle}")
    elif cut_short:
        result = task.result(LOCK_ORDER.id, Verdict.UNKNOWN, f"The search stopped, as {cut_short}.")
    else:
        result = task.result(LOCK_ORDER.id, Verdict.EXHAUSTED)
    return [replace(result, reached=reached(LOCK_ORDER.id, seen), lock_graph=graph)]
