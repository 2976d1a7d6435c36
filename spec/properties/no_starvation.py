"""An instance that waits for resources gets its turn."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties._definition import EndlessWait, Property, Trait
from stallproof.spec.situations import Situation

_STAGED = EndlessWait(
    waiting=lambda snapshot: tuple(name for name, _ in snapshot.limiter.staged),
    message=lambda instances: f"{instances[0]} stays staged for ever while others take turns",
    fairness="For no-starvation, clients may send for ever.",
)


PROPERTY = Property(
    Entry(
        "no-starvation",
        None,
        "A staged instance runs at last, under endless traffic.",
        cause="Greedy allocation lets small needs pass a large one. With a total of 2, two instances that need 1 can "
        "keep out one that needs 2.",
        symptom="One model gets no turn for as long as the others stay busy.",
        cure="It is the price of `greedy-allocation`. Give the models of one resource equal needs, or use "
        "`fair-allocation`, which holds others back for an instance that has been passed too often.",
    ),
    speaks_of=(Situation.CONTENTION,),
    needs=Trait.LIMITER | Trait.ENDLESS_TRAFFIC,
    wait=_STAGED,
    of_allocators=True,
)
