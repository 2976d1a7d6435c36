"""The explorer on an allocator: each family of systems is one task."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from stallproof.checks.engines.allocators.families import (
    FOUR_MODELS,
    ONE_POOL,
    TWO_INSTANCES,
    TWO_POOLS,
    Family,
)
from stallproof.checks.engines.allocators.playback import played
from stallproof.checks.engines.allocators.refinement import refinement_gap
from stallproof.checks.engines.allocators.search import MOST_STATES, AllocationGraph, TooManyStates
from stallproof.checks.engines.explorer.liveness import WEAK_FAIRNESS
from stallproof.checks.engines.task import OUT_OF_TIME, Task, VerifyOptions
from stallproof.spec.properties import DEADLOCK_FREEDOM, NO_STARVATION
from stallproof.spec.protocols.allocation import AllocationProtocol
from stallproof.spec.results.verdicts import Engine, Result, Subject, Verdict
from stallproof.spec.situations import Situation
from stallproof.spec.triton.allocator import traits_of

RANKS = "In the families of systems, any two ranks are equal, 1 apart or far apart, in any order."
ONLY_WITHOUT_HANGS = "For no-starvation, a system in which the allocator can hang is left to deadlock-freedom."


def allocator_tasks(options: VerifyOptions) -> Iterator[Task]:
    """For the upstream allocators, one family shows the known faults."""
    properties = options.among((DEADLOCK_FREEDOM.id, NO_STARVATION.id))
    for family in (ONE_POOL,) if options.has_upstream_allocator else (ONE_POOL, TWO_POOLS, TWO_INSTANCES, FOUR_MODELS):
        holding = traits_of(options.allocator_in_force).cures_hold_and_wait
        which = "need plus headroom is within the totals" if holding else "no caller can hold what a callee needs"
        bound = f"the allocator, with unlimited traffic, on every system of {family.about} in which {which}"
        yield Task(
            Engine.EXPLORER, Subject.IMPLEMENTATION, bound, properties, options, partial(_judge, family, holding)
        )


def _judge(family: Family, with_hold_and_wait: bool, task: Task) -> list[Result]:
    options = task.options
    decided: dict[str, Result] = {}
    doubts: dict[str, str] = {}
    states = judged = 0
    contention = False
    for system, _ in family.systems(with_hold_and_wait):
        if not (undecided := [name for name in task.properties if name not in decided]):
            break
        if options.out_of_time:
            doubts = dict.fromkeys(undecided, f"The search stopped, as {OUT_OF_TIME}.")
            break
        try:
            graph = AllocationGraph(AllocationProtocol(system, options.allocator_in_force, family.backlog))
        except TooManyStates:
            why = f"One small system has over {MOST_STATES:,} states. Cap any number in the allocator's memory."
            doubts = dict.fromkeys(undecided, why)
            break
        states, judged, contention = states + len(graph.states), judged + 1, contention or graph.has_contention
        for name in undecided:
            if not (graph.hang if name == DEADLOCK_FREEDOM.id else graph.starvation()):
                continue
            if (run := played(name, system, family.backlog, options)) and (violation := run.violation(name)):
                decided[name] = replace(task.result(name, Verdict.VIOLATED, violation.message), counterexample=run)
            else:
                doubts[name] = "It is violated if ranks can take any order, and no run with real ranks confirmed that."
    if family == ONE_POOL and (step := refinement_gap(options, whole_api=not options.has_upstream_allocator)):
        doubts = dict.fromkeys(task.properties, f"The scheduler may not refine the allocation protocol: {step}.")

    def result(name: str) -> Result:
        if name in doubts:
            return task.result(name, Verdict.UNKNOWN, doubts[name])
        passed = task.result(name, Verdict.EXHAUSTED, f"{states:,} states of {judged} systems")
        scope = (ONLY_WITHOUT_HANGS,) if name == NO_STARVATION.id else ()
        return replace(passed, assumptions=(WEAK_FAIRNESS, RANKS, *scope))

    reached = (Situation.CONTENTION.value,) if contention else ()
    return [replace(decided.get(name) or result(name), reached=reached) for name in task.properties]
