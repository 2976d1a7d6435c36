"""Decides from a model's executions whether it answers every request.

Triton gives `execute` a batch of requests. A model answers one by sending it a response with the *final flag*, through
the request's sender, now or from another thread. A model that is not decoupled may instead return a list with one
response for each request.

`execute` is followed twice. A batch of any size shows the faults that hit every request. A batch of just two shows
those that hit all but one, such as a `return` inside the loop. A fault is certain if no path answers the request, and
no handle of it was lost (see `answers`).
"""

from stallproof.readers.calls.lifecycle import FollowedBatches
from stallproof.readers.calls.values import NONE, Atom, Const, Dictionary, Listing, items_of, join, lengths_of
from stallproof.spec.inputs.calls import AnswerFault, AnswerSlip, SourceLine


def fault_of_any_batch(seen: FollowedBatches, decoupled: bool, execute_at: SourceLine) -> AnswerFault | None:
    log, returned = seen.answers, join(seen.results)
    finishes = bool(log.finished or log.lost)
    values = [atom for atom in returned if _is_surely_a_value(atom)]
    if decoupled and values:
        place = log.value_returned or execute_at
        if not finishes:
            return AnswerFault(AnswerSlip.RETURNS_RESPONSES, place)
        # Triton does not look at what the coroutine of a decoupled model returns.
        if len(values) == len(returned) and not seen.is_async:
            in_time = bool(log.finished) and not log.finished_in_background
            return AnswerFault(AnswerSlip.RETURNS_AFTER_SENDING if in_time else AnswerSlip.RETURNS_RESPONSES, place)
    if finishes or not returned:
        return None
    if decoupled or (returned == NONE and log.response_sent):
        return AnswerFault(AnswerSlip.NO_FINAL_FLAG, log.response_sent or execute_at)
    if returned == NONE and log.response_built:
        return AnswerFault(AnswerSlip.RETURNS_NOTHING, execute_at)
    return None


def _is_surely_a_value(atom: Atom) -> bool:
    return isinstance(atom, Listing | Dictionary) or (isinstance(atom, Const) and atom.value is not None)


def fault_of_a_pair(seen: FollowedBatches, execute_at: SourceLine) -> AnswerFault | None:
    log = seen.answers
    if _surely_drops_one(seen):
        if log.loop_left:
            return AnswerFault(AnswerSlip.LEAVES_LOOP, log.loop_left)
        only_first = None if log.second_is_read else log.first_read
        return AnswerFault(AnswerSlip.ANSWERS_ONE, only_first or log.value_returned or log.response_sent or execute_at)
    if log.short_return and not log.lost:
        return AnswerFault(AnswerSlip.MAY_LEAVE_LOOP, log.short_return)
    return None


def _surely_drops_one(seen: FollowedBatches) -> bool:
    log, returned = seen.answers, join(seen.results)
    unsent = [position for position in (0, 1) if not log.may_finish(position)]
    if not unsent:
        return False
    if not returned:  # it raises on every path
        return True
    if returned == NONE:
        return len(unsent) == 1
    if all(_is_short(atom, unsent) for atom in returned):
        return any(lengths_of(atom) not in (None, {0}) for atom in returned)  # a stub returns [] for a lone one too
    # What it returns is not known, but cannot depend on a request that it has not looked at.
    return (
        1 in unsent
        and bool(log.first_read)
        and not log.second_is_read
        and (bool(log.loop_left) or not log.batch_is_listed)
    )


def _is_short(returned: Atom, unsent: list[int]) -> bool:
    """Whether a returned value surely lacks the response of a request that no sender finishes."""
    if not isinstance(returned, Listing):
        return returned == Const(None)
    lengths = lengths_of(returned)
    if lengths == {2}:
        return any(items_of(returned).values[position] == NONE for position in unsent)
    return lengths is not None and max(lengths) < 2
