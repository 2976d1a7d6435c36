"""A call to a model that the server does not have."""

import re
from collections.abc import Iterator

from stallproof.checks.rules.definitions._examples import PLAIN_CONFIG, calling, edited
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Repository
from stallproof.spec.results.findings import Fix, Level
from stallproof.spec.spelling import surely_meant
from stallproof.spec.triton.config_text import quoted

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
                fixes = list(_fixes(name, model, repository))
                yield RULE.finding([model.name], call.file, call.line, message, fixes, subject=name)


def _fixes(name: str, caller: Model, repository: Repository) -> Iterator[Fix]:
    meant = model_meant(name, caller, repository)
    paths = [path for path, value in caller.parameters.items() if value == quoted(name)]
    changes = tuple(caller.set_field(path, quoted(meant)) for path in paths) if meant else ()
    if "${" in name:
        yield Fix("Fill this placeholder when the config is rendered: the model gets its text as it stands.")
        if meant:
            yield Fix(f"Write {meant} in its place, which lasts until the config is rendered again.", changes)
    else:
        yield from [Fix(f"Write {meant}.", changes)] if meant else []
        yield Fix(f"{ADD_THE_MODEL} If the call never happens, deny it in the settings.")


def model_meant(name: str, user: Model, repository: Repository) -> str | None:
    """The model of which this name is a misspelling, or after which a placeholder is named, as in `${ranker_name}`."""
    placeholder = re.fullmatch(r"\$\{(\w+)\}", name)
    stems = [placeholder[1], re.sub(r"(?i)(_model)?(_name)?$", "", placeholder[1], count=1)] if placeholder else [name]
    others = [each for each in repository.models if each != user.name]
    return next(filter(None, (surely_meant(stem, others) for stem in stems)), None)


RULE = Rule(ENTRY, Deployment, _find)
