"""Which staged instances one attempt grants."""

from collections.abc import Sequence

from stallproof.impl.fair_allocator import fair
from stallproof.spec.triton.allocator import Allocator, Resources, StagedInstance
from stallproof.spec.triton.behaviour import Behaviour, Patch


def top_only(staged: Sequence[StagedInstance], resources: Resources) -> None:
    """As released: the top of the heap, or nothing."""
    if resources.fits(staged[0]):
        resources.grant(staged[0])


def greedy(staged: Sequence[StagedInstance], resources: Resources) -> None:
    """A grant frees nothing, so one pass equals granting the best that fits until none does."""
    for instance in staged:
        if resources.fits(instance):
            resources.grant(instance)


def allocator_for(behaviour: Behaviour) -> Allocator:
    if Patch.FAIR_ALLOCATION in behaviour.patches:
        return fair
    return greedy if Patch.GREEDY_ALLOCATION in behaviour.patches else top_only
