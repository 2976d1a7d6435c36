"""No batch is larger than the model allows."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import Starting
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.properties._queues import size_of
from stallproof.spec.situations import Situation


def _on_start(start: Starting) -> str | None:
    size, limit = size_of(start.requests) + start.null_requests, start.config.max_batch_size
    if size > max(1, limit):
        return f"{start.thread} runs a batch of {size}, with a max_batch_size of {limit}"
    return None


PROPERTY = Property(
    Entry(
        "batch-bounds",
        None,
        "No execution exceeds `max_batch_size`.",
        cause="The batcher or a merge breaks it by not counting what a payload already holds.",
        symptom="The backend gets a batch that it was not built for.",
        cure="Test the sum before adding a request or absorbing a payload.",
    ),
    speaks_of=(Situation.BATCH, Situation.MERGE),
    needs=Trait.BATCHER,
    on={Starting: _on_start},
)
