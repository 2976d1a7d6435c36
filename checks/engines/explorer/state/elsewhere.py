"""Notices state that the scheduler's code keeps outside its objects, where a search cannot save it."""

import sys
from collections import deque
from collections.abc import Iterator
from itertools import count
from types import FunctionType
from typing import Any


def state_elsewhere() -> dict[str, str]:
    """What each global, class attribute and default argument of the scheduler's modules holds, if it can change."""
    kinds = (bool, int, float, str, type(None), list, dict, set, deque, count)
    return {name: repr(value) for name, value in _named_values() if isinstance(value, kinds)}


def _named_values() -> Iterator[tuple[str, Any]]:
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("stallproof.impl."):
            classes = (each for each in vars(module).values() if isinstance(each, type))
            owners: list[Any] = [module, *(each for each in classes if each.__module__ == module_name)]
            for owner in owners:
                for name, value in vars(owner).items():
                    if isinstance(value, FunctionType):
                        yield f"a default argument of {owner.__name__}.{name}", [*(value.__defaults__ or ())]
                    elif not name.startswith("__"):
                        yield f"{owner.__name__}.{name}", value
