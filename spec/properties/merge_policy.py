"""An instance runs the payload that is next, with those that it should merge into it."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import (
    MICROSECOND,
    Taking,
)
from stallproof.spec.properties._definition import Property
from stallproof.spec.properties._queues import named, size_of
from stallproof.spec.situations import Situation


def _on_taking(taking: Taking) -> str | None:
    config = taking.config
    first, *rest = taking.queue
    due, stops_growing = first.requests, False
    may_merge = config.delay_us > 0 and config.max_batch_size > 1 and not first.cut_short
    for payload in rest if may_merge else ():
        if payload.cut_short or not payload.requests:
            break
        if taking.now - min(each.arrived for each in payload.requests) <= config.delay_us * MICROSECOND:
            break
        alike = not first.knows_shape or payload.requests[0].shape == due[0].shape
        if stops_growing := size_of((*due, *payload.requests)) > config.max_batch_size or not alike:
            break
        due += payload.requests
    if taking.started != due:
        return f"{taking.thread} runs {named(taking.started)}, and should run {named(due)}"
    if stops_growing and taking.next_may_grow:
        return f"the overdue payload that did not fit into the batch of {taking.thread} should stop growing"
    return None


PROPERTY = Property(
    Entry(
        "merge-policy",
        None,
        "A thread takes the first payload, from the shared queue if it can, with each overdue one behind it that fits.",
        cause="A merge breaks it by taking a payload too soon, by passing over one that is due, or by ignoring a "
        "change of shape.",
        symptom="Under load batches are smaller than they could be, or leave before their delay.",
        cure="Merge while the next payload has outwaited the delay, fits, has the same shape, and neither was cut "
        "short by a change of shape.",
    ),
    speaks_of=(Situation.MERGE,),
    on={Taking: _on_taking},
)
