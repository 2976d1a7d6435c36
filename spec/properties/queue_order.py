"""Requests are served in the order that the config promises."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import (
    Choosing,
    Handover,
    SeenRequest,
)
from stallproof.spec.properties._definition import Property
from stallproof.spec.properties._queues import expired, patience
from stallproof.spec.situations import Situation


def _overtakes(first: SeenRequest, other: SeenRequest, choice: Choosing) -> bool:
    batching = choice.batching

    def place(request: SeenRequest) -> tuple[int, bool]:
        return batching.level_of(request.priority), expired(request, batching, choice.now)

    if place(first) != place(other):
        return place(other) < place(first)
    # Delayed requests line up as scans find them expired, which is as they came only if their timeouts are equal.
    if place(first)[1] and patience(first, batching) != patience(other, batching):
        return False
    return choice.arrivals.index(other) < choice.arrivals.index(first)


def _on_choice(choice: Choosing) -> str | None:
    order = (*choice.chosen, *choice.after.queued)
    for index, request in enumerate(choice.chosen):
        for other in order[index + 1 :]:
            if _overtakes(request, other, choice):
                return f"{request.id} leaves the queue of {choice.name} before {other.id}, whose turn it is"
    return None


def _on_handover(handover: Handover) -> str | None:
    """Payloads keep their order. That shows in their requests wherever the queue reorders none."""
    batching = handover.config.batching
    if batching and (batching.priority_levels or batching.default_policy.delay_on_timeout):
        return None
    in_line = (*handover.leaving, *handover.behind)
    for request, due in zip(handover.leaving, (each for each in handover.arrivals if each in in_line), strict=False):
        if request is not due:
            return f"{request.id} gets an instance before {due.id}, which came first"
    return None


PROPERTY = Property(
    Entry(
        "queue-order",
        None,
        "Requests leave the queue best level first, and within a level as they came, delayed ones last.",
        cause="The queue breaks it by adding or taking at the wrong end, or by walking its levels the wrong way. "
        "Among delayed requests with unlike timeouts no order is promised: Triton lines them up as it finds them "
        "expired.",
        symptom="Under load some requests wait far longer than others, or priorities do nothing.",
        cure="Keep one first-in, first-out queue for each level, and take from the lowest level that has a request.",
    ),
    speaks_of=(Situation.BATCH, Situation.OVERTAKING, Situation.CONTENTION),
    on={Choosing: _on_choice, Handover: _on_handover},
)
