"""What the deadlock search can come back with."""

from dataclasses import dataclass
from enum import Enum, auto

from stallproof.spec.results.run import Run
from stallproof.spec.triton.behaviour import Patch

RESOURCES_FIELD = "instance_group.rate_limiter.resources"


def has_one_queue(patches: frozenset[Patch]) -> bool:
    """Whether the limiter looks only at the first of all models' waiting instances, as it does in every release."""
    return patches.isdisjoint((Patch.GREEDY_ALLOCATION, Patch.FAIR_ALLOCATION))


class DeadlockKind(Enum):
    """A deadlock is named after its cure. Each kind has a rule of its own."""

    RING = auto()  # only removing a call cures it
    RESOURCES = auto()  # greedy allocation does not cure it, and other resources do
    LIMITER = auto()  # greedy allocation cures it


@dataclass(frozen=True)
class Deadlock:
    """A hang that a run has shown, before it is given a place in the user's files."""

    kind: DeadlockKind
    models: tuple[str, ...]  # the first is where it is shown
    setting: str | None  # a field of that model's config; None shows it at the model's call
    message: str
    counterexample: Run
    short_of: tuple[str, ...] = ()  # the resources that ran short

    def is_like(self, other: "Deadlock | Doubt") -> bool:
        """Whether the two are one fault. The limiter's one queue is one cause, whichever models it hangs."""
        shares_models = self.kind is DeadlockKind.LIMITER or not set(self.models).isdisjoint(other.models)
        return self.kind is other.kind and shares_models


@dataclass(frozen=True)
class Doubt:
    """A search that neither showed a hang nor ruled one out."""

    kind: DeadlockKind
    models: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class Analysis:
    faults: tuple[Deadlock, ...] = ()
    doubts: tuple[Doubt, ...] = ()
