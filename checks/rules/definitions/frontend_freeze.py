"""A batcher that keeps its lock while it waits, and so blocks the server's HTTP threads."""

from collections.abc import Iterator

from stallproof.checks.rules.definitions._examples import CHECK
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.queue_policies import restore_prefetching
from stallproof.checks.rules.variants import Hit, model_rule
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.releases import ReleaseTrait

ENTRY = Entry(
    id="frontend-freeze",
    level=Level.ERROR,
    summary="One busy model freezes the whole HTTP frontend (23.08 to 23.10)",
    cause="With a queue policy or priority_levels, the batcher waits for an idle instance before it takes requests. "
    "From 23.08 to 23.10 it holds its lock as it waits. Each further request for that model then blocks one of the "
    "few threads that serve all HTTP traffic.",
    symptom="While that model's instances are busy, no model answers over HTTP, and nor does the liveness check. "
    "Kubernetes may restart the pod.",
    cure="Upgrade to 23.11 or later. Or remove the queue policy and priority_levels, and limit the load in front of "
    "the server.",
    example=Example(
        files={
            "models/ranker/config.pbtxt": """
                backend: "python"
                max_batch_size: 8
                dynamic_batching { default_queue_policy { max_queue_size: 64 } }
                """
        },
        args=(*CHECK, "--triton-version=23.10"),
        cured_args=(*CHECK, "--triton-version=23.11"),
    ),
)


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    batching = variant.config.batching
    if batching and batching.prefetch_blockers and deployment.has(ReleaseTrait.GATE_HOLDS_LOCK):
        blocker = batching.prefetch_blockers[0]
        yield Hit(
            f"dynamic_batching.{blocker}",
            f"While {model.name} is busy, requests for it can freeze all HTTP traffic, the liveness check included.\n"
            f"{blocker.rpartition('.')[2]} makes its batcher wait for an idle instance. This release holds a lock "
            "through that wait, which the threads that bring requests need.",
            (restore_prefetching(model.file, batching),),
        )


RULE = model_rule(ENTRY, _condition)
