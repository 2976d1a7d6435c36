"""Unlike shapes never share an execution."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.situations import Situation
from stallproof.spec.snapshot import Snapshot
from stallproof.spec.triton.behaviour import Patch


def _broken(snapshot: Snapshot) -> str | None:
    for execution in snapshot.executions:
        if len(execution.shapes) > 1:
            return f"{execution.thread} runs requests of {len(execution.shapes)} different shapes in one batch"
    return None


PROPERTY = Property(
    Entry(
        "uniform-batches",
        None,
        "The requests of an execution have one shape.",
        cause="Where the queued requests have a timeout, the batcher's scan of them outlives its sleep. If an instance "
        "takes its payload meanwhile, the new payload never learns their shape, and its shape test passes everything.",
        symptom="The backend gets a batch whose inputs have unlike shapes, which it was promised that it would not.",
        cure="`rescan-new-payload` starts the scan again with each new payload.",
    ),
    speaks_of=(Situation.UNLIKE_SHAPES,),
    needs=Trait.BATCHER,
    broken=_broken,
    cured_by=Patch.RESCAN_NEW_PAYLOAD,
)
