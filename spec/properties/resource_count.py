"""The rate limiter knows how much of each resource is in use."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.properties._pools import held_by
from stallproof.spec.situations import Situation
from stallproof.spec.snapshot import Snapshot


def _broken(snapshot: Snapshot) -> str | None:
    held = held_by(snapshot.limiter.allocated)
    for pool, counted in snapshot.counted_in_use.items():
        if counted != held[pool]:
            return f"the limiter counts {counted} of {pool[0]} in use, and its instances hold {held[pool]}"
    return None


PROPERTY = Property(
    Entry(
        "resource-count",
        None,
        "The limiter's count of each resource in use equals what the granted instances need.",
        cause="A grant or a release breaks it by taking or giving back only part of what an instance needs.",
        symptom="Later, instances run together that should not, or wait for a resource that nobody holds.",
        cure="Give back exactly what was taken, for start-up and exit payloads too.",
    ),
    speaks_of=(Situation.CONTENTION,),
    needs=Trait.LIMITER,
    broken=_broken,
)
