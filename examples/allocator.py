"""Allocators of your own. Check one with `stallproof verify --allocator examples/allocator.py:smallest_first`."""

from collections.abc import Sequence

from stallproof import Resources, StagedInstance


def reserving(staged: Sequence[StagedInstance], resources: Resources) -> None:
    """Greedy, except that nobody may take from a pool for which a better instance waits.

    A large need no longer starves. But it breaks `no-stalled-instance`, and `deadlock-freedom` too: one that waits for
    a caller's resource can reserve what the callee needs.
    """
    reserved = set()
    for instance in staged:
        pools = {pool for pool, _ in instance.needs}
        if pools.isdisjoint(reserved) and resources.fits(instance):
            resources.grant(instance)
        else:
            reserved |= pools


def smallest_first(staged: Sequence[StagedInstance], resources: Resources) -> None:
    """Greedy, in order of need. It keeps every property but `no-starvation`."""
    for instance in sorted(staged, key=lambda each: sum(count for _, count in each.needs)):
        if resources.fits(instance):
            resources.grant(instance)
