"""The sequence batcher gives out and takes back its slots as its config calls for. `spec/slot_books.py` says how."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.properties._queues import named
from stallproof.spec.scheduler_happenings import DirectChoice, HandingOver, Reaping, Seating, SequenceStart, Sleeping
from stallproof.spec.situations import Situation


def _on_seating(seating: Seating) -> str | None:
    name, due = seating.request.id, [seat.instance for seat in seating.due_seats]
    if seating.refused or seating.refusal_due:
        return (
            None
            if seating.refused == seating.refusal_due
            else f"{name} should {'not ' if seating.refused else ''}be refused"
        )
    if (seating.instance not in due) if due else seating.instance:
        return (
            f"{name} goes to {seating.instance or 'the backlog'}, and should go to {' or '.join(due) or 'the backlog'}"
        )
    return None


def _on_start(start: SequenceStart) -> str | None:
    if start.due_seat is None:
        return f"{start.request.id} runs before its slot should have sent it on"
    if start.seat != start.due_seat:
        return f"{start.request.id} should run in slot {start.due_seat.slot} of {start.due_seat.instance}"
    return None


def _on_direct_choice(choice: DirectChoice) -> str | None:
    if choice.batch.requests != choice.due.requests:
        return f"{choice.thread} takes {named(choice.batch.requests)}, and should take {named(choice.due.requests)}"
    if choice.batch.size != choice.due.size:
        return f"with its null requests, the batch of {choice.thread} should have a size of {choice.due.size}"
    return None


def _on_handing_over(handing: HandingOver) -> str | None:
    for request in handing.queued:
        if request not in handing.out:
            return f"{request.id} goes to a batcher of {handing.model} before its turn"
    for request in handing.due:
        if request not in handing.queued or request.arrived != handing.now:
            return f"{request.id} should go to a batcher of {handing.model}, and its delay should start now"
    return None


def _on_reaping(reaping: Reaping) -> str | None:
    if reaping.rejected != reaping.due:
        return f"{reaping.thread} rejects {named(reaping.rejected)}, and should reject {named(reaping.due)}"
    return None


def _on_sleeping(sleep: Sleeping) -> str | None:
    return (
        f"{sleep.thread} sleeps past the time when it has work"
        if sleep.sleep_ends > max(sleep.due, sleep.now)
        else None
    )


PROPERTY = Property(
    Entry(
        "slot-policy",
        None,
        "Sequences get slots as they came and keep them until they end or go idle, and their requests leave on time.",
        cause="The sequence batcher breaks it by refusing a request of a live sequence, by passing over the backlog's "
        "first sequence or the lowest free slot, by reaping or rejecting early or late, or by forming a Direct batch "
        "other than the one that its utilization and delay call for.",
        symptom="Live sequences are lost, or new ones wait beside a slot that should be free.",
        cure="Count a sequence as idle from its last arrival. Give a released slot to the backlog first. Under Direct, "
        "take one request from each slot once the last batch is released; under Oldest, hand over one at a time.",
    ),
    speaks_of=(Situation.BACKLOG, Situation.REAPED),
    needs=Trait.SEQUENCES,
    on={
        Seating: _on_seating,
        SequenceStart: _on_start,
        DirectChoice: _on_direct_choice,
        HandingOver: _on_handing_over,
        Reaping: _on_reaping,
        Sleeping: _on_sleeping,
    },
)
