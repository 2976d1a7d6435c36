"""`try` and `with`: the paths that exceptions take, and the clean-up on every way out."""

import ast
import builtins
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from stallproof.readers.calls import imports
from stallproof.readers.calls.expressions import assign
from stallproof.readers.calls.heap import Changes
from stallproof.readers.calls.machine import Machine, MeetingPoint
from stallproof.readers.calls.tasks import PythonTask
from stallproof.readers.calls.values import (
    ENVIRONMENT,
    NONE,
    UNKNOWN,
    Arguments,
    LibraryName,
    Method,
    UnknownValue,
    Value,
    join,
)


@dataclass(frozen=True)
class _Attempt:
    ended: MeetingPoint
    raised: MeetingPoint
    midway: list[Changes]  # between them, these cover every state that the body passed through
    risky_call: bool
    risky_lookup: bool

    def failing(self, midway: bool) -> MeetingPoint:
        return MeetingPoint(self.raised.mark, self.raised.paths + (self.midway if midway else []))


def _attempt(m: Machine, body: Callable[[], Value], for_missing_key: bool) -> _Attempt:
    ended, raised = m.exit(), m.exit()
    calls, lookups = m.risky_calls, m.risky_lookups
    with m.catching(raised, for_missing_key), m.heap.watching() as ever:
        m.follow(ended, body)
    m.spend(len(ever) // 2)
    return _Attempt(ended, raised, [{}, ever], m.risky_calls > calls, m.risky_lookups > lookups)


def run_try(m: Machine, node: ast.Try | ast.TryStar) -> None:
    body = partial(_run_with_handlers, m, node) if node.handlers else partial(m.run, node.body)
    if node.finalbody:
        _clean_up_after(m, body, partial(m.run, node.finalbody))
    else:
        body()


def _run_with_handlers(m: Machine, node: ast.Try | ast.TryStar) -> Value:
    ends = m.exit()
    for_key = [getattr(handler.type, "id", "") in ("KeyError", "LookupError") for handler in node.handlers]
    # While a model loads, a `try` around a missing key is how it gives a parameter its default.
    refusals = len(m.refused)
    attempt = _attempt(m, partial(m.run, node.body), any(for_key) or not m.serving)
    if len(m.refused) > refusals and m.raised_by_triton and not attempt.ended.paths:
        # In a rehearsal nothing else is taken to go wrong, so only a handler for Triton's error has a say.
        if not any(map(_may_catch_tritons_error, node.handlers)):
            m.meet(attempt.raised)
            m.throw(by_triton=True)
        return _handle(m, next(filter(_may_catch_tritons_error, node.handlers)), attempt.raised)
    m.follow(ends, lambda: m.meet(attempt.ended) and m.run(node.orelse))
    for handler, is_for_key in zip(node.handlers, for_key, strict=True):
        midway = attempt.risky_lookup or (attempt.risky_call and (m.serving or not is_for_key))
        m.follow(ends, partial(_handle, m, handler, attempt.failing(midway)))
    # What was raised may pass these handlers by, so a `try` further out has to reckon with it too.
    m.risky_calls += bool(attempt.raised.paths) and not any(for_key) and m.serving
    return m.meet(ends, (UnknownValue(ENVIRONMENT),) if attempt.risky_lookup else ())


def _may_catch_tritons_error(handler: ast.ExceptHandler) -> bool:
    """A TritonModelException is an Exception, and no other built-in one."""
    listed = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    names = [getattr(each, "id", "") for each in listed]
    return any(name in ("Exception", "BaseException") or not hasattr(builtins, name) for name in names)


def _handle(m: Machine, handler: ast.ExceptHandler, raised: MeetingPoint) -> Value:
    m.meet(raised)
    if handler.name:
        imports.bind(m, handler.name, UNKNOWN)
    return m.run(handler.body)


def _clean_up_after(m: Machine, body: Callable[[], Value], cleanup: Callable[[], Value]) -> Value:
    """Holds back each way out of the body until the clean-up has run on it."""
    frame = m.frame
    returns, loops = frame.returns, frame.loops
    frame.returns, frame.loops = m.exit(), [(m.exit(), m.exit()) for _ in loops[-1:]]
    held = [frame.returns, *chain(*frame.loops)]
    frame.cleaning_up += 1
    attempt = _attempt(m, body, m.handlers[-1][1])
    frame.cleaning_up -= 1
    frame.returns, frame.loops = returns, loops

    def go_on(way: MeetingPoint, onward: Callable[[Value], Value]) -> Value:
        value = m.meet(way)
        cleanup()
        return onward(value)

    ends = MeetingPoint(attempt.ended.mark)
    m.follow(ends, partial(go_on, attempt.ended, lambda _: NONE))
    for way, place in zip(held, [returns, *chain(*loops[-1:])], strict=True):
        m.follow(ends, partial(go_on, way, partial(m.leave, place)))
    m.follow(ends, partial(go_on, attempt.failing(attempt.risky_call or attempt.risky_lookup), lambda _: m.throw()))
    return m.meet(ends)


def _is_suppress(manager: ast.expr) -> bool:
    named = manager.func if isinstance(manager, ast.Call) else manager
    return "suppress" in (getattr(named, "attr", None), getattr(named, "id", None))


def run_with(m: Machine, node: ast.With | ast.AsyncWith, items: Sequence[ast.withitem]) -> Value:
    if not items:
        return m.run(node.body)
    manager = m.evaluate(items[0].context_expr)
    prefix = "__a" if isinstance(node, ast.AsyncWith) else "__"

    def call(name: str, *given: Value) -> Value:
        result = m.call(m.attribute(manager, f"{prefix}{name}__"), Arguments(given))
        return join(m.wait(atom) if isinstance(atom, PythonTask) else (atom,) for atom in result)

    entered = call("enter")
    if items[0].optional_vars:
        assign(m, items[0].optional_vars, entered)
    body = partial(run_with, m, node, items[1:])
    may_be_cut_short = _is_suppress(items[0].context_expr)
    if all(isinstance(atom, UnknownValue | Method | LibraryName) for atom in manager):
        return m.maybe(body) if may_be_cut_short else body()
    if m.rehearsal:  # the user's own manager may swallow the error
        return m.maybe(body)
    return _clean_up_after(m, body, partial(call, "exit", UNKNOWN, UNKNOWN, UNKNOWN))
