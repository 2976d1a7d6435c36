"""Fixes for deadlocks. Each is offered only if the analysis, run again on the fixed deployment, finds none."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace

import networkx as nx

from stallproof.checks.rules.deadlocks import slices
from stallproof.checks.rules.deadlocks.search import can_get_stuck
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import System

MOST_FLAGS = 12
FEW_MODELS = 30


def listed(names: Sequence[str], most: int = 5) -> str:
    shown = [*names[:most], *([f"{len(names) - most} more"] if len(names) > most else [])]
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))


def closing_calls(system: System, ring: Sequence[str]) -> list[tuple[str, str]]:
    """Calls without which the ring's models call each other in one direction only."""
    graph = slices.call_graph(System({name: system.models[name] for name in ring}))
    graph.add_edges_from((name, callee) for name in ring for callee in system.calls[name] if callee in graph)
    order = {name: index for index, name in enumerate(nx.dfs_postorder_nodes(graph, ring[0]))}
    return [(caller, callee) for caller, callee in graph.edges if order[callee] >= order[caller]]


def ring_fixes(system: System, behaviour: Behaviour, rings: Sequence[Sequence[str]]) -> list[str]:
    """One for each ring, checked with all the rings opened."""
    cuts = [closing_calls(system, ring) for ring in rings]
    cut = {call for calls in cuts for call in calls}
    calls = {name: tuple(each for each in callees if (name, each) not in cut) for name, callees in system.calls.items()}
    opened = replace(system, calls=calls)
    assert not any(ring[0] in remaining for remaining in slices.rings(opened) for ring in rings)
    rest = ""
    if can_get_stuck(opened, behaviour):
        rest = f"\nThat alone leaves a deadlock over resources. {resource_fix(opened, behaviour, ())}"
    return [
        f"Remove the call from {listed([f'{caller} to {callee}' for caller, callee in calls])}: do that work in the "
        "caller's own process, or in a copy of the callee that calls nothing. "
        f"More instances only put the hang off.{rest}"
        for calls in cuts
    ]


def resource_fix(system: System, behaviour: Behaviour, involved: Collection[str]) -> str:
    """The cures that keep the user's caps come first. `involved` names the resources that the hangs ran short of."""
    cures = []
    if not can_get_stuck(system, behaviour.plus(Patch.GREEDY_ALLOCATION)):
        cures.append(
            "run a server built with greedy-allocation (core#448). Every cap stays; an instance with a large need "
            "can starve."
        )
    if unclaimed := _callers_claim_nothing(system, behaviour, involved):
        cures.append(unclaimed)
    cures.append(_larger_pools(system, behaviour, involved))
    text = "\nOr ".join(cures)
    return text[0].upper() + text[1:]


def _callers_claim_nothing(system: System, behaviour: Behaviour, involved: Collection[str]) -> str | None:
    users = {
        name for (resource, _), names in slices.contended(system).items() if resource in involved for name in names
    }
    callers = sorted(name for name in users if system.calls.get(name))
    if not callers or len(callers) == len(users):
        return None
    models = dict(system.models)
    for name in callers:
        instances = (
            replace(each, resources=tuple(r for r in each.resources if r.name not in involved))
            for each in models[name].instances
        )
        models[name] = replace(models[name], instances=tuple(instances))
    if can_get_stuck(replace(system, models=models), behaviour):
        return None
    return (
        f"remove {listed(sorted(involved))} from the resources of {listed(callers)}. The cap stays for the models "
        "that make no calls; the callers run outside it."
    )


def _larger_pools(system: System, behaviour: Behaviour, involved: Collection[str]) -> str:
    totals, demand = system.totals(), slices.demand(system)
    everything = {name for name, _ in totals}
    # In a large deployment the other contended pools nearly always need raising too, and asking would take long.
    for names in (involved, everything) if len(system.models) <= FEW_MODELS else (everything,):
        raised = {pool: demand[pool] for pool in totals if pool[0] in names and demand[pool] > totals[pool]}
        fixed = slices.with_totals(system, totals | raised)
        if not can_get_stuck(fixed, behaviour):
            break
    flags = fixed.server.args[1:]
    if len(flags) > MOST_FLAGS:
        return "start the server without --rate-limit=execution_count. No resource then limits anything."
    return (
        f"start the server with {shlex.join(flags)}. All the instances that need "
        f"{listed(sorted({name for name, _ in raised}))} can then run at once, so the hardware must hold them."
    )
