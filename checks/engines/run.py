"""`verify`: hands the engines' tasks to an executor, and draws one conclusion from their results."""

import importlib
import logging
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple, replace
from itertools import chain

from stallproof.checks.engines.task import OUT_OF_TIME, Task, VerifyOptions
from stallproof.checks.harness.crashes import crash_of, endless_steps_raised
from stallproof.jobs.executor import Executor
from stallproof.spec.errors import InputError
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.verdicts import Engine, LockGraph, Result, Subject, Verdict

log = logging.getLogger(__name__)

# The modules that make tasks, quickest first, so that a short budget decides the most. Each is imported on use.
ENGINES = {
    (Engine.Z3, Subject.IMPLEMENTATION): "stallproof.checks.engines.proofs.engine",
    (Engine.EXPLORER, Subject.PROTOCOL): "stallproof.checks.engines.explorer.protocols",
    (Engine.EXPLORER, Subject.IMPLEMENTATION): "stallproof.checks.engines.explorer.implementation",
    (Engine.LOCK_GRAPH, Subject.IMPLEMENTATION): "stallproof.checks.engines.lock_order",
    (Engine.HYPOTHESIS, Subject.IMPLEMENTATION): "stallproof.checks.engines.sampling.engine",
}
_OF_SCENARIOS = ((Engine.EXPLORER, Subject.IMPLEMENTATION), (Engine.LOCK_GRAPH, Subject.IMPLEMENTATION))
INTERRUPTED = "Ctrl-C ended the run"


def plan(
    variants: Sequence[VerifyOptions], engines: Collection[Engine] = (), subjects: Collection[Subject] = ()
) -> list[Task]:
    chosen = [pair for pair in ENGINES if pair[0] in (engines or Engine) and pair[1] in (subjects or Subject)]
    both = all(pair in chosen for pair in _OF_SCENARIOS)
    return [
        task
        for pair in chosen
        for options in variants
        if options.scenario is None or pair in _OF_SCENARIOS
        for task in importlib.import_module(ENGINES[pair]).tasks(replace(options, explorer_records_locks=both))
        if task.properties
    ]


def run_task(task: Task) -> list[Result]:
    if task.options.out_of_time:
        return _not_run(task, OUT_OF_TIME)
    started = time.perf_counter()
    try:
        with endless_steps_raised(task.options.instances or 0):
            results = task.work(task)
    except Exception as error:
        if task.options.allocator and isinstance(error, InputError):
            raise
        crash = crash_of(error)
        results = _not_run(task, f"the code failed at {crash.where} ({crash.what})")
    return [replace(result, seconds=(time.perf_counter() - started) / len(results)) for result in results]


def run_tasks(tasks: Sequence[Task], executor: Executor) -> tuple[list[Result], str | None]:
    """One result for each property, engine, subject and behaviour, and why the run ended early, if it did."""
    done: dict[int, list[Result]] = {}
    stopped = None
    try:
        for index, results in executor.map(run_task, tasks, "Verifying"):
            done[index] = results
            log.info("%d of %d: %s has searched %s", len(done), len(tasks), tasks[index].engine, tasks[index].bound)
    except KeyboardInterrupt:
        stopped = INTERRUPTED
    every = [done.get(index) or _not_run(task, INTERRUPTED) for index, task in enumerate(tasks)]
    if not stopped and any(OUT_OF_TIME in result.detail for result in chain(*every)):
        stopped = OUT_OF_TIME
    return combined(chain(*every), own_system=any(task.options.scenario for task in tasks)), stopped


def combined(results: Iterable[Result], own_system: bool = False) -> list[Result]:
    """On a user's own system, that no run meets what a property speaks of is an answer too."""
    groups: dict[tuple[object, ...], list[Result]] = {}
    for each in results:
        groups.setdefault((each.property, each.behaviour, each.engine, each.subject), []).append(each)
    order = list(PROPERTIES)
    joined = _without_contradicted_proofs([_joined(parts, own_system) for parts in groups.values()])
    return sorted(joined, key=lambda result: (order.index(result.property), result.behaviour))


