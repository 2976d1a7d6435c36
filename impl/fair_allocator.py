"""`fair-allocation`: an allocator that neither hangs nor starves. It uses nothing but the public API.

A staged instance is *safe* if its need and its headroom are free, so that its calls will find room. A grant *passes*
another staged instance if it takes from a pool of that one's need or headroom, or if it is made during a drain. One
that has been passed `PATIENCE` times is *overdue*. With none overdue, every safe instance is granted, best first.
Otherwise the allocator *drains*: it grants only the overdue instance that was staged first, and those that a running
execution awaits, each once it is safe.
"""

from collections.abc import Sequence

from stallproof.spec.triton.allocator import Resources, StagedInstance, allocator

PATIENCE = 2


@allocator(trade_offs=["no-stalled-instance"], attempt_on_queued_call=True, cures_hold_and_wait=True)
def fair(staged: Sequence[StagedInstance], resources: Resources) -> None:
    # The memory holds how often each staged instance has been passed, in the order of staging.
    for instance in staged:
        resources.memory.setdefault(instance.name, 0)
    while _grant_one(staged, resources):  # a grant can start or end a drain, so each is chosen afresh
        pass


def _grant_one(staged: Sequence[StagedInstance], resources: Resources) -> bool:
    passes = resources.memory
    oldest_overdue = next((name for name, count in passes.items() if count >= PATIENCE), None)
    draining = oldest_overdue is not None
    waiting = [instance for instance in staged if instance.name in passes]
    for instance in waiting:
        if resources.is_safe(instance) and (not draining or instance.name == oldest_overdue or instance.awaited):
            resources.grant(instance)
            del passes[instance.name]
            for other in waiting:
                if other is not instance and (draining or _takes_from(instance, other)):
                    passes[other.name] = min(PATIENCE, passes[other.name] + 1)
            return True
    return False


def _takes_from(granted: StagedInstance, other: StagedInstance) -> bool:
    wanted = {pool for pool, count in (*other.needs, *other.headroom) if count}
    return any(count and pool in wanted for pool, count in granted.needs)
