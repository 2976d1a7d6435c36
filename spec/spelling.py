"""Which of the known names a misspelt one stands for. Case counts for nothing."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

LONGEST_COMPARED = 80


def nearest(word: str, names: Iterable[str]) -> str | None:
    """Near enough to suggest."""
    by_lower = {name.lower(): name for name in names}
    return next((by_lower[near] for near in get_close_matches(word[:LONGEST_COMPARED].lower(), by_lower, 1, 0.7)), None)


def surely_meant(word: str, names: Iterable[str]) -> str | None:
    """Near enough to write in its place: the only name that one slip of a key makes of it.

    A slip leaves out, adds or changes one letter, or swaps two. Digits are no slips: `model_v2` is not `model_v3`.
    """
    names = [name for name in names if abs(len(name) - len(word)) <= 1 and _digits(name) == _digits(word)]
    found = [name for name in names if name.lower() == word.lower()] or [
        name for name in names if _is_one_slip(word.lower(), name.lower())
    ]
    return found[0] if len(found) == 1 else None


def _digits(word: str) -> str:
    return "".join(filter(str.isdigit, word))


def _is_one_slip(word: str, name: str) -> bool:
    longer = max(len(word), len(name))
    if not 3 < longer <= LONGEST_COMPARED:
        return False
    return sum(block.size for block in SequenceMatcher(None, word, name).get_matching_blocks()) == longer - 1
