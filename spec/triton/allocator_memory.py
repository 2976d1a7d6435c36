"""An allocator's memory as a value that a search can store and compare."""

from collections.abc import Hashable
from typing import Any

from stallproof.spec.errors import InputError


def frozen(value: Any) -> Hashable:
    kind: Any = type(value)
    if value is None or kind in (bool, int, float, str):
        return value  # type: ignore[no-any-return]
    if kind in (set, frozenset):
        return kind, frozenset(map(frozen, value))
    if kind in (dict, list, tuple):
        return kind, tuple(map(frozen, value.items() if kind is dict else value))
    raise InputError(
        "resources.memory can hold only numbers, strings, None, and tuples, lists, sets and dicts of them; "
        f"for an instance, keep its name (found: {kind.__name__})"
    )


def thawed(value: Any) -> Any:
    return value[0](map(thawed, value[1])) if type(value) is tuple else value
