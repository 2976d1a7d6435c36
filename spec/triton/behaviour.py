"""Which Triton is meant: a release, and the patches on top of it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from stallproof.spec.errors import InputError


class Patch(StrEnum):
    CREDIT_MERGES = "credit-merges"
    GREEDY_ALLOCATION = "greedy-allocation"
    CREDIT_BOTH_QUEUES = "credit-both-queues"
    WAKE_AFTER_IDLE = "wake-after-idle"
    FAIR_ALLOCATION = "fair-allocation"  # not among `all`: it takes the place of greedy allocation


class Release(NamedTuple):
    """A container release, such as 24.10."""

    year: int
    month: int

    def __str__(self) -> str:
        return f"{self.year}.{self.month:02}"


CONSUMER_COUNT_SINCE = Release(23, 8)
TIMEOUT_SWEEP_SINCE = Release(24, 3)
ENSEMBLE_INFLIGHT_CAP_SINCE = Release(25, 11)
ENSEMBLE_HANG_FIXED_IN = Release(26, 2)
NEWEST_KNOWN = Release(26, 6)


def parse_release(text: str) -> Release:
    """Reads a container release (24.10) or a server version (2.51, 2.51.0)."""
    if match := re.fullmatch(r"[rv]?([2-9][0-9])\.(0[1-9]|1[0-2])(\.[0-9]+)?(-[\w.-]+)?", text.strip()):
        return Release(int(match[1]), int(match[2]))
    if match := re.fullmatch(r"v?2\.([0-9]{1,3})(?:\.([0-9]+))?", text.strip()):
        minor = int(match[1])
        # One minor version a month from 2.7 (21.02), except that 25.07 was 2.59.1.
        after_gap = minor > 59 or (minor == 59 and int(match[2] or 0) > 0)
        year, month = divmod(21 * 12 + 1 + minor - 7 + after_gap, 12)
        return Release(year, month + 1)
    raise InputError(f"unknown Triton version {text!r}: write it as 24.10 or as 2.51")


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
    release: Release = NEWEST_KNOWN

    @property
    def patch_names(self) -> tuple[str, ...]:
        return tuple(patch.value for patch in Patch if patch in self.patches)

    def plus(self, *patches: Patch) -> "Behaviour":
        return replace(self, patches=parse_patches((*self.patches, *patches)))


RELEASED = Behaviour()
ALL_PATCHES = Behaviour(frozenset(Patch) - {Patch.FAIR_ALLOCATION})
