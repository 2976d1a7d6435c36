"""The state of one reading of a model's source, and the ways in which its paths part and meet.

A *path* is one way through the code. Paths are followed one at a time, depth first. A *meeting point* is where several
come together: the end of an `if`, a function's return, a loop's `break`, an `except`. A path *arrives* there by handing
in the cells that it has changed, and its writes are then undone, so that the next path starts from the same state.
When all have arrived they *meet*: each cell gets the union of what the paths left in it, and one path goes on.

A loop of unknown length is repeated until a turn puts nothing new into any cell. A cell that would grow for ever, such
as a counter, is *widened*: it becomes unknown.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import NoReturn

from stallproof.readers.calls.answers import AnswerLog
from stallproof.readers.calls.heap import Cell, Changes, Heap
from stallproof.readers.calls.reach import Reach
from stallproof.readers.calls.sources import SourceFiles
from stallproof.readers.calls.subject import PythonModel
from stallproof.readers.calls.tasks import PythonTask, SentCall
from stallproof.readers.calls.values import (
    EMPTY,
    NONE,
    UNKNOWN,
    Arguments,
    Atom,
    BuiltRequest,
    Class,
    Const,
    Function,
    Items,
    Mutable,
    Object,
    Scope,
    Value,
    join,
    outline,
    without_defaults,
)
from stallproof.readers.files import shown
from stallproof.spec.inputs.calls import Phase, ServerUse, SourceLine

MAX_STEPS = 2_000_000
MAX_TURNS = 8


class PathEnds(Exception):
    """The path being followed has left by `return`, `raise`, `break` or `continue`."""


class TooMuchWork(Exception):
    """The source takes more steps to follow than one model is allowed."""

    def __init__(self, file: Path, line: int) -> None:
        self.file = file
        self.line = line


class HelperTooLong(Exception):
    """A helper has spent its allowance."""


class Rehearsal(Enum):
    """The moment at which the model is taken to be loaded, in a reading that asks whether its load fails."""

    START_UP = auto()
    LATER = auto()


@dataclass
class MeetingPoint:
    """A place where paths meet again, with what each had changed on its way."""

    mark: int
    paths: list[Changes] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)


@dataclass
class Frame:
    scope: Scope
    returns: MeetingPoint
    function: Function | None = None
    receiver: Value = ()
    loops: list[tuple[MeetingPoint, MeetingPoint]] = field(default_factory=list)  # where `break` and `continue` lead
    yields: list[Value] = field(default_factory=list)
    tested: Value = ()  # the unknowns on which its paths have parted
    left_loop_at: int = 0  # the line of the last `return` or `break` inside a loop
    cleaning_up: int = 0  # the `finally` blocks that a `return` from here would still run
    defining: Class | None = None  # set while a class's body runs


class Machine(ABC):
    def __init__(self, model: PythonModel, sources: SourceFiles, rehearsal: Rehearsal | None = None) -> None:
        self.model = model
        self.sources = sources
        self.rehearsal = rehearsal
        self.decoupled = model.decoupled
        self.heap = Heap()
        self.modules = self.heap.new(Mutable())
        self.search_path = [model.entry.parent, model.folder]
        self.reach = Reach(model.entry, self.search_path)
        self.frame = Frame(Scope(model.entry), MeetingPoint(0))
        self.line = 1

        self.steps = 0
        self.step_limit = MAX_STEPS
        self.reserves_used = 0
        self.allowance: int | None = None  # the steps left to the helper that is being read
        self.abandoned: dict[ast.AST | Path, int] = {}  # helpers' functions and modules, with the steps that each took
        self.quiet_runs: dict[object, Value] = {}  # results of long functions that neither called nor changed anything
        self.stack: list[tuple[ast.AST, object]] = []

        self.handlers: list[
            tuple[MeetingPoint | None, bool]
        ] = []  # each open `try`, and whether it is there for a missing key
        self.risky_calls = 0  # these two count what might have raised
        self.risky_lookups = 0
        self.raised_by_triton = False  # the last exception was a TritonModelException

        self.task = self.loading = PythonTask()
        self.executing = PythonTask()
        self.tasks: list[PythonTask] = []
        self.workers: list[tuple[PythonTask, Callable[[], Value]]] = []  # started while loading; they outlive it
        self.phase = Phase.INITIALIZE
        self.polling = False
        self.past_requests = False  # a loop over the incoming requests has ended, so what follows serves them all
        self.events = 0  # requests sent, tasks started and waits
        self.clock = 0  # moves with each request sent and each turn of a loop

        self.sendings: list[SentCall] = []
        self.server_uses: list[tuple[ServerUse, PythonTask]] = []
        self.uses_server_in: set[Phase] = set()
        self.refused: list[ServerUse] = []  # in a rehearsal
        self.answers = AnswerLog()
        self.batch_of_two = False  # `execute` is being given just two requests, to see that it answers both
        # These two are on the heap, so they tell what has happened on the path that is being followed.
        self.sent_on_path = self.heap.new(Mutable())
        self.senders_on_path = self.heap.new(Mutable())
        self.flags_set: dict[BuiltRequest, list[frozenset[int] | None]] = {}  # by `set_flags`
        self.built: set[tuple[Path, int]] = set()
        self.followed: set[ast.AST] = set()
        self.exposed: dict[Object, None] = {}  # objects whose methods a library may call
        self.lost_request = False
        self.dynamic = ""  # a way of reaching code that is not followed
        self.unknown_folder = False  # `sys.path` has one that cannot be looked into
        self.parsed: list[Path] = []
        self.problems: list[tuple[Path, str]] = []

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def run(self, block: Iterable[ast.stmt]) -> Value: ...

    @abstractmethod
    def call(self, target: Value, arguments: Arguments) -> Value: ...

    @abstractmethod
    def attribute(self, owner: Value, name: str) -> Value: ...

    def spend(self, steps: int = 1) -> None:
        steps, self.heap.unpaid = steps + self.heap.unpaid, 0
        self.steps += steps
        if self.allowance is not None:
            self.allowance -= steps
            if self.allowance < 0:
                raise HelperTooLong
        elif self.steps > self.step_limit:
            raise TooMuchWork(self.frame.scope.file, self.line)

    @property
    def serving(self) -> bool:
        return self.phase is not Phase.INITIALIZE

    def here(self) -> SourceLine:
        return SourceLine(self.sources.shown(self.frame.scope.file), self.line)

    def note_problem(self, file: Path, line: int, cause: str) -> None:
        if all(file != other for other, _ in self.problems):
            self.problems.append((file, f"{shown(file)}:{line}: {cause}, so a part of it was not read"))

    def exit(self) -> MeetingPoint:
        return MeetingPoint(self.heap.mark())

    def arrive(self, place: MeetingPoint, value: Value = NONE) -> None:
        self.spend(1 + (self.heap.mark() - place.mark) // 4)
        place.paths.append(self.heap.changes(place.mark))
        place.values.append(value)

    def leave(self, place: MeetingPoint, value: Value = NONE) -> NoReturn:
        self.arrive(place, value)
        raise PathEnds

    def throw(self, by_triton: bool = False) -> NoReturn:
        self.raised_by_triton = by_triton
        if catcher := self.handlers[-1][0]:
            self.arrive(catcher)
        raise PathEnds

    def meet(self, place: MeetingPoint, test: Value = ()) -> Value:
        if not place.paths:
            raise PathEnds
        self.heap.undo(place.mark)
        self.spend((len(place.paths) - 1) * len(set().union(*place.paths)) // 2)
        self.heap.merge(place.paths, test)
        return without_defaults(join(place.values), test)

    def follow(self, place: MeetingPoint, path: Callable[[], Value]) -> None:
        with suppress(PathEnds):
            self.arrive(place, path())

    def fork(self, *branches: Callable[[], Value], test: Value = ()) -> Value:
        place = self.exit()
        for branch in branches:
            self.heap.undo(place.mark)
            self.follow(place, branch)
        return self.meet(place, test)

    def each(self, value: Value, action: Callable[[Atom], Value]) -> Value:
        """Acts on every possibility, each on a path of its own."""
        if len(value) == 1:
            return action(value[0])
        return self.fork(*(partial(action, atom) for atom in value)) if value else UNKNOWN

    def maybe(self, action: Callable[[], Value]) -> Value:
        """Runs what may happen now, later or never."""
        return self.fork(action, tuple) or UNKNOWN

    def contain(self, action: Callable[[], Value]) -> Value | None:
        """Runs what cannot pass an exception on. None if it always raises; what it did until then is kept."""
        with self.catching(None, for_missing_key=False), suppress(PathEnds):
            return action()
        return None

    @contextmanager
    def catching(self, catcher: MeetingPoint | None, for_missing_key: bool) -> Iterator[None]:
        self.handlers.append((catcher, for_missing_key))
        try:
            yield
        finally:
            self.handlers.pop()

    def repeat(self, turn: Callable[[], Value], is_enough: Callable[[], bool] = bool) -> None:
        """Runs a loop of unknown length until a turn shows nothing new, or the caller has seen enough."""
        start = self.heap.mark()
        seen: set[object] = set()
        for count in range(MAX_TURNS):
            mark = self.heap.mark()
            self.maybe(turn)
            self.clock += 1
            if is_enough():
                return
            grown = self.growth(mark)
            for (table, key), new in grown.items():
                if count >= MAX_TURNS - 2 or any(map(_is_number, new)):
                    self.heap.store(table, key, _widened(table.cells[key]))
            # Each turn may fill an object that the one before it made. That is news only the first time.
            made = self.heap.made_since(start) if grown else set()
            news = {(type(table) if table in made else table, key, new) for (table, key), new in grown.items()}
            if news <= seen:
                return
            seen |= news

    def growth(self, mark: int) -> dict[Cell, frozenset[object]]:
        """What has come since the mark into the cells that were there before."""
        self.spend((self.heap.mark() - mark) // 4)
        return {
            (table, key): new
            for (table, key), old in self.heap.overwritten(mark).items()
            if old != table.cells[key] and not (old == EMPTY and isinstance(table, Scope)) and table is not self.modules
            if (new := outline(table.cells[key]) - outline(old))
        }

    def spawn(self, work: Callable[[], Value], own_thread: bool = False) -> PythonTask:
        task = PythonTask(own_thread=own_thread)
        self.tasks.append(task)
        self.events += 1
        first = len(self.sendings)
        self.work_on(task, work)
        if own_thread and not self.serving:
            # What it is given to do is known only once `execute` has been read, so it is read again then.
            self.workers.append((task, work))
            del self.sendings[first:]
        return task

    def work_on(self, task: PythonTask, work: Callable[[], Value]) -> None:
        outer = self.task, self.polling
        self.task, self.polling = task, False

        def contained() -> Value:
            result = self.contain(work)
            task.fails = result is None
            return UNKNOWN if result is None else result

        task.result = self.maybe(contained)
        task.ended_at = self.clock
        self.task, self.polling = outer

    def wait(self, task: PythonTask, surely: bool = True) -> Value:
        task.waiters[self.task] = surely or task.waiters.get(self.task, False)
        if task.overlaps is None:
            task.overlaps = task.ended_at != self.clock
        self.risky_calls += 1
        self.events += 1
        return task.result

    def result_of(self, task: PythonTask, surely: bool = True) -> Value:
        """A wait that passes the task's exception on. Only a rehearsal depends on that."""
        result = self.wait(task, surely)
        if self.rehearsal and task.fails:
            self.throw()
        return result


def _widened(value: Value) -> Value:
    """Gives up on a cell that changes with every turn, such as a counter."""
    if any(isinstance(atom, Items) for atom in value):
        return (*value, Items((UNKNOWN,), exact=False))
    return join([tuple(atom for atom in value if not _is_number(atom)), UNKNOWN])


def _is_number(mark: object) -> bool:
    return isinstance(mark, Const) and type(mark.value) in (int, float)
