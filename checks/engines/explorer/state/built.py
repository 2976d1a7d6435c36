"""The objects that a term stands for. They are built once, lent to each step that reads them, and put back after."""

from collections import deque
from typing import Any


class Built:
    """A step's changes to them are found by comparing each list, dict and object with a shallow copy of it."""

    __slots__ = ("_copies", "_live", "_orders", "_slotted", "node_ids", "term", "values")

    def __init__(self, term: Any, values: dict[Any, Any], nodes: list[Any]) -> None:
        self.term = term
        self.values = values  # by field
        self.node_ids = set(map(id, nodes))
        containers = list | deque | dict | set
        self._slotted = [
            (node, _slots(node)) for node in nodes if not isinstance(node, containers) and not hasattr(node, "__dict__")
        ]
        self._live = [node for node in nodes if isinstance(node, containers)]
        self._orders = [(node, list(node)) for node in self._live if isinstance(node, dict) and len(node) > 1]
        self._live += [vars(node) for node in nodes if not isinstance(node, containers) and hasattr(node, "__dict__")]
        self._copies = [each.copy() for each in self._live]

    @property
    def changed(self) -> bool:
        if self._live != self._copies:
            return True
        for mapping, keys in self._orders:
            if list(mapping) != keys:
                return True
        return bool(self._slotted) and any(_slots(node) != held for node, held in self._slotted)

    def put_back(self) -> None:
        for live, copy in zip(self._live, self._copies, strict=True):
            live.clear()
            if isinstance(live, list | deque):
                live.extend(copy)
            else:
                live.update(copy)
        for node, held in self._slotted:
            for name in _slots(node):
                object.__delattr__(node, name)
            for name, value in held.items():
                object.__setattr__(node, name, value)


def _slots(node: Any) -> dict[str, Any]:
    names = (name for kind in type(node).__mro__ for name in vars(kind).get("__slots__", ()))
    return {name: getattr(node, name) for name in names if hasattr(node, name)}
