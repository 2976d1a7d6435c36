"""What the properties of the rate limiter share."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from stallproof.spec.snapshot import Needs
from stallproof.spec.triton.config import Pool


def within_capacity(used: Any, total: Any) -> Any:
    """It takes numbers or z3 terms alike, so the proofs share it with the other engines."""
    return used <= total


def held_by(holders: Iterable[Needs]) -> Counter[Pool]:
    held: Counter[Pool] = Counter()
    for needs in holders:
        for pool, count in needs:
            held[pool] += count
    return held
