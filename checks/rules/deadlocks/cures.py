"""Cures for deadlocks. Each is offered only if z3 finds no stuck state in the cured deployment.

A deployment is several systems, one for each number of GPUs that is tried, and a cure must hold for all of them.
"""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import networkx as nx

from stallproof.checks.rules.deadlocks import slices
from stallproof.checks.rules.deadlocks.search import can_get_stuck
from stallproof.checks.rules.subsystems import with_totals
from stallproof.checks.rules.words import some
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import Pool, System
from stallproof.spec.triton.headroom import excesses

MOST_FLAGS = 12
FEW_MODELS = 30


@dataclass(frozen=True)
class DeadlockCure:
    words: str
    unclaimed: tuple[str, ...] = ()  # where it takes resources off some models: those resources,
    callers: tuple[str, ...] = ()  # and those models


def closing_calls(system: System, ring: Sequence[str]) -> list[tuple[str, str]]:
    """Calls without which the ring's models call each other in one direction only. A callee may be an ensemble."""
    runners = {callee: system.step_models(callee) for name in ring for callee in system.calls[name]}
    graph: nx.DiGraph[str] = nx.DiGraph()
    members = set(ring)
    calls = [(name, callee, each) for name in ring for callee in system.calls[name] for each in runners[callee]]
    graph.add_edges_from((name, runner) for name, _, runner in calls if runner in members)
    order = {name: index for index, name in enumerate(nx.dfs_postorder_nodes(graph, ring[0]))}
    return list(dict.fromkeys((name, callee) for name, callee, each in calls if order.get(each, -1) >= order[name]))


def ring_cures(systems: Sequence[System], behaviour: Behaviour, rings: Sequence[Sequence[str]]) -> list[DeadlockCure]:
    """One for each ring, checked with all the rings opened."""
    cuts = [closing_calls(next(each for each in systems if each.calls.keys() >= set(ring)), ring) for ring in rings]
    cut = {call for calls in cuts for call in calls}
    opened = [_without_calls(system, cut) for system in systems]
    rest = ""
    if _any_stuck(opened, behaviour):
        rest = f" That alone leaves a deadlock over resources. {next(resource_cures(opened, behaviour, ())).words}"
    return [
        DeadlockCure(
            f"Remove the call from {some(f'{caller} to {callee}' for caller, callee in calls)}: do that work in the "
            "caller's own process, or in a copy of the callee that calls nothing. "
            f"More instances only put the hang off.{rest}"
        )
        for calls in cuts
    ]


def _without_calls(system: System, cut: Collection[tuple[str, str]]) -> System:
    calls = {name: tuple(each for each in callees if (name, each) not in cut) for name, callees in system.calls.items()}
    return replace(system, calls=calls)


def _any_stuck(systems: Sequence[System], behaviour: Behaviour) -> bool:
    return any(can_get_stuck(system, behaviour) for system in systems)


def resource_cures(
    systems: Sequence[System], behaviour: Behaviour, involved: Collection[str]
) -> Iterator[DeadlockCure]:
    """What the reader can do comes first. `involved` names the resources that the hangs ran short of."""
    yield from _callers_claim_nothing(systems, behaviour, involved)
    yield _larger_pools(systems, behaviour, involved)
    if not _any_stuck(systems, behaviour.plus(Patch.GREEDY_ALLOCATION)):
        yield DeadlockCure(
            "Run a server built with greedy-allocation (core#448). Every cap stays; an instance with a large need "
            "can starve."
        )
    elif not _any_stuck(systems, behaviour.plus(Patch.FAIR_ALLOCATION)):
        yield DeadlockCure(
            "Run a server built with fair-allocation, a patch of our own that no release has. Every cap stays; "
            "fewer callers run at once."
        )


def _callers_claim_nothing(
    systems: Sequence[System], behaviour: Behaviour, involved: Collection[str]
) -> Iterator[DeadlockCure]:
    pools = (pool for system in systems for pool in slices.contended(system).items())
    users = {name for (resource, _), names in pools if resource in involved for name in names}
    callers = sorted(name for name in users if any(system.calls.get(name) for system in systems))
    if not callers or len(callers) == len(users):
        return
    if not _any_stuck([_with_no_claim(system, callers, involved) for system in systems], behaviour):
        yield DeadlockCure(
            f"Remove {some(sorted(involved))} from the resources of {some(callers)}. The cap stays for the models "
            "that make no calls; the callers run outside it.",
            tuple(involved),
            tuple(callers),
        )


def _with_no_claim(system: System, callers: Sequence[str], resources: Collection[str]) -> System:
    models = dict(system.models)
    for name in models.keys() & callers:
        instances = (
            replace(each, resources=tuple(r for r in each.resources if r.name not in resources))
            for each in models[name].instances
        )
        models[name] = replace(models[name], instances=tuple(instances))
    return replace(system, models=models)


def _larger_pools(systems: Sequence[System], behaviour: Behaviour, involved: Collection[str]) -> DeadlockCure:
    """With every pool raised to what all instances need, none runs short, and so nothing can wait for one.

    For fair-allocation it is enough that each instance's need and headroom fit.
    """
    fair = Patch.FAIR_ALLOCATION in behaviour.patches
    totals: Counter[Pool] = Counter()
    demand: Counter[Pool] = Counter()
    for system in systems:
        totals |= Counter(system.totals())
        for excess in excesses(system) if fair else ():
            demand[excess.pool] = max(demand[excess.pool], excess.need + excess.headroom)
        demand |= Counter() if fair else slices.demand(system)
    short = {name for name, device in demand if demand[name, device] > totals[name, device]}

    def raised(names: Collection[str]) -> list[System]:
        # One flag sets a resource on every device, so that it holds whatever the number of GPUs.
        most = {name: max(count for pool, count in demand.items() if pool[0] == name) for name in names}
        larger = {pool: max(total, most.get(pool[0], 0)) for pool, total in totals.items()}
        return [with_totals(system, larger) for system in systems]

    names = short.intersection(involved)
    # In a large deployment the other contended pools nearly always need raising too, and asking would take long.
    if len(systems[-1].models) > FEW_MODELS or not names or _any_stuck(raised(names), behaviour):
        names = short
    flags = raised(names)[-1].server.args[1:]
    if len(flags) > MOST_FLAGS or not names:
        return DeadlockCure("Start the server without --rate-limit=execution_count. No resource then limits anything.")
    who = "A caller and its callees" if fair else f"All the instances that need {some(sorted(names))}"
    return DeadlockCure(
        f"Start the server with {shlex.join(flags)}. {who} can then run at once, so the hardware must hold them."
    )
