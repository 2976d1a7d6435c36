"""The count that tells the batcher how many instances are idle is exact."""

from typing import Any

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.situations import Situation
from stallproof.spec.snapshot import Snapshot
from stallproof.spec.triton.behaviour import Patch


def count_is_exact(count: Any, parked: Any, claims: Any) -> Any:
    """It takes numbers or z3 terms alike, so the proofs share it with the other engines."""
    return count == parked - claims


def _broken(snapshot: Snapshot) -> str | None:
    for name, count, parked, claims in snapshot.queues:
        if not count_is_exact(count, parked, claims):
            why = f"{parked:d} idle, less {claims} with a batch on its way"
            return f"the count of idle instances of {name} is {count}, and should be {parked - claims} ({why})"
    return None


PROPERTY = Property(
    Entry(
        "consumer-count",
        None,
        "Each queue's count equals its parked consumers, less the payloads that have claimed one.",
        cause="The count is meant to be the instances that are idle (parked), less the batches (payloads) on their "
        "way to one. So each payload lowers it by one, and each thread raises it by one when it parks. A thread that "
        "merges further payloads into its own parks only once, so released Triton loses one for each.",
        symptom="With a queue policy or priorities, the batcher sends a batch only while the count is above 0, so "
        "instances sit idle.",
        cure="`credit-merges` makes the count that the batcher reads exact. `credit-both-queues` also keeps the "
        "shared count exact when instance-bound payloads merge.",
    ),
    speaks_of=(Situation.MERGE,),
    needs=Trait.BATCHER,
    broken=_broken,
    cured_by=Patch.CREDIT_BOTH_QUEUES,
)
