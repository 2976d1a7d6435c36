"""The rate limiter leaves no instance waiting that could run."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.properties._pools import held_by, within_capacity
from stallproof.spec.situations import Situation
from stallproof.spec.snapshot import Snapshot
from stallproof.spec.triton.behaviour import Patch


def _broken(snapshot: Snapshot) -> str | None:
    limiter = snapshot.limiter
    if limiter.staged and limiter.at_rest:
        held = held_by(limiter.allocated)
        for name, needs in limiter.staged:
            if all(within_capacity(held[pool] + count, limiter.totals[pool]) for pool, count in needs):
                return f"{name} would fit, but stays staged with no attempt to come"
    return None


PROPERTY = Property(
    Entry(
        "no-stalled-instance",
        None,
        "When allocation comes to rest, no staged instance would fit.",
        cause="An instance is staged while it has work and waits in the rate limiter's queue. It fits if its "
        "resources are free. As released, the limiter looks only at the first in that queue, and starts at most one "
        "instance each time.",
        symptom="A model waits although all that it needs is free.",
        cure="`greedy-allocation` grants every staged instance that fits, best first.",
    ),
    speaks_of=(Situation.CONTENTION, Situation.SKIP),
    needs=Trait.LIMITER,
    broken=_broken,
    cured_by=Patch.GREEDY_ALLOCATION,
    of_allocators=True,
)
