"""A call to a model that the server does not have."""

from collections.abc import Iterator

from stallproof.checks.rules.definitions._examples import PLAIN_CONFIG, calling, edited
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    id="missing-callee",
    level=Level.ERROR,
    summary="A Python model calls a model that its repository does not have",
    cause="The name in a pb_utils.InferenceRequest matches no folder of the repository. It is reported only where "
    "the checked path is the repository itself and the server has no other. With --rendered, a name that is still a "
    "placeholder counts too.",
    symptom="The caller loads and is ready, and each such call returns an error.",
    cure="Correct the name or add the model. If it comes from another repository, list every --model-repository "
    "in --server-args. If the call never happens, deny it in the settings file.",
    example=edited(
        {
            "models/summarize/config.pbtxt": PLAIN_CONFIG,
            "models/summarize/1/model.py": calling("tokeniser"),
            "models/tokenizer/config.pbtxt": PLAIN_CONFIG,
        },
        ("tokeniser", "tokenizer"),
    ),
)

ADD_THE_MODEL = (
    "Correct the name, or add the model. If another repository holds it, list each --model-repository in --server-args."
)


def _find(deployment: Deployment) -> Iterator[Result]:
    repository = deployment.repository
    for model in deployment.models():
        first_calls = {call.callee or "": call for calls in model.calls.values() for call in reversed(calls)}
        for name, call in first_calls.items():
            unfilled = "${" in name  # no other repository will have it either
            if repository.lacks(name) and (repository.complete or unfilled):
                message = f"{model.name} calls {name}, which is not in the repository, so each such call fails."
                fix = f"{ADD_THE_MODEL} If the call never happens, deny it in the settings."
                if unfilled:
                    fix = "Fill this placeholder when the config is rendered: the model gets its text as it stands."
                yield RULE.finding([model.name], call.file, call.line, message, fix, subject=name)


RULE = Rule(ENTRY, Deployment, _find)
