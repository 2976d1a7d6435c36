"""Who waits for whom: this decides whether a call holds its model's instance.

The reader runs a task's code at once, where it is started, and notes which tasks later wait for it. A wait is *sure*
if it lasts until the task ends, as `join()` does with no timeout. A call holds the instance if a chain of sure waits
leads from `execute` to the task that makes it. It is unclear if the chain has a wait that is not sure, or if `execute`
waits *blindly*, on an event or a queue whose other end is not followed, while that task runs in the background.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from stallproof.readers.calls.values import UNKNOWN, Atom, BuiltRequest, Value
from stallproof.spec.inputs.calls import Phase, SourceLine


@dataclass(eq=False)
class PythonTask(Atom):
    """Work that need not end before its maker goes on: a thread, a future, a coroutine or a generator."""

    result: Value = UNKNOWN
    waiters: dict["PythonTask", bool] = field(default_factory=dict)  # to whether that one surely waits to the end
    ended_at: int = -1
    overlaps: bool | None = None  # whether other work starts before the first wait for it
    own_thread: bool = False
    fails: bool = False  # it raises on every path
    waits_blindly: bool = False  # it blocks on something whose other end is not followed, such as an event


@dataclass(frozen=True)
class SentCall:
    request: BuiltRequest
    task: PythonTask
    blocks_thread: bool
    place: SourceLine  # of the `exec`
    phase: Phase
    may_stream: bool
    after: frozenset[Hashable]  # the sites of the sendings that surely came before it on its path

    @property
    def site(self) -> Hashable:
        return self.place, self.request.line, self.may_stream, self.request.has_id, self.request.flags

    def may_replace(self, other: "SentCall") -> bool:
        """Whether the two may lie on different branches, so that only one of them is ever made."""
        return self.site not in other.after and other.site not in self.after


def strongest(answers: Iterable[bool | None]) -> bool | None:
    given = set(answers)
    return True if True in given else None if None in given else False


class WaitedTasks:
    """The tasks of one model, seen from its `execute`."""

    def __init__(self, execute: PythonTask, tasks: Iterable[PythonTask]) -> None:
        awaited: dict[PythonTask, list[PythonTask]] = {}
        for task in tasks:
            for waiter in task.waiters:
                awaited.setdefault(waiter, []).append(task)
        self._execute = execute
        self._sure = set(_reach(execute, lambda waiter: (t for t in awaited.get(waiter, ()) if t.waiters[waiter])))
        self._possible = set(_reach(execute, lambda waiter: awaited.get(waiter, ())))
        self._blind = any(task.waits_blindly for task in self._possible)

    def waited_for(self, task: PythonTask) -> bool | None:
        if task in self._sure:
            return True
        in_background = any(t.own_thread or (t.ended_at >= 0 and not t.waiters) for t in self._chain(task))
        return None if task in self._possible or (self._blind and in_background) else False

    def overlaps(self, task: PythonTask) -> bool:
        return any(t.overlaps is not False for t in self._chain(task) if t is not self._execute)

    def on_own_thread(self, task: PythonTask) -> bool:
        return any(t.own_thread for t in self._chain(task))

    @staticmethod
    def _chain(task: PythonTask) -> Iterator[PythonTask]:
        return _reach(task, lambda waited: waited.waiters)


def _reach(start: PythonTask, neighbours: Callable[[PythonTask], Iterable[PythonTask]]) -> Iterator[PythonTask]:
    seen, pending = {start}, [start]
    while pending:
        yield (task := pending.pop())
        fresh = [other for other in neighbours(task) if other not in seen]
        seen.update(fresh)
        pending += fresh
