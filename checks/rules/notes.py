"""The notes, each of which is one entry for a whole repository."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stallproof.checks.rules.decide import Hit
from stallproof.checks.rules.words import some
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.results.findings import Finding
from stallproof.spec.triton.behaviour import CONSUMER_COUNT_SINCE, Behaviour, Patch

_MESSAGES = {
    "shape-splits-batches": "In {}, requests of different sizes never share a batch: an input has a variable size.",
    "lost-wakeup": "On contended cores, the batcher of {} can sleep 500 ms beside an idle instance, since a queue "
    "policy or priority_levels turns prefetching off.",
}


def model_notes(model: Model, variant: Variant, behaviour: Behaviour) -> Iterator[Hit]:
    config = variant.config
    if not config.batching:
        return
    # An engine with a queue of its own batches requests of any length.
    if config.variable_shape and config.max_batch_size > 1 and model.variable_inputs and not model.engine:
        fix = "Pad requests to a few sizes, or set allow_ragged_batch on the input. Either needs the model's support."
        yield Hit("shape-splits-batches", model.variable_inputs[0], "", fix)
    can_miss = behaviour.release >= CONSUMER_COUNT_SINCE and Patch.WAKE_AFTER_IDLE not in behaviour.patches
    if can_miss and (blockers := config.batching.prefetch_blockers):
        fix = "Give the server cores of its own, which keeps every setting. Or do without those settings."
        yield Hit("lost-wakeup", f"dynamic_batching.{blockers[0]}", "", fix)


def grouped_notes(findings: Sequence[Finding]) -> list[Finding]:
    grouped = [finding for finding in findings if finding.rule not in _MESSAGES]
    for rule, message in _MESSAGES.items():
        if alike := [finding for finding in findings if finding.rule == rule]:
            models = tuple(finding.models[0] for finding in alike)
            grouped.append(replace(alike[0], models=models, message=message.format(some(models))))
    return grouped
