"""Which Triton is meant: a release, and the patches on top of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from stallproof.spec.errors import InputError
from stallproof.spec.triton.releases import DEFAULT_RELEASE, Release, ReleaseTrait


class Patch(StrEnum):
    CREDIT_MERGES = "credit-merges"
    GREEDY_ALLOCATION = "greedy-allocation"
    CREDIT_BOTH_QUEUES = "credit-both-queues"
    WAKE_AFTER_IDLE = "wake-after-idle"
    RESCAN_NEW_PAYLOAD = "rescan-new-payload"
    FAIR_ALLOCATION = "fair-allocation"  # not among `all`: it takes the place of greedy allocation


def parse_patches(names: Iterable[str]) -> frozenset[Patch]:
    """Reads patch names, `none` and `all` among them."""
    patches: set[Patch] = set()
    for name in names:
        if name == "all":
            patches.update(ALL_PATCHES.patches)
        elif name in tuple(Patch):
            patches.add(Patch(name))
        elif name != "none":
            raise InputError(f"unknown patch {name!r}: choose from none, all, {', '.join(Patch)}")
    if Patch.CREDIT_BOTH_QUEUES in patches:
        patches.add(Patch.CREDIT_MERGES)  # the follow-up is written on top of it
    if Patch.FAIR_ALLOCATION in patches:
        patches.discard(Patch.GREEDY_ALLOCATION)
    return frozenset(patches)


@dataclass(frozen=True)
class Behaviour:
    patches: frozenset[Patch] = frozenset()
    release: Release = DEFAULT_RELEASE

    @property
    def in_force(self) -> frozenset[Patch]:
        """The patches on top of the release, and those that it already has."""
        has_credit = ReleaseTrait.CONSUMER_GATE.is_in(self.release) and not ReleaseTrait.CONSUMER_LEAK.is_in(
            self.release
        )
        return self.patches | {Patch.CREDIT_MERGES} if has_credit else self.patches

    @property
    def patch_names(self) -> tuple[str, ...]:
        return tuple(patch.value for patch in Patch if patch in self.patches)

    def plus(self, *patches: Patch) -> "Behaviour":
        return replace(self, patches=parse_patches((*self.patches, *patches)))


RELEASED = Behaviour()
ALL_PATCHES = Behaviour(frozenset(Patch) - {Patch.FAIR_ALLOCATION})
