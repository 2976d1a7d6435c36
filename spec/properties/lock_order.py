"""Locks are taken in one order. The lock-graph engine decides it, from the locks that steps take."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.situations import Situation

PROPERTY = Property(
    Entry(
        "lock-order",
        None,
        "The graph of locks taken while others are held has no cycle.",
        cause="Two threads break it by taking the same locks in opposite orders.",
        symptom="The server freezes, rarely and under load.",
        cure="Take locks in one order everywhere.",
    ),
    speaks_of=(Situation.MERGE, Situation.CONTENTION),
    needs=Trait.LOCK_LOG,
)
