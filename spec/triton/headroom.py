"""How much of each pool a model's calls may need, on top of what the model itself holds."""

from collections.abc import Iterator
from typing import NamedTuple

from stallproof.spec.triton.config import Pool, System


class Excess(NamedTuple):
    """Some instance of the model can never have its need and its headroom free at once."""

    model: str
    pool: Pool
    need: int
    headroom: int
    total: int


def excesses(system: System) -> Iterator[Excess]:
    totals = system.totals()
    for name, headroom in headrooms(system).items():
        need = _largest_needs(system, name)
        for pool, count in headroom.items() if system.models[name].instances else ():
            if need.get(pool, 0) + count > totals[pool]:
                yield Excess(name, pool, need.get(pool, 0), count, totals[pool])


def headrooms(system: System) -> dict[str, dict[Pool, int]]:
    """For each model and pool, the largest need plus headroom among the instances of the model's callees.

    An ensemble needs nothing, and its steps are its callees. A ring of calls has no such number, so the call that
    closes a ring is left out.
    """
    headroom: dict[str, dict[Pool, int]] = {}
    with_need: dict[str, dict[Pool, int]] = {}
    for name in _callees_first(system):
        headroom[name] = _largest([with_need.get(callee, {}) for callee in _callees(system, name)])
        need = _largest_needs(system, name)
        with_need[name] = {pool: need.get(pool, 0) + headroom[name].get(pool, 0) for pool in need | headroom[name]}
    return headroom


def _callees(system: System, name: str) -> tuple[str, ...]:
    ensemble = system.models[name].ensemble
    return tuple(step.model for step in ensemble.steps) if ensemble else system.calls.get(name, ())


def _largest_needs(system: System, name: str) -> dict[Pool, int]:
    return _largest([instance.needs for instance in dict.fromkeys(system.models[name].instances)])


def _largest(amounts: list[dict[Pool, int]]) -> dict[Pool, int]:
    largest: dict[Pool, int] = {}
    for each in amounts:
        largest |= {pool: count for pool, count in each.items() if count > largest.get(pool, 0)}
    return largest


def _callees_first(system: System) -> Iterator[str]:
    """Depth first and without recursion, since a chain of calls may be thousands long."""
    entered: set[str] = set()
    stack = [(name, False) for name in reversed(list(system.models))]
    while stack:
        name, callees_done = stack.pop()
        if callees_done:
            yield name
        elif name not in entered:
            entered.add(name)
            stack += [(name, True), *((callee, False) for callee in _callees(system, name))]
