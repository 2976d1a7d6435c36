"""Keeps the work on one model bounded, and loses as little as it can when the bound is met.

A *step* is the work of about one node of the syntax tree. Code is read in *stretches*: a function's run, or a module's
import. To *abandon* a stretch is to take back what it wrote and go on after it, as if it had been a library's. The
calls that it was seen to make are kept.

A helper (see `reach`) is entered only because a callee's name may come from it. It gets a small allowance, and is
abandoned without a word when that is spent. For all other code there is one budget. When that runs out, the innermost
stretch that has used much of it is abandoned and reported, and the rest is read on a reserve.
"""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stallproof.readers.calls import machine
from stallproof.readers.calls.escaping import escape
from stallproof.readers.calls.machine import HelperTooLong, Machine, TooMuchWork
from stallproof.readers.calls.values import (
    Bound,
    BuiltRequest,
    Class,
    Dictionary,
    Function,
    Items,
    Listing,
    Object,
    RequestHandle,
    Scope,
    Value,
    join,
)

HELPER_STEPS = 30_000
HELPER_IMPORT_STEPS = 150_000
TRUSTED_HELPER_STEPS = 300_000  # for a function that is handed a callback, or an object of the model's own
LATE_HELPER_STEPS = 1_000  # once abandoned helpers have used up a third of the budget
RESERVES = 4  # each is a tenth of the budget


def read_stretch(
    m: Machine, file: Path, stretch: ast.AST | Path, given: Value, read: Callable[[], Value]
) -> Value | None:
    """None if it is abandoned. `given` is what it is handed."""
    if not m.reach.is_helper(file):
        return _read_in_full(m, file, given, read)
    return read() if m.allowance is not None else _read_helper(m, file, stretch, given, read)


def _read_in_full(m: Machine, file: Path, given: Value, read: Callable[[], Value]) -> Value | None:
    start, allowance, m.allowance = m.steps, m.allowance, None
    try:
        with _undone_on(m, TooMuchWork):
            return read()
    except TooMuchWork as error:
        reserve = machine.MAX_STEPS // 10
        if m.steps - start < reserve // 2 or m.reserves_used == RESERVES:
            raise
        m.reserves_used += 1
        m.step_limit = m.steps + reserve
        m.note_problem(error.file, error.line, f"the code takes over {machine.MAX_STEPS:,} steps to follow")
    finally:
        m.allowance = allowance
    m.answers.lose_track(given)
    return None


def _read_helper(
    m: Machine, file: Path, stretch: ast.AST | Path, given: Value, read: Callable[[], Value]
) -> Value | None:
    callbacks = ways_to_triton(m, given)
    if stretch not in m.abandoned:
        start = m.steps
        trusted = any(not isinstance(atom, RequestHandle) for atom in callbacks)
        m.allowance = HELPER_IMPORT_STEPS if stretch is file else TRUSTED_HELPER_STEPS if trusted else HELPER_STEPS
        if sum(m.abandoned.values()) > machine.MAX_STEPS // 3:
            m.allowance = LATE_HELPER_STEPS
        try:
            with _undone_on(m, HelperTooLong, RecursionError):
                return read()
        except (HelperTooLong, RecursionError):
            m.abandoned[stretch] = m.steps - start
        finally:
            m.allowance = None
    if m.reach.computes_imports(file):
        m.dynamic = m.dynamic or "a computed import"
    m.risky_calls += 1
    modules = (atom for atom in m.modules.cells.get(file, ()) if isinstance(atom, Scope))
    # Its module may have kept a callback from an earlier run.
    kept = ways_to_triton(m, join(cell for module in modules for cell in module.cells.values()))
    escape(m, join([callbacks, kept, tuple(atom for atom in given if isinstance(atom, Listing))]))
    return None


def ways_to_triton(m: Machine, value: Value, depth: int = 3) -> Value:
    """The requests in a value, and the functions and objects whose code is not a helper's."""
    found: list[Value] = []
    for atom in value:
        defined = atom.cls if isinstance(atom, Object) else atom
        if isinstance(atom, BuiltRequest | RequestHandle) or (
            isinstance(defined, Function | Class) and not m.reach.is_helper(defined.file)
        ):
            found.append((atom,))
        elif isinstance(atom, Bound):
            found.append((atom,) if ways_to_triton(m, join([atom.target, *atom.arguments.values]), 0) else ())
        elif isinstance(atom, Items):
            found.append(ways_to_triton(m, join(atom.values), depth))
        elif isinstance(atom, Listing | Dictionary | Object) and depth:
            m.spend(len(atom.cells) // 4)
            found.append(ways_to_triton(m, join(atom.cells.values()), depth - 1))
    return join(found)


@contextmanager
def _undone_on(m: Machine, *errors: type[Exception]) -> Iterator[None]:
    mark, place = m.heap.mark(), (m.frame, m.line, m.task, m.polling)
    try:
        yield
    except errors:
        m.heap.undo(mark)
        m.frame, m.line, m.task, m.polling = place
        raise
