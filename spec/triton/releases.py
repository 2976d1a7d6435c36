"""Triton's releases, and the one table of what differs between them.

A *trait* is a way in which some releases act and others do not. The scheduler, the rules and docs/reference/releases.md
all follow from `ReleaseTrait`, so a new release that changes something is one row here.
"""

import re
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from stallproof.spec.errors import InputError


class Release(NamedTuple):
    """A container release, such as 24.10."""

    year: int
    month: int

    def __str__(self) -> str:
        return f"{self.year}.{self.month:02}"

    def plus_months(self, months: int) -> "Release":
        year, month = divmod(self.year * 12 + self.month - 1 + months, 12)
        return Release(year, month + 1)


OLDEST_MODELLED = Release(23, 5)  # the limiter of earlier releases has hangs at load and unload that are not modelled
OLDEST_TRIED = Release(24, 10)  # by `check`, where nothing states the release
DEFAULT_RELEASE = Release(26, 6)  # of a scenario and of `verify`. It never changes: saved counterexamples rely on it.
NEWEST_KNOWN = Release(26, 10)  # a newer one is assumed to act as this one


class ReleaseTrait(Enum):
    """Each has the first release with it, the first without it, what happens, and the change in Triton's source.

    None stands for "as far back as is modelled", and for "still so".
    """

    CONSUMER_GATE = (
        Release(23, 8),
        None,
        "A queue policy or priority levels stop the batcher from working ahead: it waits for an idle instance. "
        "Earlier releases move requests past the queue's cap and timeout.",
        "66c61d2",
    )
    GATE_HOLDS_LOCK = (
        Release(23, 8),
        Release(23, 11),
        "The batcher holds its lock while it waits for an idle instance, so the threads that bring requests block.",
        "935878a",
    )
    CONSUMER_LEAK = (
        Release(23, 8),
        Release(26, 8),
        "An instance that takes two batches at once leaves the batcher's count of idle instances one short.",
        "core#509",
    )
    PENDING_METRIC = (Release(23, 9), None, "The server exports nv_inference_pending_request_count.", None)
    TIMEOUT_SWEEP = (Release(24, 3), None, "Requests time out even while every instance is busy.", "9f1fad2")
    WARMUP_ID_CHECKED = (
        Release(25, 1),
        None,
        "A request's sequence id must have the type that the config names, and a warm-up's id is always a number.",
        "eeb283a",
    )
    NO_TENSORFLOW = (Release(25, 3), None, "The stock image has no TensorFlow backend.", "server a25325d")
    ORDER_IGNORED = (
        Release(25, 9),
        Release(26, 8),
        "With preserve_ordering, answers still leave in the order in which they are completed.",
        "core#520",
    )
    INFLIGHT_CAP = (
        Release(25, 11),
        None,
        "An ensemble's max_inflight_requests caps the unanswered requests of each step.",
        None,
    )
    ENSEMBLE_HANG = (
        None,
        Release(26, 2),
        "An ensemble never answers if one step is refused while another is under way.",
        "core#466",
    )
    TORCH_AOTI = (Release(26, 3), None, "The platform torch_aoti exists.", None)
    SHARED_INFLIGHT_CAP = (
        Release(26, 4),
        None,
        "max_inflight_requests counts across all of an ensemble's requests, and a thread that meets the cap blocks.",
        "core#482",
    )
    ENSEMBLE_CRASH = (
        None,
        Release(26, 5),
        "An ensemble frees its request too early if one step is refused while a later one waits to be offered.",
        "core#483",
    )
    HEAD_OF_LINE = (None, None, "The rate limiter looks only at the first instance in its line.", "core#448, open")
    STALE_SCAN = (None, None, "A batch that is begun during the batcher's sleep skips the test of shapes.", None)

    def __init__(self, since: Release | None, until: Release | None, effect: str, source: str | None) -> None:
        self.since = since
        self.until = until
        self.effect = effect
        self.source = source

    def is_in(self, release: Release) -> bool:
        return (self.since is None or self.since <= release) and (self.until is None or release < self.until)


# Fields of a config that earlier releases refuse as unknown.
FIELD_SINCE = {
    "model_namespace": Release(23, 3),
    "StrategyOldest.preserve_ordering": Release(23, 8),
    "iterative_sequence": Release(23, 11),
    "use_growable_memory": Release(23, 11),
    "use_same_buffer_for_input_output": Release(23, 11),
    "runtime": Release(24, 1),
    "is_non_linear_format_io": Release(24, 8),
    "model_metrics": Release(24, 11),
    "max_inflight_requests": Release(25, 11),
}


def releases_from(first: Release) -> tuple[Release, ...]:
    """This one, and each later one that is known."""
    later = [first]
    while later[-1] < NEWEST_KNOWN:
        later.append(later[-1].plus_months(1))
    return tuple(later)


def releases_text(releases: Iterable[Release]) -> str:
    """Such as "24.10 to 25.08 and 26.08"."""
    return " and ".join(str(first) if first == last else f"{first} to {last}" for first, last in _stretches(releases))


def _stretches(releases: Iterable[Release]) -> Iterator[tuple[Release, Release]]:
    members = set(releases)
    firsts = sorted(each for each in members if each.plus_months(-1) not in members)
    lasts = sorted(each for each in members if each.plus_months(1) not in members)
    return zip(firsts, lasts, strict=True)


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
