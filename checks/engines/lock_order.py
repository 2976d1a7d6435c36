"""The lock-order graph, from the locks that the implementation takes while it is explored.

The graph's nodes are lock objects, and an edge says that one was taken while another was held. A search keeps no
identity for objects that come and go, so all the locks of one name on those, such as the payloads', are one node.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import networkx as nx

from stallproof.checks.engines.explorer.benches import Bench, all_benches, with_requests
from stallproof.checks.engines.explorer.own_question import benches_for
from stallproof.checks.engines.explorer.search import Search, StateGraph
from stallproof.checks.engines.task import Task, VerifyOptions, reached
from stallproof.impl.locks import Lock, LockLog
from stallproof.spec.properties import LOCK_ORDER
from stallproof.spec.results.verdicts import Engine, LockEdge, LockGraph, Result, Subject, Verdict
from stallproof.spec.triton.behaviour import Behaviour

REFERENCE_REQUESTS = 2  # enough for every edge of the sound scheduler


def tasks(options: VerifyOptions) -> Iterator[Task]:
    """None where the explorer runs too, since its searches record the locks on their way."""
    for bench in () if options.explorer_records_locks else benches_for(options):
        properties = options.among([LOCK_ORDER.id])
        yield Task(Engine.LOCK_GRAPH, Subject.IMPLEMENTATION, bench.about, properties, options, partial(_search, bench))


def _search(bench: Bench, task: Task) -> list[Result]:
    log = LockLog()
    return [lock_result(task, log, Search(bench, task.options, log).run(()))]


def lock_result(task: Task, log: LockLog, searched: StateGraph) -> Result:
    graph = lock_graph(log)
    if graph.cycles:
        cycle = " -> ".join((*graph.cycles[0], graph.cycles[0][0]))
        result = task.result(LOCK_ORDER.id, Verdict.VIOLATED, f"locks are taken in a cycle: {cycle}")
    elif searched.cut_short:
        result = task.result(LOCK_ORDER.id, Verdict.UNKNOWN, f"The search stopped, as {searched.cut_short}.")
    else:
        result = task.result(LOCK_ORDER.id, Verdict.EXHAUSTED)
    return replace(result, reached=reached(LOCK_ORDER.id, searched.seen), lock_graph=graph)


def reference_lock_graph(behaviour: Behaviour) -> LockGraph:
    log = LockLog()
    for bench in all_benches():
        if bench.requests:
            Search(with_requests(bench, min(bench.requests, REFERENCE_REQUESTS)), VerifyOptions(behaviour), log).run(())
    return lock_graph(log)


def lock_graph(log: LockLog) -> LockGraph:
    """Cycles are sought between lock objects, since two instances each have a lock of one name, and shown by name."""
    passing: dict[str, Lock] = {}

    def node(lock: Lock) -> Lock:
        # A search gives each lasting object a class of its own.
        return passing.setdefault(lock.name, lock) if type(lock) is Lock else lock

    nested = ((node(held), node(taken), held is taken) for held, taken in log.edges)
    objects: nx.DiGraph[Lock] = nx.DiGraph(
        [(held, taken) for held, taken, again in nested if again or held is not taken]
    )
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
