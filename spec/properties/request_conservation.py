"""No request is lost, copied or answered twice."""

from collections import Counter

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties._definition import Property
from stallproof.spec.situations import Situation
from stallproof.spec.snapshot import Snapshot


def _broken(snapshot: Snapshot) -> str | None:
    unanswered, held, answered_again = snapshot.ledger
    if answered_again:
        return f"{answered_again[0]} was answered twice"
    if sorted(unanswered) == sorted(held):
        return None
    for request in Counter(unanswered) - Counter(held):
        return f"{request} is neither waiting, running nor answered"
    return f"{next(iter(Counter(held) - Counter(unanswered)))} is in two places at once"


PROPERTY = Property(
    Entry(
        "request-conservation",
        None,
        "Each request is waiting, running or answered, exactly once.",
        cause="A merge, a timeout or a refusal breaks it by dropping a request, or by keeping one that has moved on.",
        symptom="A client gets no answer, or a request runs twice.",
        cure="Move a request, never copy it, and answer each that leaves without running.",
    ),
    speaks_of=(Situation.MERGE, Situation.TIMEOUT, Situation.FULL_QUEUE),
    broken=_broken,
)
