"""Calls between models are made as the deadlock rules assume."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import (
    CallOrFinish,
)
from stallproof.spec.properties._definition import Property
from stallproof.spec.situations import Situation


def _on_step(step: CallOrFinish) -> str | None:
    if step.outstanding:
        return f"{step.thread} goes on before its call is answered"
    if step.called != (step.callees[: len(step.called)] if step.call else step.callees):
        return f"{step.thread} has called {list(step.called)}, and its model calls {list(step.callees)}"
    if step.call and (step.call.batch, step.call.run_ns, step.call.from_client) != (1, 0, False):
        return f"the call of {step.thread} should be its own, have a batch of 1, and take no time"
    return None


PROPERTY = Property(
    Entry(
        "calls-awaited",
        None,
        "An execution calls each of its model's callees once, in order, and waits for each answer.",
        cause="An instance's thread breaks it by skipping or repeating a call, or by not waiting for one.",
        symptom="The reference scheduler would miss hangs that a real server has, or show some that it has not.",
        cure="Keep the instance, and take no further step, until the call is answered.",
    ),
    speaks_of=(Situation.CALL,),
    on={CallOrFinish: _on_step},
)
