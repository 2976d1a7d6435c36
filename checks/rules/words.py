"""Small pieces of the rules' messages."""

from collections.abc import Iterable

_UNITS = ((3_600_000_000, "h"), (60_000_000, "min"), (1_000_000, "s"), (1_000, "ms"), (1, "µs"))


def duration(microseconds: int) -> str:
    size, unit = next(each for each in _UNITS if each[0] <= max(microseconds, 1))
    return f"{microseconds / size:.6g} {unit}"


def some(names: Iterable[str], most: int = 3) -> str:
    """Names in a sentence: "a and b", or "a, b, c and 4 more"."""
    *first, last = listed = list(dict.fromkeys(names))
    if len(listed) > most + 1:
        first, last = listed[:most], f"{len(listed) - most:,} more"
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
