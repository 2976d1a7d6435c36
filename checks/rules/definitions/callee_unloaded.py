"""A model that is unloaded while others may be about to call it."""

from collections.abc import Iterator
from functools import partial

from stallproof.checks.rules.definitions._examples import PLAIN_CONFIG, edited
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.python_models import shown_at, with_steps
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.variants import Hit, decide
from stallproof.checks.rules.words import some
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.calls import (
    Phase,
    ServerFunction,
)
from stallproof.spec.inputs.deployment import Model, Repository, Variant
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    id="callee-unloaded",
    level=Level.WARNING,
    summary="A Python model unloads a model that another instance or model calls",
    cause="execute calls pb_utils.unload_model. That unloads the model for the whole server, and Triton keeps no count "
    "of who else has loaded it or is about to call it.",
    symptom="When requests overlap, a call fails because its model is not ready. A lone request succeeds.",
    cure="Leave the model loaded, which takes its memory. Or let one model with one instance be its only user.",
    example=edited(
        {
            "models/studio/config.pbtxt": """
                backend: "python"
                instance_group { count: 2 kind: KIND_CPU }
                """,
            "models/studio/1/model.py": """
                import triton_python_backend_utils as pb_utils


                class TritonPythonModel:
                    def execute(self, requests):
                        pb_utils.load_model("upscaler")
                        calls = [
                            pb_utils.InferenceRequest(
                                model_name="upscaler", inputs=request.inputs(), requested_output_names=["OUT"]
                            )
                            for request in requests
                        ]
                        responses = [pb_utils.InferenceResponse(call.exec().output_tensors()) for call in calls]
                        pb_utils.unload_model("upscaler")
                        return responses
                """,
            "models/upscaler/config.pbtxt": PLAIN_CONFIG,
        },
        ("count: 2", "count: 1"),
        ("--server-args=--model-control-mode=explicit --load-model=studio",),
    ),
)


def _find(deployment: Deployment) -> Iterator[Result]:
    for model in deployment.models():
        unloads = model.conduct.uses(ServerFunction.UNLOAD, Phase.EXECUTE)
        for name, use in {use.model: use for use in reversed(unloads) if use.model}.items():
            # A model that is only called through an ensemble is needed by that ensemble's callers too.
            users = [
                user.name
                for user in deployment.repository.models.values()
                if name in (*user.callees, *(each.name for each in with_steps(deployment.repository, user.callees)))
            ]
            yield from shown_at(
                use.place, decide(RULE, model, partial(_hits, deployment.repository, model, name, users))
            )


def _hits(repository: Repository, model: Model, name: str, users: list[str], variant: Variant) -> Iterator[Hit]:
    own = {each.name for each in with_steps(repository, model.callees)}
    others = [user for user in users if user != model.name and not (user in own and repository.models[user].steps)]
    at_once = len(variant.config.instances) * len(model.versions)
    if others:
        victim = f"{some(others)} may be about to call it"
    elif model.name in users and at_once > 1:
        victim = f"another of its {at_once} instances may be about to call it"
    elif model.name in users and any(code.is_async and code.decoupled for code in model.conduct.code):
        victim = "another of its executions, which overlap, may be about to call it"
    else:
        return
    yield Hit(
        "instance_group",
        f"{model.name} unloads {name} while {victim}.\nThat call then fails, as {name} is not ready.",
        f"Remove this unload_model, and {name} keeps its memory. Or let one model with one instance be its only user.",
        subject=name,
        others=(name, *others),
    )


RULE = Rule(ENTRY, Deployment, _find)
