"""Queue timeouts reject the requests that they should, and no others."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import (
    Answering,
    Choosing,
    GateCheck,
    SleepEnd,
)
from stallproof.spec.inputs.scenario import Outcome
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.properties._queues import named, to_be_rejected
from stallproof.spec.situations import Situation
from stallproof.spec.triton.releases import ReleaseTrait


def _on_answer(answer: Answering) -> str | None:
    batching, request = answer.config.batching, answer.request
    if batching and answer.outcome is Outcome.TIMEOUT and not to_be_rejected(request, batching, answer.now):
        return f"{request.id} is rejected, though no timeout under REJECT has run out for it"
    return None


def _on_choice(choice: Choosing) -> str | None:
    for request in choice.after.rejected:
        if not to_be_rejected(request, choice.batching, choice.now):
            return f"{request.id} is dropped from the queue, though no timeout under REJECT has run out for it"
    for request in choice.chosen:
        if to_be_rejected(request, choice.batching, choice.now):
            return f"{request.id} joins a batch, though it has expired in a queue that rejects"
    return None


def _on_gate_check(check: GateCheck) -> str | None:
    if check.after.rejected:
        return f"{check.name} goes on without answering {named(check.after.rejected)}, which it rejected"
    return None


def _on_sleep_end(end: SleepEnd) -> str | None:
    """After each sleep at a closed gate, later releases sweep out all that have expired."""
    sweeps = end.before.at_gate and not end.gate_open and ReleaseTrait.TIMEOUT_SWEEP.is_in(end.behaviour.release)
    staying = tuple(each for each in end.before.queued if not (sweeps and to_be_rejected(each, end.batching, end.now)))
    if end.after.queued != staying or end.after.rejected != (() if sweeps else end.before.rejected):
        kept = named((*end.after.queued, *end.after.rejected))
        return f"after its sleep {end.name} keeps {kept}, and should keep {named(staying)}"
    return None


PROPERTY = Property(
    Entry(
        "timeouts-honoured",
        None,
        "None is rejected before its timeout, and none that expired in a REJECT queue runs.",
        cause="The queue breaks it by working out a deadline wrongly, or by missing one in a scan or a sweep. Triton "
        "promises no prompt rejection: it notices a timeout only when it chooses a batch or, from 24.03, after each "
        "sleep at its gate. A request that is in a payload no longer expires.",
        symptom="Clients get early errors, or the server works on requests that nobody waits for.",
        cure="Test each request's deadline as the scan reaches it, and answer what was rejected at the next look.",
    ),
    speaks_of=(Situation.TIMEOUT,),
    needs=Trait.BATCHER,
    on={Answering: _on_answer, Choosing: _on_choice, GateCheck: _on_gate_check, SleepEnd: _on_sleep_end},
)
