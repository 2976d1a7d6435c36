"""`max_queue_size` refuses neither too many requests nor too few."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import (
    Enqueuing,
)
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.properties._queues import policy_for
from stallproof.spec.situations import Situation


def _on_arrival(arrival: Enqueuing) -> str | None:
    batching, request = arrival.batching, arrival.request
    level, cap = batching.level_of(request.priority), policy_for(request, batching).max_size
    ahead = sum(batching.level_of(each.priority) == level for each in arrival.before.queued)
    if arrival.refused == (0 < cap <= ahead):
        return None
    return f"{request.id} is {'refused' if arrival.refused else 'let in'} with {ahead} queued and a cap of {cap}"


PROPERTY = Property(
    Entry(
        "queue-bound",
        None,
        "A request is refused exactly when its level is full.",
        cause="The queue breaks it by miscounting a level: delayed requests count, and so do expired ones that no "
        "scan or sweep has reached yet.",
        symptom="Clients are turned away from a queue with room, or a queue grows past `max_queue_size`.",
        cure="Compare the level's own length with its own policy's cap, before adding.",
    ),
    speaks_of=(Situation.FULL_QUEUE,),
    needs=Trait.BATCHER,
    on={Enqueuing: _on_arrival},
)
