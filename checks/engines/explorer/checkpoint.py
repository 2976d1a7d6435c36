"""Saves all of a scheduler's state and puts it back, without knowing what that state is."""

from collections import deque
from typing import Any

from stallproof.impl.context import Part

_CHANGEABLE = (Part, dict, list, deque)


class Checkpoint:
    def __init__(self, root: Part) -> None:
        self.mappings: list[tuple[dict[Any, Any], dict[Any, Any]]] = []
        self.sequences: list[tuple[list[Any] | deque[Any], tuple[Any, ...]]] = []
        found: list[Any] = [root]
        known = {id(root)}
        for item in found:
            if isinstance(item, Part):
                self.mappings.append((vars(item), vars(item).copy()))
                children = tuple(vars(item).values())
            elif isinstance(item, dict):
                self.mappings.append((item, item.copy()))
                children = (*item, *item.values())
            else:
                self.sequences.append((item, children := tuple(item)))
            for child in children:
                if _is_changeable[type(child)] and id(child) not in known:
                    known.add(id(child))
                    found.append(child)

    def restore(self) -> None:
        for mapping, pairs in self.mappings:
            mapping.clear()
            mapping.update(pairs)
        for sequence, items in self.sequences:
            sequence.clear()
            sequence.extend(items)


class _Changeable(dict[type, bool]):
    """Remembers each type's answer: `isinstance` on every attribute would be most of a search's time."""

    def __missing__(self, kind: type) -> bool:
        self[kind] = issubclass(kind, _CHANGEABLE)
        return self[kind]


_is_changeable = _Changeable()
