"""A Python model that leaves some of its requests without an answer."""

from collections.abc import Iterator
from functools import partial

from stallproof.checks.rules.definitions._examples import edited
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.python_models import shown_at
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.variants import Hit, decide
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.calls import (
    AnswerFault,
    AnswerSlip,
    ModelCode,
)
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.results.findings import Finding, Fix, Level

ENTRY = Entry(
    id="unanswered-request",
    level=Level.ERROR,
    summary="A Python model leaves a request without an answer",
    cause="The model has a batcher, and its execute answers only one request of a batch: it returns inside its loop, "
    "or reads only requests[0]. Or it answers through a response sender, and never sends the final flag. It is a "
    "warning where only one branch leaves the loop early.",
    symptom="A lone request succeeds, so tests pass. Under load, the rest of each batch hangs if the model is "
    "decoupled, and the whole batch fails if it is not. With no final flag, no request ever ends. The server "
    "stays ready.",
    cure="Loop over all the requests, and return after the loop. End each request that has a sender with "
    "send(flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL).",
    example=edited(
        {
            "models/echo/config.pbtxt": """
                backend: "python"
                max_batch_size: 8
                dynamic_batching { }
                """,
            "models/echo/1/model.py": """
                import triton_python_backend_utils as pb_utils


                class TritonPythonModel:
                    def execute(self, requests):
                        responses = []
                        for request in requests:
                            responses.append(pb_utils.InferenceResponse(request.inputs()))
                            return responses
                """,
        },
        ("    return responses", "return responses"),
    ),
)

_FINAL = "pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL"
_IN_A_BATCH = {
    AnswerSlip.LEAVES_LOOP: (
        "leaves its loop after the first request of a batch",
        "Move this statement out of the loop, so that every request is answered first.",
    ),
    AnswerSlip.MAY_LEAVE_LOOP: (
        "can return from inside its loop, before the rest of a batch is answered",
        "Answer this request, and go on to the next with `continue`.",
    ),
    AnswerSlip.ANSWERS_ONE: (
        "does not answer every request of a batch",
        "Loop over `requests`, and give each one an answer of its own.",
    ),
}


def _find(deployment: Deployment) -> Iterator[Result]:
    for model in deployment.models():
        for code in model.conduct.code:
            if fault := code.answer_fault:
                yield from shown_at(fault.place, _judge(model, code, fault))


def _judge(model: Model, code: ModelCode, fault: AnswerFault) -> Iterator[Result]:
    def always(message: str, fix: str) -> Finding:
        return RULE.finding([model.name], fault.place.file, fault.place.line, message, fix, subject="every request")

    if fault.slip is AnswerSlip.NO_FINAL_FLAG:
        yield always(
            f"{model.name} never sends the final flag, so none of its requests ever ends.\n"
            "A client may get its responses, but then waits for more.",
            f"End each request with sender.send(flags={_FINAL}), after an error too.",
        )
    elif fault.slip is AnswerSlip.RETURNS_NOTHING:
        yield always(
            f"The execute of {model.name} neither returns nor sends the responses that it builds, so every "
            "request hangs.",
            "Return a list with one response for each request.",
        )
    elif fault.slip in _IN_A_BATCH:
        results = decide(RULE, model, partial(_hits_in_a_batch, model, code, fault.slip))
        # Settling a placeholder would bring only a warning, which is no reason to leave the run undecided.
        yield from (
            each for each in results if isinstance(each, Finding) or fault.slip is not AnswerSlip.MAY_LEAVE_LOOP
        )


def _hits_in_a_batch(model: Model, code: ModelCode, slip: AnswerSlip, variant: Variant) -> Iterator[Hit]:
    config = variant.config
    batches = config.batching or config.slots_per_instance > 1
    if batches and config.max_batch_size > 1:
        what, fix = _IN_A_BATCH[slip]
        effect = "the others hang" if code.decoupled else "the batch fails, or the others hang"
        yield Hit(
            "max_batch_size",
            f"The execute of {model.name} {what}.\n"
            f"Triton gives it up to {config.max_batch_size} requests at once. A lone request succeeds; when two or "
            f"more meet, {effect}.",
            (Fix(fix), Fix("Set max_batch_size to 1, which gives up batching.")),
            subject="in a batch",
            level=Level.WARNING if slip is AnswerSlip.MAY_LEAVE_LOOP else None,
        )


RULE = Rule(ENTRY, Deployment, _find)
