"""The scheduler's lock-order graph, from the summaries of every function in a checkout.

An *edge* A -> B says that some path takes the mutex B while it holds A. A function is read once for each *context*: the
mutexes and callbacks that a caller passes it, and the recursive mutexes that the caller holds. A reading gives a
*summary*: what the function takes, keeps and releases. At a call, the callee's summary stands in for its body, and adds
an edge from each mutex held there to each that the callee takes. Summaries start empty. When one changes, the contexts
that used it are read again, until none changes. The graph is the edges of the contexts that can be reached.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import networkx

from stallproof.checks.audit.source_locks.checkout import Checkout
from stallproof.checks.audit.source_locks.expressions import evaluate
from stallproof.checks.audit.source_locks.frame import FunctionReading
from stallproof.checks.audit.source_locks.holding import HeldLocks
from stallproof.checks.audit.source_locks.index import NameIndex
from stallproof.checks.audit.source_locks.model import CppFunction, WrittenType
from stallproof.checks.audit.source_locks.program import CallContext, LockSummary, Program, Unfollowed
from stallproof.checks.audit.source_locks.scope import is_scheduler_file
from stallproof.checks.audit.source_locks.statements import BodyWalk
from stallproof.checks.audit.source_locks.syntax import line_of
from stallproof.spec.results.verdicts import LockEdge, LockGraph

MAX_READINGS = 200  # of one function in one context; Triton's settle within a few dozen


def source_lock_graph(checkout: Checkout) -> tuple[LockGraph, list[Unfollowed]]:
    program = Program(NameIndex(checkout.trees), checkout.macros)
    _store_default_values(program)
    _solve(program)
    summaries = _reachable(program)
    unshared = _unshared_mutexes(summaries)
    in_scheduler = [summary for context, summary in summaries.items() if is_scheduler_file(context.function.file)]
    ours = {name for summary in in_scheduler for name in summary.own_locks} - unshared
    edges = _one_for_each_pair(
        edge for summary in summaries.values() for edge in summary.edges if not {edge.held, edge.taken} & unshared
    )
    graph = networkx.DiGraph((edge.held, edge.taken) for edge in edges)
    # Other locks matter where the scheduler waits for them, or where they close a cycle through its own.
    entangled = {name for group in networkx.strongly_connected_components(graph) if group & ours for name in group}
    edges = tuple(edge for edge in edges if edge.held in ours or {edge.held, edge.taken} <= entangled)
    same_name = _one_for_each_pair(
        edge for summary in summaries.values() for edge in summary.same_name if edge.held in ours
    )
    return LockGraph(edges, _cycles(edges), same_name), checkout.gaps + _relevant_gaps(summaries, ours)


def _store_default_values(program: Program) -> None:
    """A member or a global can be given a callback where it is declared."""
    for record in (program.index.top, *program.index.records):
        for member, (file, value) in record.initialisers.items():
            place = program.index.member_name(record, member)
            frame = FunctionReading(
                program, CallContext(CppFunction(place, file, value, record, [], WrittenType(None, None, record), None))
            )
            program.store(place, evaluate(frame, value))


def _solve(program: Program) -> None:
    for function in program.index.functions:
        program.summary(CallContext(function))
    readings: Counter[CallContext] = Counter()
    while program.pending:
        context = next(iter(program.pending))
        del program.pending[context]
        readings[context] += 1
        function = context.function
        if readings[context] > MAX_READINGS:
            gap = Unfollowed(function.file, line_of(function.node), f"the reading of `{function.name}` did not settle")
            program.summaries[context].gaps.append(gap._replace(hides_a_lock=True))
        elif function.body:
            try:
                program.record(context, BodyWalk(FunctionReading(program, context)).summary())
            except RecursionError:
                gap = Unfollowed(
                    function.file, line_of(function.node), f"`{function.name}` is nested too deeply to read"
                )
                program.record(context, LockSummary(gaps=[gap._replace(hides_a_lock=True)]))


def _reachable(program: Program) -> dict[CallContext, LockSummary]:
    """A function that the checkout calls counts as it is called there. Any other may be called with nothing held."""
    summaries = program.summaries
    called = {callee.function for summary in summaries.values() for callee in summary.calls}
    called -= {function for summary in summaries.values() for function in summary.threads}
    plain = [context for context in summaries if context == CallContext(context.function)]
    reached: dict[CallContext, LockSummary] = {}
    seen: set[CppFunction] = set()
    for root in sorted(plain, key=lambda context: context.function in called):
        pending = [] if root.function in called and root.function in seen else [root]
        while pending:
            context = pending.pop()
            if context not in reached:
                reached[context] = summaries[context]
                seen.add(context.function)
                pending += summaries[context].calls
    return reached


def _unshared_mutexes(summaries: dict[CallContext, LockSummary]) -> set[str]:
    """Local mutexes that only their own function takes. No other thread can wait for one."""
    declared = {name for summary in summaries.values() for name in summary.local_mutexes}
    return declared - {name for summary in summaries.values() for name in summary.own_locks - summary.local_mutexes}


def _relevant_gaps(summaries: dict[CallContext, LockSummary], ours: set[str]) -> list[Unfollowed]:
    """A call that is made with no lock of the scheduler's held adds no edge from one, whatever it does."""
    inherited: dict[CallContext, frozenset[str]] = dict.fromkeys(summaries, frozenset())

    def held(context: CallContext, holding: HeldLocks) -> frozenset[str]:
        return (inherited[context] - holding.released) | (holding.names & ours)

    pending = list(summaries)
    while pending:
        caller = pending.pop()
        for callee, holding in summaries[caller].calls.items():
            if more := held(caller, holding) - inherited[callee]:
                inherited[callee] |= more
                pending.append(callee)
    return [
        gap
        for context, summary in summaries.items()
        for gap in summary.gaps
        if held(context, gap.holding) or (gap.hides_a_lock and is_scheduler_file(gap.file))
    ]


def _one_for_each_pair(edges: Iterable[LockEdge]) -> tuple[LockEdge, ...]:
    """Keeps the most direct witness of each edge."""
    chosen: dict[tuple[str, str], LockEdge] = {}
    for edge in sorted(edges, key=lambda edge: (edge.held, edge.taken, len(edge.via), edge.file, edge.line, edge.via)):
        chosen.setdefault((edge.held, edge.taken), edge)
    return tuple(chosen.values())


def _cycles(edges: Iterable[LockEdge]) -> tuple[tuple[str, ...], ...]:
    """The shortest cycles. One inversion also closes many longer ones, which share an edge with it and add nothing."""
    graph = networkx.DiGraph((edge.held, edge.taken) for edge in edges)
    candidates = set()
    for held, taken in graph.edges:
        if networkx.has_path(graph, taken, held):
            path = networkx.shortest_path(graph, taken, held)
            first = path.index(min(path))
            candidates.add((*path[first:], *path[:first]))
    cycles = []
    shortest: dict[tuple[str, str], int] = {}
    for cycle in sorted(candidates, key=lambda cycle: (len(cycle), cycle)):
        steps = list(pairwise((*cycle, cycle[0])))
        if all(shortest.get(step, len(cycle)) == len(cycle) for step in steps):
            cycles.append(cycle)
            shortest.update(dict.fromkeys(steps, len(cycle)))
    return tuple(cycles)
