"""Memory whose writes can be taken back, so that each branch of the source runs from the same state.

A *cell* is one variable, attribute or entry: a mutable object and a key. The *trail* lists every write with the value
that it replaced, and a *mark* is a position in the trail. Undoing the writes since a mark restores the state of then.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from stallproof.readers.calls.values import (
    CONTENT,
    EMPTY,
    NONE,
    Dictionary,
    Items,
    Listing,
    Mutable,
    Value,
    join,
    without_defaults,
)

Cell = tuple[Mutable, Hashable]
Changes = dict[Cell, Value]
AnyTable = TypeVar("AnyTable", bound=Mutable)

_EXISTS = "<exists>"


class Heap:
    def __init__(self) -> None:
        self._trail: list[tuple[Mutable, Hashable, Value | None]] = []
        self.unpaid = 0  # the work of writes that the reader's budget has yet to count
        self._watchers: list[dict[Cell, dict[Value, None]]] = []

    def mark(self) -> int:
        return len(self._trail)

    def store(self, table: Mutable, key: Hashable, value: Value) -> None:
        self._trail.append((table, key, table.cells.get(key)))
        table.cells[key] = value
        self.unpaid += 1 + len(value) * (1 + len(self._watchers)) // 16
        for written in self._watchers:
            written.setdefault((table, key), {})[value] = None

    @contextmanager
    def watching(self) -> Iterator[Changes]:
        """Gives, once it ends, all that each cell was set to meanwhile, even if that was taken back or overwritten."""
        ever: Changes = {}
        self._watchers.append({})
        try:
            yield ever
        finally:
            ever.update((cell, join(values)) for cell, values in self._watchers.pop().items())

    def new(self, table: AnyTable) -> AnyTable:
        self.store(table, _EXISTS, NONE)
        return table

    def listing(self, items: Items, is_queue: bool = False) -> Value:
        return (self.new(Listing(is_queue, cells={CONTENT: (items,)})),)

    def dictionary(self, cells: dict[Hashable, Value]) -> Value:
        return (self.new(Dictionary(cells=cells)),)

    def changes(self, mark: int) -> Changes:
        return {(table, key): table.cells[key] for table, key, _ in self._trail[mark:]}

    def overwritten(self, mark: int) -> Changes:
        """What the cells that have changed held at the mark, for the tables that existed then."""
        old: dict[Cell, Value] = {}
        for table, key, value in self._trail[mark:]:
            old.setdefault((table, key), value or EMPTY)
        return {cell: value for cell, value in old.items() if (cell[0], _EXISTS) not in old}

    def made_since(self, mark: int) -> set[Mutable]:
        return {table for table, key, _ in self._trail[mark:] if key is _EXISTS}

    def undo(self, mark: int) -> None:
        while len(self._trail) > mark:
            table, key, old = self._trail.pop()
            if old is None:
                del table.cells[key]
            else:
                table.cells[key] = old

    def merge(self, paths: Sequence[Changes], test: Value = ()) -> None:
        """Makes each cell hold what any of the paths left in it. A path that never made a table has no say in it."""
        merged = paths[0]
        if len(paths) > 1:
            merged = {}
            for table, key in dict.fromkeys(cell for path in paths for cell in path):
                knowing = (path for path in paths if _EXISTS in table.cells or (table, _EXISTS) in path)
                value = join(path.get((table, key)) or table.cells.get(key, EMPTY) for path in knowing)
                merged[table, key] = without_defaults(value, test) if test else value
        for (table, key), value in merged.items():
            self.store(table, key, value)
