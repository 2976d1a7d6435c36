"""A call that lacks what its callee demands."""

from collections.abc import Iterator

from stallproof.checks.rules.definitions._examples import PLAIN_CONFIG, edited
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.python_models import first_within, with_steps
from stallproof.checks.rules.rule import Result, Rule
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.calls import (
    Call,
    SourceLine,
)
from stallproof.spec.inputs.deployment import Model, Repository
from stallproof.spec.results.findings import Finding, Level

ENTRY = Entry(
    id="call-refused",
    level=Level.ERROR,
    summary="A Python model makes a call that Triton always refuses",
    cause="A model with a sequence batcher takes only requests that have a correlation id, and the first of each "
    "sequence needs the START flag. A call inherits neither from the request that is being served. A decoupled model "
    "takes only calls made with decoupled=True. An ensemble demands whatever its steps do.",
    symptom="Both models load and are ready, and each such call returns an error.",
    cure="Pass correlation_id=request.correlation_id() and flags=request.flags() to pb_utils.InferenceRequest. Call a "
    "decoupled model with exec(decoupled=True), and loop over the responses.",
    example=edited(
        {
            "models/listener/config.pbtxt": PLAIN_CONFIG,
            "models/listener/1/model.py": """
                import triton_python_backend_utils as pb_utils


                class TritonPythonModel:
                    def execute(self, requests):
                        responses = []
                        for request in requests:
                            call = pb_utils.InferenceRequest(
                                model_name="speaker", inputs=request.inputs(), requested_output_names=["OUT"]
                            )
                            replies = [call.exec()]
                            responses.append(pb_utils.InferenceResponse(replies[0].output_tensors()))
                        return responses
                """,
            "models/speaker/config.pbtxt": """
                backend: "python"
                model_transaction_policy { decoupled: true }
                """,
        },
        ("[call.exec()]", "list(call.exec(decoupled=True))"),
    ),
)

_PASS_ON = "correlation_id=request.correlation_id() and flags=request.flags()"


def _find(deployment: Deployment) -> Iterator[Result]:
    for model in deployment.models():
        findings = [
            each for calls in model.calls.values() for call in calls for each in _judge(deployment, model, call)
        ]
        yield from {finding.subject: finding for finding in reversed(findings)}.values()


def _judge(deployment: Deployment, caller: Model, call: Call) -> Iterator[Finding]:
    repository, callee = deployment.repository, call.callee or ""
    built_at = SourceLine(call.file, call.line)

    def refused(demanding: Model, trait: str, lack: str, place: SourceLine, fix: str) -> Finding:
        why = f"{callee} {trait}" if demanding.name == callee else f"its step {demanding.name} {trait}"
        message = f"{caller.name} calls {callee} {lack}, but {why}, so each such call fails."
        models = list(dict.fromkeys([caller.name, callee, demanding.name]))
        return RULE.finding(models, place.file, place.line, message, fix, subject=f"{callee} {lack}")

    if call.sent_without_stream and (streamer := first_within(repository, callee, lambda m: m.conduct.decoupled)):
        fix = "Pass decoupled=True to this exec or async_exec, and loop over the responses that it gives."
        yield refused(streamer, "is decoupled", "without decoupled=True", call.sent_without_stream, fix)
    if stateful := first_within(repository, callee, lambda model: model.conduct.needs_sequence_id):
        trait = "has a sequence batcher"
        if call.lacks_sequence_id:
            fix = f"Pass on the client's sequence with {_PASS_ON}, or give the call an id and flags of its own."
            yield refused(stateful, trait, "with no correlation id", built_at, fix)
        elif not call.may_start_sequence and not _may_be_started(deployment, caller, stateful):
            fix = (
                "Pass flags=request.flags(), or set pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START on the first "
                "call of each sequence."
            )
            yield refused(stateful, trait, "and never with the START flag", built_at, fix)


def _may_be_started(deployment: Deployment, caller: Model, stateful: Model) -> bool:
    """Whether something else in the repository may open the sequences that the caller goes on with."""
    repository = deployment.repository
    if caller.unresolved or stateful.name in deployment.derived(_started_by_calls):
        return True
    ensembles = (model.name for model in repository.models.values() if model.steps)
    return any({caller.name, stateful.name} <= {m.name for m in with_steps(repository, [each])} for each in ensembles)


def _started_by_calls(repository: Repository) -> set[str]:
    calls = (call for model in repository.models.values() for each in model.calls.values() for call in each)
    return {m.name for m in with_steps(repository, (call.callee or "" for call in calls if call.may_start_sequence))}


RULE = Rule(ENTRY, Deployment, _find)
