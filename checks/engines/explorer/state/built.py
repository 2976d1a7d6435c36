"""The objects that a term stands for. They are built once, lent to each step that reads them, and put back after."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from stallproof.checks.engines.explorer.state.terms import UNSET, own_field

_CONTAINERS = (list, deque, dict, set)


class Built:
    """A step's changes to them are found by comparing each list, dict and object with a shallow copy of it."""

    __slots__ = ("_copies", "_live", "_orders", "_slotted", "node_ids", "nodes", "term", "values")

    def __init__(self, term: Any, values: dict[Any, Any], nodes: list[Any]) -> None:
        self.term = term
        self.values = values  # by field
        self.nodes = nodes
        self.node_ids = set(map(id, nodes))
        self._live: list[Any] = []
        self._slotted: list[tuple[Any, dict[str, Any]]] = []
        for node in nodes:
            if isinstance(node, _CONTAINERS):
                self._live.append(node)
            elif type(node).__dictoffset__:
                self._live.append(vars(node))
            else:
                self._slotted.append((node, _slots(node)))
        self._copies = [each.copy() for each in self._live]
        self._orders = [(node, list(node)) for node in nodes if isinstance(node, dict) and len(node) > 1]

    @staticmethod
    def of_all(parts: Iterable["Built"]) -> "Built":
        """One that has changed if any of them has. It shares their copies, so they may be out on loan meanwhile."""
        whole = Built(None, {}, [])
        for part in parts:
            whole.node_ids |= part.node_ids
            whole._live += part._live
            whole._copies += part._copies
            whole._orders += part._orders
            whole._slotted += part._slotted
        return whole

    def has_changed(self) -> bool:
        if self._live != self._copies:
            return True
        for mapping, keys in self._orders:
            if list(mapping) != keys:
                return True
        return bool(self._slotted) and any(_slots(node) != held for node, held in self._slotted)

    def put_back(self) -> None:
        if not self.has_changed():
            return
        for live, copy in zip(self._live, self._copies, strict=True):
            live.clear()
            if isinstance(live, (dict, set)):
                live.update(copy)
            else:
                live.extend(copy)
        for node, held in self._slotted:
            for name in _slots(node):
                object.__delattr__(node, name)
            for name, value in held.items():
                object.__setattr__(node, name, value)


def _slots(node: Any) -> dict[str, Any]:
    names = (name for kind in type(node).__mro__ for name in vars(kind).get("__slots__", ()))
    return {name: value for name in names if (value := own_field(node, name)) is not UNSET}
