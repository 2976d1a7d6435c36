"""The instances that run together need no more than the server has."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.properties._pools import held_by, within_capacity
from stallproof.spec.situations import Situation
from stallproof.spec.snapshot import Snapshot


def _broken(snapshot: Snapshot) -> str | None:
    for pool, used in held_by(snapshot.limiter.allocated).items():
        if not within_capacity(used, snapshot.limiter.capacity[pool]):
            return f"{used} of {pool[0]} are granted, out of {snapshot.limiter.capacity[pool]}"
    return None


PROPERTY = Property(
    Entry(
        "resource-safety",
        None,
        "No resource is granted past its capacity.",
        cause="An allocator breaks it by granting an instance that does not fit.",
        symptom="Models that were meant to take turns run together, and may exhaust memory.",
        cure="Grant only what fits, and give back exactly what was taken.",
    ),
    speaks_of=(Situation.CONTENTION,),
    needs=Trait.LIMITER,
    broken=_broken,
    of_allocators=True,
)
