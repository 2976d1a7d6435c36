"""A decoupled model whose code is written for one that is not."""

from collections.abc import Iterator
from functools import partial

from stallproof.checks.rules.definitions._examples import edited
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.calls import (
    AnswerSlip,
)
from stallproof.spec.results.findings import Fix, Level

ENTRY = Entry(
    id="response-mode-mismatch",
    level=Level.ERROR,
    summary="A decoupled model returns its responses instead of sending them",
    cause="The config says decoupled: true, which means that the model answers through each request's response "
    "sender. Its execute returns a value instead. It is a warning where the answers have been sent by then.",
    symptom="The model loads and is ready, and every request fails. If execute is `async def`, every request hangs.",
    cure="If each request has one response, turn decoupled off. Otherwise send the responses with "
    "request.get_response_sender(), end with the final flag, and return None.",
    example=edited(
        {
            "models/echo/config.pbtxt": """
                backend: "python"
                model_transaction_policy { decoupled: true }
                """,
            "models/echo/1/model.py": """
                import triton_python_backend_utils as pb_utils


                class TritonPythonModel:
                    def execute(self, requests):
                        return [pb_utils.InferenceResponse(request.inputs()) for request in requests]
                """,
        },
        ("decoupled: true", "decoupled: false"),
    ),
)


def _find(deployment: Deployment) -> Iterator[Result]:
    for model in deployment.models():
        for code in model.conduct.code:
            if not (fault := code.answer_fault):
                continue
            finding = partial(RULE.finding, [model.name], fault.place.file, fault.place.line)
            if fault.slip is AnswerSlip.RETURNS_RESPONSES:
                yield finding(
                    f"{model.name} is decoupled, but its execute returns a value, so every request "
                    f"{'hangs' if code.is_async else 'fails'}.",
                    (
                        Fix(
                            "Send each response with request.get_response_sender().send(), end with the flag "
                            "pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL, and return None."
                        ),
                        Fix("Set decoupled to false, if execute returns one response for each request."),
                    ),
                )
            elif fault.slip is AnswerSlip.RETURNS_AFTER_SENDING:
                yield finding(
                    f"{model.name} is decoupled, but its execute returns a value.\n"
                    "The requests have been answered by then, but Triton logs each execution as failed.",
                    "Return None.",
                    level=Level.WARNING,
                )


RULE = Rule(ENTRY, Deployment, _find)
