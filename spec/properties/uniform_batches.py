"""Unlike shapes never share an execution."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import Starting
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.situations import Situation
from stallproof.spec.triton.behaviour import Patch


def _on_start(start: Starting) -> str | None:
    shapes = {request.shape for request in start.requests}
    return f"{start.thread} runs requests of {len(shapes)} different shapes in one batch" if len(shapes) > 1 else None


PROPERTY = Property(
    Entry(
        "uniform-batches",
        None,
        "The requests of an execution have one shape.",
        cause="The batcher compares each request's shape with that of the first in its batch (payload). Where queued "
        "requests have a timeout, it keeps its place in the queue while it sleeps. If an instance takes the payload "
        "meanwhile, the new one never learns its first request's shape, and accepts any.",
        symptom="The backend gets a batch whose inputs have unlike shapes, which it was promised that it would not.",
        cure="`rescan-new-payload` starts the scan again with each new payload.",
    ),
    speaks_of=(Situation.UNLIKE_SHAPES,),
    needs=Trait.BATCHER,
    on={Starting: _on_start},
    cured_by=Patch.RESCAN_NEW_PAYLOAD,
)
