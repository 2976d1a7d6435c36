"""Deadlocks over resources under `fair-allocation`, where no search is needed.

That allocator grants an instance only when its need and its headroom are free. If the two exceed a total, the instance
is never granted, and a request that it is given hangs. If they fit for every instance, and the calls have no ring,
nothing can hang: the instance granted last always has room for its calls.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from stallproof.checks.harness.spaced import Director
from stallproof.checks.rules.deadlocks import slices
from stallproof.checks.rules.deadlocks.confirm import confirmed
from stallproof.checks.rules.deadlocks.outcomes import RESOURCES_FIELD, Analysis, Deadlock, DeadlockKind, Doubt
from stallproof.checks.rules.subsystems import flattened, slice_of
from stallproof.checks.rules.words import some
from stallproof.spec.errors import LimitError
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import System
from stallproof.spec.triton.headroom import Excess, excesses

MOST_REPORTED = 3  # the fix is checked against the others too


def can_get_stuck_when_fair(system: System) -> bool:
    return system.server.limiter_on and (any(excesses(system)) or any(_rings_with_needs(system)))


def fair_analysis(system: System, behaviour: Behaviour) -> Analysis:
    if not system.server.limiter_on:
        return Analysis()
    by_model = {each.model: each for each in reversed(list(excesses(system)))}
    flat = flattened(system)
    # Whatever calls such a model exceeds the total too, for the same reason.
    causes = [by_model[name] for name in sorted(by_model) if by_model.keys().isdisjoint(flat.calls.get(name, ()))]
    answers = [_shown(system, behaviour, each) for each in (causes or list(by_model.values()))[:MOST_REPORTED]]
    reason = "a ring of calls has no headroom, so fair-allocation promises nothing for its resources"
    doubts = [Doubt(DeadlockKind.RESOURCES, tuple(ring), reason) for ring in _rings_with_needs(system)]
    return Analysis(
        tuple(each for each in answers if isinstance(each, Deadlock)),
        (*(each for each in answers if isinstance(each, Doubt)), *doubts),
    )


def _rings_with_needs(system: System) -> Iterator[list[str]]:
    for ring in slices.rings(system):
        reached = (system.models[name] for name in system.reached_from(ring[0]))
        if any(any(instance.needs.values()) for config in reached for instance in set(config.instances)):
            yield ring


def _shown(system: System, behaviour: Behaviour, excess: Excess) -> Deadlock | Doubt:
    name, (resource, _) = excess.model, excess.pool
    sliced = slice_of(system, [name], system.totals())
    users = (
        each for each in sliced.models if any(i.needs.get(excess.pool) for i in set(sliced.models[each].instances))
    )
    models = tuple(dict.fromkeys((name, *users)))
    with suppress(LimitError):
        director = Director(sliced, behaviour)
        for _ in range(len(sliced.models[name].instances) if len(set(sliced.models[name].instances)) > 1 else 1):
            director.arrive(name)
        if run := confirmed(sliced, behaviour, director.beats):
            message = (
                f"{name} can hang for good: its need and its headroom exceed the total of {resource}.\n"
                f"It needs {excess.need}, its calls to {some(models[1:])} need {excess.headroom} more, and there "
                f"{'is' if excess.total == 1 else 'are'} {excess.total}. fair-allocation starts an instance only when "
                "both are free, and holds other models back while it waits."
            )
            shown = replace(run, scenario=replace(run.scenario, about=message.partition("\n")[0]))
            return Deadlock(DeadlockKind.RESOURCES, models, RESOURCES_FIELD, message, shown, (resource,))
    return Doubt(DeadlockKind.RESOURCES, models, f"the need and headroom of {name} exceed the total of {resource}")
