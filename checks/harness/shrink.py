"""Shortens a failing sequence."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def prune(items: Sequence[Item], still_fails: Callable[[list[Item]], bool]) -> list[Item]:
    """Drops runs of items, long ones first, until no run of up to three can go."""
    kept = list(items)
    before = None
    while before != len(kept):
        before = len(kept)
        for length in sorted({before // 2, before // 4, before // 8, 3, 2, 1} - {0}, reverse=True):
            start = len(kept) - length
            while start >= 0:
                shorter = kept[:start] + kept[start + length :]
                if still_fails(shorter):
                    kept = shorter
                    start = min(start, len(kept) - length + 1)
                start -= 1 if length <= 3 else length
    return kept
