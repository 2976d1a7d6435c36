"""The batcher forms the batches that its config calls for. This shares no code with the batcher."""

from itertools import accumulate, takewhile
from typing import NamedTuple

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import (
    LONGEST_SLEEP,
    MICROSECOND,
    Choosing,
    Enqueuing,
    GateCheck,
    SleepEnd,
)
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.properties._queues import named, patience, policy_for, size_of
from stallproof.spec.situations import Situation
from stallproof.spec.triton.behaviour import Patch


class _Decision(NamedTuple):
    take: int
    close: bool = False
    cut_short: bool = False  # by a request of another shape
    hold_back: bool = False


def _called_for(choice: Choosing, unmarked: int = 0, any_shape: bool = False) -> _Decision:
    """`total[n]` is the payload's size with the first n queued requests, and the first `fit` of those can join it."""
    config, payload, queue = choice.config, choice.before.payload or (), (*choice.chosen, *choice.after.queued)
    preferred, delay = config.preferred_sizes, config.delay_us * MICROSECOND
    largest = max(preferred, default=0)
    total = list(accumulate((each.batch for each in queue), initial=size_of(payload)))

    def has_room(n: int) -> bool:
        return not total[n] or total[n + 1] <= max(1, config.max_batch_size)

    def joins(n: int) -> bool:
        return has_room(n) and (any_shape or queue[n].shape == (payload or queue)[0].shape)

    fit = len(list(takewhile(joins, range(len(queue)))))
    full = fit < len(queue)
    cut_short = full and has_room(fit)
    exact = [n for n in range(unmarked + 1, fit + 1) if total[n] in preferred]
    short_of_largest = [] if exact else [n for n in range(fit + full) if total[n] and total[n + 1] > largest]
    best = exact[-1] if exact else next(filter(None, short_of_largest), 0)
    overdue = delay > 0 and any(choice.now - each.arrived >= delay for each in queue[:fit])

    if not fit:
        return _Decision(0, bool(short_of_largest), cut_short)
    if best and not overdue:
        return _Decision(best, bool(short_of_largest) or not delay, cut_short)
    if full or total[fit] >= largest:
        return _Decision(fit, True, cut_short)
    if overdue or not delay or (payload and total[0] not in preferred):
        return _Decision(fit)
    return _Decision(0, hold_back=True)


def _allowed(choice: Choosing) -> list[_Decision]:
    """A stale scan (see `uniform-batches`) passes over the preferred sizes and the shapes that it had seen."""
    queue = (*choice.chosen, *choice.after.queued)
    timed = any(policy_for(each, choice.batching).timeout_us for each in (*(choice.before.payload or ()), *queue))
    if Patch.RESCAN_NEW_PAYLOAD in choice.behaviour.in_force or not (timed and choice.config.delay_us):
        return [_called_for(choice)]
    seen = range(1 if choice.before.payload else min(len(queue), choice.config.max_batch_size) + 1)
    return [_called_for(choice, unmarked, any_shape) for unmarked in seen for any_shape in (False, True)]


def _on_choice(choice: Choosing) -> str | None:
    name, after = choice.name, choice.after
    if choice.before.payload is None:
        return f"{name} adds {named(choice.chosen)} to a payload that is closed or taken" if choice.chosen else None
    done = len(choice.chosen), after.payload is None, choice.cut_short
    allowed = _allowed(choice)
    due = next(
        (each for each in allowed if (each.take, each.close, each.cut_short or choice.was_cut_short) == done), None
    )
    if due is None:
        should = allowed[0]
        if should.take != len(choice.chosen):
            to_take = (*choice.chosen, *after.queued)[: should.take]
            return f"{name} takes {named(choice.chosen)}, and should take {named(to_take)}"
        if should.close != (after.payload is None):
            return f"{name} should {'close its payload' if should.close else 'leave its payload open'}"
        return f"{name} should {'bar its payload from merges' if should.cut_short else 'let its payload merge'}"
    asleep = after.next is Action.TIME_OUT
    if due.hold_back:
        waits = (
            each.arrived + wait
            for each in after.queued
            for wait in (choice.config.delay_us * MICROSECOND, patience(each, choice.batching))
        )
        if not asleep or after.sleep_ends != min(end for end in waits if end >= choice.now):
            return f"{name} should sleep until the delay or the nearest timeout ends for {named(after.queued)}"
    elif asleep and not (due.cut_short and not due.take and after.sleep_ends <= choice.now + LONGEST_SLEEP):
        return f"{name} sleeps, though it holds nothing back"
    return None


def _on_gate_check(check: GateCheck) -> str | None:
    name, before, after = check.name, check.before, check.after
    if not before.at_gate and after.payload != (before.payload or ()):
        return f"{name} should go on with {'a new' if before.payload is None else 'its open'} payload"
    if not before.at_gate and not before.queued:
        due = Action.TIME_OUT
    else:
        due = Action.CHOOSE if check.gate_open else Action.SLEEP
    if after.next is not due:
        gate = "open" if check.gate_open else "closed"
        return f"with {named(before.queued)} queued and its gate {gate}, {name} goes on to `{after.next}`"
    if due is not Action.CHOOSE and after.at_gate != (due is Action.SLEEP):
        return f"{name} waits for the wrong thing"
    if due is not Action.CHOOSE and after.sleep_ends != (
        before.sleep_ends if before.at_gate else check.now + LONGEST_SLEEP
    ):
        return f"{name} should sleep for 500 ms from the start of its wait"
    return None


def _on_sleep_end(end: SleepEnd) -> str | None:
    if end.before.at_gate and not end.gate_open and end.after.sleep_ends != end.now + LONGEST_SLEEP:
        return f"{end.name} should wait at its closed gate for another 500 ms"
    return None


def _on_arrival(arrival: Enqueuing) -> str | None:
    if arrival.before.next is not arrival.after.next and (arrival.refused or not arrival.gate_open):
        though = "is refused" if arrival.refused else "finds the gate closed"
        return f"{arrival.request.id} wakes {arrival.name}, though it {though}"
    return None


PROPERTY = Property(
    Entry(
        "batch-policy",
        None,
        "When the batcher chooses, it takes what the preferred sizes and the delay call for, or sleeps no longer than "
        "the delay.",
        cause="The batcher breaks it by sending a batch early or late, by closing a payload that could still grow, or "
        "by choosing while its gate is closed. As released, a scan that outlives its payload may pass over a "
        "preferred size; with `rescan-new-payload` it may not.",
        symptom="Batches are smaller than the config allows, or requests wait past the delay.",
        cure="Take the largest preferred size that the queue holds. Take all that fits once the delay has run out, or "
        "no more can join. Otherwise sleep until the delay or the nearest timeout ends.",
    ),
    speaks_of=(Situation.BATCH, Situation.HOLDING_BACK),
    needs=Trait.BATCHER,
    on={Enqueuing: _on_arrival, Choosing: _on_choice, GateCheck: _on_gate_check, SleepEnd: _on_sleep_end},
)
