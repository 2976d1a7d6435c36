"""No request is lost, copied or answered twice."""

from collections import Counter

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import Answering, Sending, Taking
from stallproof.spec.inputs.scenario import Outcome
from stallproof.spec.properties._definition import Property
from stallproof.spec.properties._queues import named
from stallproof.spec.situations import Situation
from stallproof.spec.snapshot import Snapshot


def _broken(snapshot: Snapshot) -> str | None:
    unanswered, held, answered_again = snapshot.ledger
    if answered_again:
        return f"{answered_again[0]} was answered twice"
    if sorted(unanswered) == sorted(held):
        return None
    for request in Counter(unanswered) - Counter(held):
        return f"{request} is neither waiting, running nor answered"
    return f"{next(iter(Counter(held) - Counter(unanswered)))} is in two places at once"


def _on_sending(sending: Sending) -> str | None:
    sent, got = sending.sent, sending.arrived
    due = {name: getattr(sent, name) for name in ("batch", "priority", "timeout_us", "sequence", "start", "end")} | {
        "arrived": sending.now,
        "shape": sent.shape if sending.config.tells_shapes_apart else 0,
        "run_ns": round(sent.run_ms * 1_000_000),
        "step_run_ns": tuple((model, round(ms * 1_000_000)) for model, ms in sent.step_run_ms),
    }
    if got is None or not got.from_client or any(getattr(got, name) != value for name, value in due.items()):
        return f"{sent.id} does not arrive as it was sent"
    return None


def _on_taking(taking: Taking) -> str | None:
    return f"{taking.thread} runs {named(taking.not_waiting)}, which was not waiting" if taking.not_waiting else None


def _on_answer(answer: Answering) -> str | None:
    """An ensemble runs nothing itself."""
    if answer.config.ensemble is None and answer.running != (answer.outcome is Outcome.OK):
        return (
            f"{answer.request.id} is answered `{answer.outcome}`, though it {'runs' if answer.running else 'never ran'}"
        )
    return None


PROPERTY = Property(
    Entry(
        "request-conservation",
        None,
        "Each request is waiting, running or answered, exactly once.",
        cause="A merge, a timeout or a refusal breaks it by dropping a request, or by keeping one that has moved on.",
        symptom="A client gets no answer, or a request runs twice.",
        cure="Move a request, never copy it, and answer each that leaves without running.",
    ),
    speaks_of=(Situation.MERGE, Situation.TIMEOUT, Situation.FULL_QUEUE),
    broken=_broken,
    on={Sending: _on_sending, Taking: _on_taking, Answering: _on_answer},
)
