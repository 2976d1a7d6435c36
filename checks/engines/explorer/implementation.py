"""The explorer on the implementation: each bench is one task."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial

from stallproof.checks.engines.explorer.benches import Bench, Reduction, all_benches
from stallproof.checks.engines.explorer.liveness import LIVENESS, WEAK_FAIRNESS, endless_wait
from stallproof.checks.engines.explorer.refinement import refinement_of, unmatched_step
from stallproof.checks.engines.explorer.search import Search
from stallproof.checks.engines.explorer.shortest import shortest_moves
from stallproof.checks.engines.task import Brief, Task, reached
from stallproof.checks.harness.counterexample import counterexample
from stallproof.checks.harness.stepped import Driver, Move
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.verdicts import Engine, Result, Subject, Verdict

TIME = "Time moves in ticks, and any thread may be late by any number of them."


def tasks(brief: Brief) -> Iterator[Task]:
    for bench in all_benches(brief.instances):
        if brief.allocator is None or bench.system.server.limiter_on:
            yield task_for(bench, brief)


def task_for(bench: Bench, brief: Brief) -> Task:
    properties = brief.among(each.id for each in bench.properties)
    return Task(Engine.EXPLORER, Subject.IMPLEMENTATION, bench.about, properties, brief, partial(_explore, bench))


def _explore(bench: Bench, task: Task) -> list[Result]:
    live = [name for name in task.properties if name in LIVENESS]
    observers: list[Callable[[Driver], Hashable]] = [LIVENESS[name].waiting for name in live]
    if refinement := refinement_of(bench, task.brief):
        observers.append(refinement.abstraction)
    invariants = [PROPERTIES[name] for name in task.properties if PROPERTIES[name].broken]
    search = Search(bench, task.brief)
    graph = search.run(invariants, observers, to_the_end=len(invariants) < len(task.properties))
    unmatched = refinement and unmatched_step(graph, len(live), refinement)

    def verdict(name: str) -> Result:
        if name in graph.broken:
            # A reduced search takes steps that the violation does not need, or wakes the batcher for no reason.
            exact = bench.reductions in (Reduction.NONE, Reduction.SYMMETRY)
            moves = graph.broken[name] if exact else shortest_moves(bench, task.brief, name)
            return _violated(bench, task, name, moves, [])
        if graph.cut_short:
            return task.result(name, Verdict.UNKNOWN, f"The search stopped, as {graph.cut_short}.")
        if name in live and (lasso := endless_wait(graph, live.index(name), LIVENESS[name])):
            return _violated(bench, task, name, lasso[0], [] if LIVENESS[name].barred else lasso[1])
        detail = f"{len(graph.edges):,} states"
        if refinement and name in refinement.properties:
            if unmatched:
                return task.result(
                    name, Verdict.UNKNOWN, f"It does not refine the {refinement.name} protocol: {unmatched}."
                )
            detail += f", which refine the {refinement.name} protocol"
        return task.result(name, Verdict.EXHAUSTED, detail)

    return [
        replace(
            verdict(name),
            assumptions=(*[TIME] * search.timed, *([WEAK_FAIRNESS, LIVENESS[name].fairness] if name in live else [])),
            reached=reached(name, search.driver.situations.seen),
        )
        for name in task.properties
    ]


def _violated(bench: Bench, task: Task, name: str, moves: list[Move] | None, loop: list[Move]) -> Result:
    run = None if moves is None else counterexample(task.brief.setup(bench.system), name, moves, loop)
    if run is None or (violation := run.violation(name)) is None:
        return task.result(name, Verdict.UNKNOWN, "The search met a violation, and no run that replays confirmed it.")
    return replace(task.result(name, Verdict.VIOLATED, violation.message), counterexample=run)
