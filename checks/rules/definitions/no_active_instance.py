"""A model that is ready, and has no instance to run a request."""

from collections.abc import Iterator

from stallproof.checks.rules.definitions._examples import one_config
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.variants import Hit, model_rule
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.results.findings import Fix, Level

ENTRY = Entry(
    id="no-active-instance",
    level=Level.ERROR,
    summary="Every instance is passive",
    cause="A passive instance is loaded but never given a request, and the model has no other.",
    symptom="The model reports ready, and its first request crashes the server.",
    cure="Remove passive: true from one instance group, or add a group without it.",
    example=one_config(
        "ranker",
        """
        backend: "python"
        instance_group { count: 2 kind: KIND_CPU passive: true }
        """,
        (" passive: true", ""),
    ),
)


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    if not variant.config.instances:
        yield Hit(
            "instance_group.passive",
            f"Every instance of {model.name} is passive: it reports ready, and its first request crashes the server.",
            (
                Fix("Remove `passive: true` from one group.", (model.set_field("instance_group.0.passive", None),)),
                Fix("Add a group without it, which loads one more instance."),
            ),
        )


RULE = model_rule(ENTRY, _condition)
