"""A step that can stream responses faster than the next step takes them."""

from collections.abc import Iterator

from stallproof.checks.rules.definitions._examples import edited
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.python_models import first_within
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.words import some
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model
from stallproof.spec.results.findings import Fix, Level
from stallproof.spec.triton.releases import ReleaseTrait

ENTRY = Entry(
    id="ensemble-backlog",
    level=Level.NOTE,
    summary="A decoupled step feeds another step, and nothing limits what waits between them",
    cause="Each response of a decoupled step becomes a request to the next step at once. Without "
    "max_inflight_requests, the first step never waits for the second.",
    symptom="If the first step is the faster, one request fills the second's queue with its responses, and the "
    "server's memory grows with them.",
    cure="Set max_inflight_requests in ensemble_scheduling, which needs release 25.11. The first step then waits "
    "while that many are unanswered.",
    example=edited(
        {
            "models/video/config.pbtxt": """
                platform: "ensemble"
                input { name: "CLIP" data_type: TYPE_UINT8 dims: -1 }
                output { name: "LABEL" data_type: TYPE_INT32 dims: 1 }
                ensemble_scheduling {
                  step {
                    model_name: "frames"
                    model_version: -1
                    input_map { key: "IN" value: "CLIP" }
                    output_map { key: "OUT" value: "frame" }
                  }
                  step {
                    model_name: "labeller"
                    model_version: -1
                    input_map { key: "IN" value: "frame" }
                    output_map { key: "OUT" value: "LABEL" }
                  }
                }
                """,
            "models/frames/config.pbtxt": """
                backend: "python"
                input { name: "IN" data_type: TYPE_UINT8 dims: -1 }
                output { name: "OUT" data_type: TYPE_UINT8 dims: 4096 }
                model_transaction_policy { decoupled: true }
                """,
            "models/labeller/config.pbtxt": """
                backend: "python"
                input { name: "IN" data_type: TYPE_UINT8 dims: 4096 }
                output { name: "OUT" data_type: TYPE_INT32 dims: 1 }
                """,
        },
        ("ensemble_scheduling {", "ensemble_scheduling { max_inflight_requests: 16"),
        ("--triton-version=26.06",),
    ),
)

_CAP = "ensemble_scheduling.max_inflight_requests"
_SUGGESTED_CAP = 16


def _find(deployment: Deployment) -> Iterator[Result]:
    for model in deployment.models():
        steps = () if model.conduct.may_cap_steps or model.refusals else model.steps or ()
        for step in steps:
            fed = [later.model for later in steps if later.inputs & step.outputs]
            if fed and first_within(deployment.repository, step.model, lambda each: each.conduct.decoupled):
                yield RULE.finding(
                    list(dict.fromkeys([model.name, step.model, *fed])),
                    model.file,
                    model.line_of(step.setting),
                    f"In {model.name}, the responses that {step.model} streams can pile up without limit at "
                    f"{some(fed)}.",
                    _fixes(deployment, model),
                )
                break


def _fixes(deployment: Deployment, ensemble: Model) -> tuple[Fix, ...]:
    cap = f"max_inflight_requests in ensemble_scheduling, say to {_SUGGESTED_CAP}; the streaming step then waits"
    if deployment.has(ReleaseTrait.INFLIGHT_CAP):
        return (Fix(f"Set {cap}.", (ensemble.set_field(_CAP, _SUGGESTED_CAP),)),)
    return (
        Fix(f"Upgrade to {ReleaseTrait.INFLIGHT_CAP.since} or later, and set {cap}."),
        Fix("Give the later step enough instances, or a batcher, to keep up."),
    )


RULE = Rule(ENTRY, Deployment, _find)
