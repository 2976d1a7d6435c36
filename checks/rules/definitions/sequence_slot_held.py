"""An idle timeout so long that abandoned sequences can hold every slot."""

from collections.abc import Iterator

from stallproof.checks.rules.definitions._examples import one_config
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.sequence_fields import IDLE
from stallproof.checks.rules.stalls.steps import slots_of
from stallproof.checks.rules.variants import Hit, model_rule
from stallproof.checks.rules.words import counted, duration
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.results.findings import Fix, Level

ENTRY = Entry(
    id="sequence-slot-held",
    level=Level.WARNING,
    summary="A long idle timeout lets abandoned sequences hold every slot",
    cause="A sequence keeps its slot until it ends or has been idle for max_sequence_idle_microseconds, and that "
    "is 10 minutes or more. A client that goes away sends no end.",
    symptom="New sequences wait for minutes while the model does no work.",
    cure="Lower the idle timeout to the longest pause that a live client makes. A client that pauses for longer "
    "loses its state.",
    example=one_config(
        "dialogue",
        """
        backend: "python"
        max_batch_size: 4
        sequence_batching { max_sequence_idle_microseconds: 3600000000 }
        """,
        ("3600000000", "60000000"),
    ),
)

LONG_IDLE_US = 600_000_000


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    if (sequences := variant.config.sequences) and sequences.idle_us >= LONG_IDLE_US:
        shorter = Fix(
            "Lower max_sequence_idle_microseconds to the longest pause of a live client, such as 60000000 (1 min). "
            "A client that pauses for longer loses its state.",
            (model.set_field(IDLE, 60_000_000),),
        )
        yield Hit(
            IDLE,
            f"Abandoned sequences can lock new ones out of {model.name} for {duration(sequences.idle_us)}.\n"
            f"It has {counted(slots_of(variant.config), 'slot')}, and a sequence that is never ended keeps one for "
            "that long.",
            (shorter,),
        )


RULE = model_rule(ENTRY, _condition)
