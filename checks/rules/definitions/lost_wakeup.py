"""A batcher that misses the moment at which an instance falls idle."""

from collections.abc import Iterator, Sequence

from stallproof.checks.rules.definitions._examples import one_config
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.variants import Hit, model_rule
from stallproof.checks.rules.words import some
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.behaviour import Patch
from stallproof.spec.triton.releases import ReleaseTrait

ENTRY = Entry(
    id="lost-wakeup",
    level=Level.NOTE,
    summary="With prefetching off, the batcher can sleep 500 ms beside an idle instance",
    cause="An instance that finishes wakes the batcher before it counts itself as idle. A batcher that looks in "
    "between finds no consumer and goes back to sleep. It takes a config that turns prefetching off, and is "
    "likely only on contended cores.",
    symptom="Now and then a request waits an extra 500 ms, most visibly at the end of a burst.",
    cure="Give the server cores of its own, which keeps every setting. Or remove the settings that turn "
    "prefetching off, or run a server with the wake-after-idle patch.",
    example=one_config(
        "ranker",
        """
        backend: "python"
        max_batch_size: 4
        instance_group { count: 1 kind: KIND_CPU }
        dynamic_batching { default_queue_policy { max_queue_size: 12 } }
        """,
        ("default_queue_policy { max_queue_size: 12 } ", ""),
    ),
)


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    batching = variant.config.batching
    can_miss = deployment.has(ReleaseTrait.CONSUMER_GATE) and Patch.WAKE_AFTER_IDLE not in deployment.patches
    if can_miss and batching and (blockers := batching.prefetch_blockers):
        fix = "Give the server cores of its own, which keeps every setting. Or do without those settings."
        yield Hit(f"dynamic_batching.{blockers[0]}", _message([model.name]), fix)


def _message(models: Sequence[str]) -> str:
    return (
        f"On contended cores, the batcher of {some(models)} can sleep 500 ms beside an idle instance, since a queue "
        "policy or priority_levels turns prefetching off."
    )


RULE = model_rule(ENTRY, _condition, note_for_all=_message)
