"""A step that is refused while another step of the same request is under way."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from stallproof.checks.rules.definitions._examples import (
    CHECK,
    PLAIN_CONFIG,
)
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.queue_policies import policies_in_force
from stallproof.checks.rules.variants import Hit, model_rule
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.inputs.deployment import Model, Repository, Step, Variant
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.releases import ReleaseTrait

ENTRY = Entry(
    id="ensemble-queue-hang",
    level=Level.ERROR,
    summary="A full queue in a parallel step hangs the ensemble (before 26.02)",
    cause="An ensemble runs side by side the steps that do not wait for each other. Before release 26.02, if one "
    "is refused because its model's queue is at max_queue_size, the ensemble can lose count of its steps "
    "and never answer.",
    symptom="Under load some requests to the ensemble get neither a result nor an error.",
    cure="Upgrade to 26.02 or later, which keeps the cap. Or remove max_queue_size from the step's model and limit "
    "the load in front of the ensemble.",
    example=Example(
        files={
            "models/pipeline/config.pbtxt": """
                platform: "ensemble"
                input { name: "IMAGE" data_type: TYPE_FP32 dims: 1 }
                output { name: "FACES" data_type: TYPE_FP32 dims: 1 }
                output { name: "TEXT" data_type: TYPE_FP32 dims: 1 }
                ensemble_scheduling {
                  step { model_name: "faces" model_version: -1
                         input_map { key: "IN" value: "IMAGE" } output_map { key: "OUT" value: "FACES" } }
                  step { model_name: "ocr" model_version: -1
                         input_map { key: "IN" value: "IMAGE" } output_map { key: "OUT" value: "TEXT" } }
                }
                """,
            "models/faces/config.pbtxt": PLAIN_CONFIG,
            "models/ocr/config.pbtxt": """
                backend: "python"
                dynamic_batching { default_queue_policy { max_queue_size: 4 } }
                """,
        },
        args=(*CHECK, "--triton-version=25.10"),
        cured_args=(*CHECK, "--triton-version=26.05"),
    ),
)

# An ensemble, and the model of a step that runs side by side with it.
Overlap = tuple[str, str]


def _overlapped_steps(repository: Repository) -> dict[str, list[Overlap]]:
    """For each model, the ensembles that have it as a step that is neither before nor after some other."""
    found: dict[str, list[Overlap]] = defaultdict(list)
    for name, model in repository.models.items():
        steps = model.steps or ()
        before = _ancestors(steps)
        for index, step in enumerate(steps):
            others = (
                other.model
                for place, other in enumerate(steps)
                if place != index and place not in before[index] and index not in before[place]
            )
            if running := next(others, None):
                found[step.model].append((name, running))
    return found


def _ancestors(steps: Sequence[Step]) -> list[set[int]]:
    writers = {tensor: index for index, step in enumerate(steps) for tensor in step.outputs}
    parents = [{writers[tensor] for tensor in step.inputs if tensor in writers} for step in steps]
    found = []
    for own in parents:
        seen, waiting = set(own), list(own)
        while waiting:
            new = parents[waiting.pop()] - seen
            seen |= new
            waiting += new
        found.append(seen)
    return found


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    name = model.name
    policies = policies_in_force(variant.config.batching) if variant.config.batching else ()
    capped = next(((policy.max_size, setting) for _, policy, setting in policies if policy.max_size), None)
    if not capped or not deployment.has(ReleaseTrait.ENSEMBLE_HANG):
        return
    for ensemble, running in deployment.derived(_overlapped_steps).get(name, ()):
        yield Hit(
            f"{capped[1]}.max_queue_size",
            f"Requests to {ensemble} get no answer at all when the queue of its step {name} is full.\n"
            f"That step is refused at max_queue_size {capped[0]} while {running} runs beside it, and before release "
            f"{ReleaseTrait.ENSEMBLE_HANG.until} the ensemble then waits for ever.",
            f"Remove max_queue_size from {name}; its queue can then grow without bound.",
            subject=ensemble,
            others=(ensemble,),
        )


RULE = model_rule(ENTRY, _condition)
