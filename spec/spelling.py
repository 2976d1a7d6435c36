"""Which of the known names a misspelt one stands for. Case counts for nothing."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

LONGEST_COMPARED = 80
SHORTEST_MISSPELT = 4  # letters


def nearest(word: str, names: Iterable[str]) -> str | None:
    """Near enough to suggest."""
    by_lower = {name.lower(): name for name in names}
    return next((by_lower[near] for near in get_close_matches(word[:LONGEST_COMPARED].lower(), by_lower, 1, 0.7)), None)


def surely_meant(word: str, names: Iterable[str]) -> str | None:
    """Near enough to write in its place: the only name that differs in its separators alone, or by one slip of a key.

    Numbers and short parts tell a family's members apart, so `yolov8s` is no slip for `yolov8n`.
    """
    written = _parts(word)
    known = {name: _parts(name) for name in names if abs(len(name) - len(word)) <= 3}
    found = [name for name, parts in known.items() if "".join(parts) == "".join(written)]
    found = found or [name for name, parts in known.items() if _differ_by_a_slip(written, parts)]
    return found[0] if len(found) == 1 else None


def _parts(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+(?:\W\d+)*", name.lower())


def _differ_by_a_slip(written: list[str], meant: list[str]) -> bool:
    """One letter of one part is left out, added or changed, or two neighbours are swapped."""
    if len(written) != len(meant):
        return False
    (one, other), *more = (pair for pair in zip(written, meant, strict=True) if pair[0] != pair[1])
    if more or not (one + other).isalpha() or max(len(one), len(other)) < SHORTEST_MISSPELT:
        return False
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    return one[1:] in (other, other[1:]) or one == other[1:] or one == other[1::-1] + other[2:]
