"""The explorer on the implementation: each bench is one task."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial

from stallproof.checks.engines.allocators.engine import allocator_tasks
from stallproof.checks.engines.explorer.benches import Bench, Reduction
from stallproof.checks.engines.explorer.liveness import WEAK_FAIRNESS, endless_wait
from stallproof.checks.engines.explorer.own_question import benches_for
from stallproof.checks.engines.explorer.refinement import refinement_of, unmatched_step
from stallproof.checks.engines.explorer.search import Search
from stallproof.checks.engines.explorer.shortest import shortest_moves
from stallproof.checks.engines.lock_order import lock_result
from stallproof.checks.engines.task import Task, VerifyOptions, reached
from stallproof.checks.harness.counterexample import counterexample
from stallproof.checks.harness.stepped import Driver, Move
from stallproof.impl.locks import LockLog
from stallproof.spec.properties import LOCK_ORDER, NO_STARVATION, PROPERTIES, Property
from stallproof.spec.results.verdicts import Engine, Result, Subject, Verdict

TIME = (
    "Time moves in jumps that each end a sleep, a delay or a timeout, and any thread may be late by any number of them."
)


def tasks(options: VerifyOptions) -> Iterator[Task]:
    for bench in benches_for(options):
        task = task_for(bench, options)
        if options.allocator and bench.rank_spread:  # it supposes that only the order of ranks matters
            task = replace(task, properties=tuple(name for name in task.properties if name != NO_STARVATION.id))
        yield task
    if options.scenario is None:
        yield from allocator_tasks(options)


def task_for(bench: Bench, options: VerifyOptions) -> Task:
    judged = (*bench.properties, LOCK_ORDER) if options.explorer_records_locks else bench.properties
    properties = options.among(each.id for each in judged)
    return Task(Engine.EXPLORER, Subject.IMPLEMENTATION, bench.about, properties, options, partial(_explore, bench))


def _explore(bench: Bench, task: Task) -> list[Result]:
    properties = [PROPERTIES[name] for name in task.properties if name != LOCK_ORDER.id]
    locks = LockLog() if LOCK_ORDER.id in task.properties else None
    observers: list[Callable[[Driver], Hashable]] = []
    refinement = refinement_of(bench, task.options)
    refined = [each for each in refinement.properties if each in properties] if refinement else []
    if refinement and refined:
        observers.append(refinement.abstraction)
    graph = Search(bench, task.options, locks).run(properties, observers, to_the_end=locks is not None)
    unmet = [situation.value for situation in bench.reaches if situation not in graph.seen]

    def verdict(checked: Property) -> Result:
        name = checked.id
        if name in graph.broken:
            # A reduced search takes steps that the violation does not need, or wakes the batcher for no reason.
            exact = bench.reductions in Reduction.SYMMETRY | Reduction.TIMERS_AT_ONCE
            moves = graph.broken[name]
            if not exact and moves:
                moves = shortest_moves(bench, task.options, name) or moves
            return _violated(bench, task, name, moves, [])
        if graph.cut_short:
            return task.result(name, Verdict.UNKNOWN, f"The search stopped, as {graph.cut_short}.")
        if (wait := checked.wait) and (lasso := endless_wait(graph, checked, wait)):
            return _violated(bench, task, name, lasso[0], [] if wait.clients_stop else lasso[1])
        if unmet:
            why = f"No run reached {' or '.join(unmet)}, which this search is there to show."
            return task.result(name, Verdict.UNKNOWN, why)
        detail = f"{len(graph.edges):,} states"
        if refinement and checked in refined:
            protocol = f"the {refinement.protocol.name} protocol"
            if unmatched := unmatched_step(graph, 0, refinement):
                return task.result(name, Verdict.UNKNOWN, f"It does not refine {protocol}: {unmatched}.")
            detail += f", which refine {protocol}"
        return task.result(name, Verdict.EXHAUSTED, detail)

    def assumptions(checked: Property) -> Iterator[str]:
        if graph.timed:
            yield TIME
        if checked.wait:
            yield from (WEAK_FAIRNESS, checked.wait.fairness)

    return [
        replace(
            verdict(each),
            assumptions=tuple(assumptions(each)),
            reached=reached(each.id, graph.seen),
            states=len(graph.facts),
        )
        for each in properties
    ] + ([lock_result(task, locks, graph)] if locks else [])


def _violated(bench: Bench, task: Task, name: str, moves: list[Move], loop: list[Move]) -> Result:
    run = counterexample(task.options.setup(bench.system), name, moves, loop)
    if run is None or (violation := run.violation(name)) is None:
        return task.result(name, Verdict.UNKNOWN, "The search met a violation, and no run that replays confirmed it.")
    return replace(task.result(name, Verdict.VIOLATED, violation.message), counterexample=run)
