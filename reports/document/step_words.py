"""The words for each step of a trace. A phrase follows the name of the thread that took the step."""

from collections.abc import Callable

from stallproof.reports.document.words import counted
from stallproof.spec import events
from stallproof.spec.events import Effect, Event, Found, Ids, SequenceFault

MOST_IDS = 4

# How to show the name of a model, instance or thread.
Spelling = Callable[[str], str]

_FOUND = {
    Found.NO_REQUESTS: "has no requests, and sleeps",
    Found.OPEN_GATE: "finds its gate open",
    Found.CLOSED_GATE: "finds its gate closed",
}
_SEQUENCE_FAULTS = {
    SequenceFault.BATCH_ABOVE_ONE: "a sequence's request must have a batch of 1",
    SequenceFault.NO_ID: "it has no sequence id",
    SequenceFault.NO_START: "sequence {} is not known, and it has no START",
}


def step_text(event: Event, spell: Spelling = str) -> str:
    text = (
        _of_client(event, spell) or _of_batcher(event, spell) or _of_timer(event, spell) or _of_instance(event, spell)
    )
    if text is None:
        raise NotImplementedError(f"{type(event).__name__} has no words")
    return text


def _of_client(event: Event, spell: Spelling) -> str | None:
    match event:
        case events.Sent(request, batch, target, effect):
            size = f" (batch {batch})" if batch > 1 else ""
            return f"sends {request}{size} to {spell(target)}{_then(effect, spell)}"
        case events.Raised():
            return "does not finish its step"
        case events.Reloaded(model, instances):
            return f"reloads {spell(model)} in place, to an instance count of {instances}"
    return None


def _of_batcher(event: Event, spell: Spelling) -> str | None:
    match event:
        case events.CheckedGate(found, rejected):
            return _rejects(rejected) + _FOUND[found]
        case events.SleptAtGate():
            return "sleeps at its gate, for up to 500 ms"
        case events.KeptAwake():
            return "was woken since it looked, and looks again"
        case events.SleepEnded(rejected):
            return f"{_rejects(rejected)}comes to the end of its sleep"
        case events.FoundPayloadTaken():
            return "finds its payload taken"
        case events.HeldBack(requests, _, effect):
            return f"holds back {_named(requests)} for the batch to fill{_then(effect, spell)}"
        case events.FoundSlotsEmpty(effect):
            return f"has no requests, and sleeps{_then(effect, spell)}"
        case events.ChoseNothing(closed_payload):
            return "closes its payload" if closed_payload else "adds nothing to its payload"
        case events.GrewPayload(requests):
            return f"adds {_named(requests)} to its waiting payload"
        case events.Claimed(requests, effect):
            return f"claims an instance for {_named(requests)}{_then(effect, spell)}"
        case events.Pushed(size, effect):
            return f"queues a payload of {size}{_then(effect, spell)}"
    return None


def _of_timer(event: Event, spell: Spelling) -> str | None:
    match event:
        case events.Reaped(sequences, rejected, effect):
            deeds = [f"rejects {_named(rejected)} as expired in the backlog"] if rejected else []
            if sequences:
                noun = "sequences" if len(sequences) > 1 else "sequence"
                deeds.insert(0, f"ends {noun} {_named(tuple(map(str, sequences)))}, idle for too long")
            return ("; ".join(deeds) or "finds no sequence to end") + _then(effect, spell)
        case events.LeftCap(gave_up, effect):
            return ("gives up waiting for room, after 300 s" if gave_up else "has room again") + _then(effect, spell)
    return None


def _of_instance(event: Event, spell: Spelling) -> str | None:
    match event:
        case events.Parked():
            return "parks, idle"
        case events.Took(requests, payloads, null_requests):
            merges = f"merges {payloads} payloads and " if payloads > 1 else ""
            nulls = f", with {counted(null_requests, 'null request')}" if null_requests else ""
            return f"{merges}runs {_named(requests)}{nulls}"
        case events.TookStartUp():
            return "takes a start-up payload"
        case events.TookExit():
            return "takes its exit payload"
        case events.WokeBatcher():
            return "wakes the batcher"
        case events.Called(callee, effect):
            return f"calls {spell(callee)}{_then(effect, spell)}"
        case events.Finished(requests, woke_batcher, effect):
            answers = f"answers {_named(requests)}" if requests else "is done with it"
            return (f"{answers} and wakes the batcher" if woke_batcher else answers) + _then(effect, spell)
        case events.Released(effect):
            return f"is released{_then(effect, spell)}"
        case events.Attempted(granted):
            return f"prompts an attempt, which grants {', '.join(map(spell, granted)) or 'nothing'}"
    return None


def _then(effect: Effect | None, spell: Spelling) -> str:
    return "" if effect is None else f"; {_effect_text(effect, spell)}"


def _effect_text(effect: Effect, spell: Spelling) -> str:
    match effect:
        case events.Staged(instance, granted):
            return f"{spell(instance)} is {'granted' if granted else 'staged'}"
        case events.NothingToStage():
            return "no instance is free to stage, so no attempt is made"
        case events.BatcherNotWoken():
            return "the gate is closed, so the batcher sleeps on"
        case events.QueueFull():
            return "its queue is full"
        case events.Several(effects):
            return "; ".join(_effect_text(each, spell) for each in effects)
    text = _of_sequences(effect, spell) or _of_ensembles(effect, spell)
    if text is None:
        raise NotImplementedError(f"{type(effect).__name__} has no words")
    return text


def _of_sequences(effect: Effect, spell: Spelling) -> str | None:
    match effect:
        case events.SequenceRefused(fault, sequence):
            return f"it is refused: {_SEQUENCE_FAULTS[fault].format(sequence)}"
        case events.SlotTaken(sequence, instance, slot):
            return f"sequence {sequence} takes slot {slot} of {spell(instance)}"
        case events.Backlogged(sequence):
            return f"sequence {sequence} has no slot, and waits in the backlog"
        case events.SlotReleased(instance, slot, to):
            return f"slot {slot} of {spell(instance)} " + (f"goes to sequence {to}" if to else "is free")
        case events.HandedOver(request):
            return f"{request} goes to the batcher"
    return None


def _of_ensembles(effect: Effect, spell: Spelling) -> str | None:
    match effect:
        case events.Offered(ensemble, request, model, then):
            return f"{spell(ensemble)} offers {request} to {spell(model)}{_then(then, spell)}"
        case events.BlockedAtCap(_, request, model):
            return f"the thread blocks with {request}, since {spell(model)} has max_inflight_requests unanswered"
        case events.PoolBlocked():
            return "the answer waits, since all 8 threads that ensembles share are blocked"
        case events.EnsembleAnswered(ensemble, request, failed):
            return f"{spell(ensemble)} answers {request}" + (" with an error" if failed else "")
        case events.NeverAnswers(ensemble, request):
            return f"another step is under way, so {spell(ensemble)} will never answer {request}"
        case events.Crashed(ensemble, request):
            return f"{spell(ensemble)} frees {request} too early, and the server crashes"
    return None


def _rejects(rejected: Ids) -> str:
    return f"rejects {_named(rejected)} as expired; " if rejected else ""


def _named(requests: Ids) -> str:
    return ", ".join(requests[:MOST_IDS]) + (", ..." if len(requests) > MOST_IDS else "")
