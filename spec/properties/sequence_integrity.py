"""A stateful model can rely on what it keeps for a sequence."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.properties._queues import named
from stallproof.spec.scheduler_happenings import SequenceStart
from stallproof.spec.situations import Situation


def _on_start(start: SequenceStart) -> str | None:
    request, place = start.request, f"slot {start.seat.slot} of {start.seat.instance}"
    if start.overtaken:
        return f"{request.id} runs before {named(start.overtaken)}, which came earlier in sequence {request.sequence}"
    if start.beside:
        return f"{request.id} runs at the same time as {named(start.beside)}, both in {place}"
    if not request.start and start.last_in_seat != request.sequence:
        there = f"the state of sequence {start.last_in_seat}" if start.last_in_seat else "no sequence's state"
        return f"{request.id} of sequence {request.sequence} runs in {place}, which holds {there}"
    return None


PROPERTY = Property(
    Entry(
        "sequence-integrity",
        None,
        "A sequence's requests run in order, one at a time, in one slot that no other sequence has.",
        cause="The sequence batcher breaks it by releasing a slot too soon, by sending on a second request before the "
        "first has run, or by leaving out a null request. A sequence runs from its START. Once its id has ended or "
        "been reaped, a new START with that id is another sequence, and may run beside what is left of the first.",
        symptom="The model computes a request with another sequence's state, or with its own state out of date.",
        cure="Keep a slot until its END or the reaper's mark has left the slot's queue, and keep each request in its "
        "slot's place in a Direct batch.",
    ),
    speaks_of=(Situation.BACKLOG, Situation.NULL_REQUEST, Situation.HAND_OVER),
    needs=Trait.SEQUENCES,
    on={SequenceStart: _on_start},
)
