"""`ensemble-queue-hang`: a step that is refused while another of the same request is in flight."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from stallproof.checks.rules.batching import policies_in_force
from stallproof.checks.rules.decide import Hit
from stallproof.spec.inputs.deployment import Repository, Step, Variant
from stallproof.spec.triton.behaviour import ENSEMBLE_HANG_FIXED_IN

# An ensemble, and the model of a step that runs side by side with it.
Overlap = tuple[str, str]


def overlapped_steps(repository: Repository) -> dict[str, list[Overlap]]:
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


def ensemble_queue_hang(name: str, variant: Variant, overlaps: Mapping[str, Sequence[Overlap]]) -> Iterator[Hit]:
    policies = policies_in_force(variant.config.batching) if variant.config.batching else ()
    capped = next(((policy.max_size, setting) for _, policy, setting in policies if policy.max_size), None)
    if not capped:
        return
    for ensemble, running in overlaps.get(name, ()):
        yield Hit(
            "ensemble-queue-hang",
            f"{capped[1]}.max_queue_size",
            f"Requests to {ensemble} get no answer at all when the queue of its step {name} is full.\n"
            f"That step is refused at max_queue_size {capped[0]} while {running} runs beside it, and before release "
            f"{ENSEMBLE_HANG_FIXED_IN} the ensemble then waits for ever.",
            f"Upgrade to {ENSEMBLE_HANG_FIXED_IN} or later, which keeps the cap. Or remove max_queue_size from {name}; "
            "its queue can then grow without bound.",
            subject=ensemble,
            others=(ensemble,),
        )
