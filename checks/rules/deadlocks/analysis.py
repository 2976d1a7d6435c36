"""The way into the deadlock search."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from stallproof.checks.rules.deadlocks.outcomes import Analysis, Deadlock
from stallproof.checks.rules.subsystems import flattened
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import System


def find_deadlocks_in_each(systems: Sequence[System], behaviour: Behaviour) -> list[Analysis]:
    """For one deployment on more and more GPUs. A fault that fewer GPUs have shown gets only a short search."""
    analyses: list[Analysis] = []
    for system in systems:
        analyses.append(find_deadlocks(system, behaviour, [fault for each in analyses for fault in each.faults]))
    return analyses


def find_deadlocks(system: System, behaviour: Behaviour, known: Sequence[Deadlock] = ()) -> Analysis:
    """Most deployments have nothing to wait for in a circle, and are cleared before networkx or z3 is loaded."""
    if not any(system.calls.values()) or not (_has_ring(system) or (system.server.limiter_on and system.totals())):
        return Analysis()
    from stallproof.checks.rules.deadlocks.faults import analyse

    return analyse(system, behaviour, known)


def _has_ring(system: System) -> bool:
    try:
        TopologicalSorter(flattened(system).calls).prepare()
    except CycleError:
        return True
    return False