def _without_contradicted_proofs(results: list[Result]) -> list[Result]:
    """A proof has hypotheses about the code around it, and the other engines are what checks them."""
    broken = {
        (each.property, each.behaviour): each.engine
        for each in results
        if each.verdict is Verdict.VIOLATED and each.subject is Subject.IMPLEMENTATION
    }
    for index, each in enumerate(results):
        if each.verdict is Verdict.PROVED and (engine := broken.get((each.property, each.behaviour))):
            detail = f"Each step is proved, but a hypothesis must be false, since {engine} found a violation."
            results[index] = replace(each, verdict=Verdict.UNKNOWN, detail=detail)
    return results


def conclusion(
    results: Sequence[Result], side_by_side: bool, named: Collection[str], must_find: bool = True
) -> tuple[int, str]:
    """The exit code, and a sentence. Side by side, released Triton must show its known faults and no others."""
    counted = [each for each in results if not each.trade_off or each.property in named]
    known = [each for each in counted if side_by_side and not each.behaviour and PROPERTIES[each.property].cured_by]

    def having(verdict: Verdict, among: Iterable[Result]) -> list[str]:
        return list(dict.fromkeys(each.property for each in among if each.verdict is verdict))

    rest = [each for each in counted if each not in known]
    if violated := having(Verdict.VIOLATED, rest):
        return 1, f"Violated: {', '.join(violated)}."
    found = having(Verdict.VIOLATED, known)
    unfound = [each for each in known if each.property not in found]
    if unknown := having(Verdict.UNKNOWN, [*rest, *unfound]):
        return 3, f"No unexpected violation, but not all was decided: {', '.join(unknown)}."
    if unfound and must_find:
        return (
            1,
            f"Known faults of released Triton were not found: {', '.join(dict.fromkeys(e.property for e in unfound))}.",
        )
    if found:
        return (
            0,
            "Each known fault is found in released Triton, and is gone with the patches."
            if not unfound
            else "Each fault that this release has is gone with the patches.",
        )
    return 0, "No violation, within the bounds shown."


def _not_run(task: Task, why: str) -> list[Result]:
    return [task.result(name, Verdict.UNKNOWN, f"It was not finished, as {why}.") for name in task.properties]


def _reading_effort(result: Result) -> tuple[bool, int]:
    """The counterexample to show is the shortest, but one that any client can cause comes before bound payloads."""
    if result.counterexample is None or (violation := result.counterexample.violation(result.property)) is None:
        return True, 0
    return any(each.instance is not None for each in result.counterexample.scenario.requests), violation.step


def _all_locks(graphs: Sequence[LockGraph]) -> LockGraph:
    edges = sorted({edge for graph in graphs for edge in graph.edges + graph.same_name}, key=astuple)
    return LockGraph(
        tuple(edge for edge in edges if edge.held != edge.taken),
        tuple(sorted({cycle for graph in graphs for cycle in graph.cycles})),
        tuple(edge for edge in edges if edge.held == edge.taken),
    )


def _joined(parts: list[Result], own_system: bool) -> Result:
    def union(values: Iterable[Iterable[str]]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(chain.from_iterable(values)))

    seconds, reached = round(sum(each.seconds for each in parts), 3), union(each.reached for each in parts)
    counts = [each.states for each in parts if each.states is not None]
    states = sum(counts) if counts else None
    graphs = [each.lock_graph for each in parts if each.lock_graph]
    locks = _all_locks(graphs) if graphs else None
    for verdict in (Verdict.VIOLATED, Verdict.UNKNOWN):
        if failed := [part for part in parts if part.verdict is verdict]:
            held = [part for part in parts if part.verdict is Verdict.EXHAUSTED and part.reached]
            result = replace(min(failed, key=_reading_effort), held_on=union(each.searches for each in held))
            return replace(result, seconds=seconds, reached=reached, states=states, lock_graph=locks)
    searches, assumptions = union(each.searches for each in parts), union(each.assumptions for each in parts)
    result = replace(parts[0], bound="; ".join(searches), searches=searches, assumptions=assumptions)
    result = replace(result, seconds=seconds, reached=reached, states=states, lock_graph=locks)
    result = replace(result, detail="; ".join(each.detail for each in parts if each.detail))
    if reached or own_system:
        return result
    wanted = " or ".join(PROPERTIES[result.property].speaks_of)
    return replace(result, verdict=Verdict.UNKNOWN, detail=f"No run reached {wanted}, so the pass shows nothing.")
