"""The way into the deadlock search."""

from graphlib import CycleError, TopologicalSorter

from stallproof.checks.rules.deadlocks.outcomes import Analysis
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import System


def find_deadlocks(system: System, behaviour: Behaviour) -> Analysis:
    """Most deployments have nothing to wait for in a circle, and are cleared before networkx or z3 is loaded."""
    if not any(system.calls.values()) or not (_has_ring(system) or (system.server.limiter_on and system.totals())):
        return Analysis()
    from stallproof.checks.rules.deadlocks.faults import analyse

    return analyse(system, behaviour)


def _has_ring(system: System) -> bool:
    try:
        TopologicalSorter(system.calls).prepare()
    except CycleError:
        return True
    return False
