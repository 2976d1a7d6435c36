"""A batched input whose size varies between requests."""

from collections.abc import Iterator, Sequence

from stallproof.checks.rules.definitions._examples import one_config
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.variants import Hit, model_rule
from stallproof.checks.rules.words import some
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.results.findings import Fix, Level

ENTRY = Entry(
    id="shape-splits-batches",
    level=Level.NOTE,
    summary="A batched input has a variable size, so unlike requests are batched apart",
    cause="The dynamic batcher ends a batch at the first request whose shape differs, unless the input allows "
    "ragged batches. In the configs that `mixed-shapes` reports, that test can be skipped.",
    symptom="Batches stay small under load.",
    cure="Pad requests to a few fixed sizes, or set allow_ragged_batch on the input. Either needs the model's support.",
    example=one_config(
        "embedder",
        """
        backend: "python"
        max_batch_size: 8
        input { name: "TOKENS" data_type: TYPE_INT32 dims: [-1] }
        dynamic_batching { }
        """,
        ("dims: [-1]", "dims: [-1] allow_ragged_batch: true"),
    ),
)


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    config = variant.config
    # An engine with a queue of its own batches requests of any length.
    if (
        config.batching
        and config.variable_shape
        and config.max_batch_size > 1
        and model.variable_inputs
        and not model.engine
    ):
        settings = [dims.replace(".dims", ".allow_ragged_batch") for dims in model.variable_inputs]
        # A config that writes `false` has been thought about.
        is_safe = model.takes_unlike_shapes and model.lines.keys().isdisjoint(settings)
        ragged = (model.set_field(setting, "true") for setting in settings if is_safe)
        fix = (
            Fix("Pad requests to a few sizes, if the model can ignore the padding."),
            Fix("Set allow_ragged_batch on the input, if the model can take requests joined end to end.", (*ragged,)),
        )
        yield Hit(model.variable_inputs[0], _message([model.name]), fix)


def _message(models: Sequence[str]) -> str:
    return f"In {some(models)}, requests of different sizes are batched apart: an input has a variable size."


RULE = model_rule(ENTRY, _condition, note_for_all=_message)
