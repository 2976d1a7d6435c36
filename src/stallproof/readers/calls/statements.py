"""Runs statements, taking every branch that the source does not rule out."""

import ast
from collections.abc import Callable, Sequence
from functools import partial

from stallproof.readers.calls import containers, imports, objects
from stallproof.readers.calls.expressions import assign, branch, compare, operate
from stallproof.readers.calls.machine import Exit, Machine, PathEnds
from stallproof.readers.calls.tasks import Task
from stallproof.readers.calls.values import (
    ENVIRONMENT,
    NONE,
    UNKNOWN,
    Arguments,
    Dictionary,
    Listing,
    Unknown,
    Value,
    const,
    derived,
    join,
    only,
    outline,
    truth,
)

MAX_COUNTING_STEPS = 2000  # past these, the rest of a loop over numbers is followed for all of them at once


def run(m: Machine, node: ast.stmt) -> None:
    m.spend()
    m.line = node.lineno
    match node:
        case ast.Expr():
            m.evaluate(node.value)
        case ast.Assign():
            value = m.evaluate(node.value)
            for target in node.targets:
                assign(m, target, value)
        case ast.AnnAssign() if node.value:
            assign(m, node.target, m.evaluate(node.value))
        case ast.AugAssign():
            _augment(m, node)
        case ast.If():
            branch(m, m.evaluate(node.test), partial(m.run, node.body), partial(m.run, node.orelse))
        case ast.For() | ast.AsyncFor() | ast.While():
            _loop(m, node)
        case ast.With() | ast.AsyncWith():
            _with(m, node, node.items)
        case ast.Try() | ast.TryStar():
            _finally(partial(_try, m, node), partial(m.run, node.finalbody))
        case ast.Match():
            _match(m, m.evaluate(node.subject), node.cases)
        case ast.Return():
            m.leave(m.frame.returns, m.evaluate(node.value) if node.value else NONE)
        case ast.Raise():
            if node.exc:
                m.evaluate(node.exc)
            m.throw()
        case ast.Break() | ast.Continue() if m.frame.loops:
            m.leave(m.frame.loops[-1][isinstance(node, ast.Continue)])
        case ast.Assert():
            m.risky_calls += truth(m.evaluate(node.test)) is not True
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            if not any(isinstance(d, ast.Attribute) and d.attr in ("setter", "deleter") for d in node.decorator_list):
                imports.bind(m, node.name, objects.decorate(m, objects.make_function(m, node), node.decorator_list))
        case ast.ClassDef():
            imports.bind(m, node.name, objects.decorate(m, objects.make_class(m, node), node.decorator_list))
        case ast.Import() | ast.ImportFrom():
            imports.run_import(m, node)
        case ast.Global() | ast.Nonlocal():
            _declare(m, node)
        case ast.Delete():
            for entry in (target for target in node.targets if isinstance(target, ast.Subscript)):
                for owner in m.evaluate(entry.value):
                    if isinstance(owner, Dictionary | Listing):
                        containers.remove(m, owner, m.evaluate(entry.slice))


def _augment(m: Machine, node: ast.AugAssign) -> None:
    old, value = m.evaluate(node.target), m.evaluate(node.value)
    if isinstance(node.op, ast.Add | ast.BitOr) and all(isinstance(atom, Listing | Dictionary) for atom in old):
        m.call(m.attribute(old, "update"), Arguments((value,)))
    else:
        assign(m, node.target, operate(m, node.op, old, value))


def _declare(m: Machine, node: ast.Global | ast.Nonlocal) -> None:
    for name in node.names:
        owner = m.frame.scope.parent or m.frame.scope
        while owner.parent and (isinstance(node, ast.Global) or name not in owner.cells):
            owner = owner.parent
        m.frame.scope.owners[name] = owner


def _loop(m: Machine, node: ast.For | ast.AsyncFor | ast.While) -> None:
    frame, breaks, polling = m.frame, m.exit(), m.polling

    def turn(item: Value) -> Value:
        if not isinstance(node, ast.While):
            assign(m, node.target, item)
        elif truth(m.evaluate(node.test)) is False:
            return NONE
        ends = m.exit()
        frame.loops.append((breaks, ends))
        m.follow(ends, partial(m.run, node.body))
        frame.loops.pop()
        m.clock += 1
        return m.meet(ends)

    def all_turns() -> Value:
        if isinstance(node, ast.While):
            m.polling = True
            m.repeat(partial(turn, NONE))
        elif (items := containers.iterate(m, m.evaluate(node.iter))).exact:
            steps = m.steps
            for position, item in enumerate(items.values):
                if m.steps - steps > MAX_COUNTING_STEPS and isinstance(only(item), int):
                    m.repeat(partial(turn, join(items.values[position:])))
                    break
                turn(item)
        else:
            alike: dict[object, Value] = {}
            for item in items.values or [UNKNOWN]:
                alike[outline(item)] = join([alike.get(outline(item), ()), item])
            m.repeat(lambda: m.fork(*(partial(turn, item) for item in alike.values())))
        return m.run(node.orelse)

    m.follow(breaks, all_turns)
    m.polling = polling
    m.meet(breaks)


def _finally(body: Callable[[], object], cleanup: Callable[[], object]) -> None:
    try:
        body()
    except PathEnds:
        cleanup()
        raise
    cleanup()


def _with(m: Machine, node: ast.With | ast.AsyncWith, items: Sequence[ast.withitem]) -> Value:
    if not items:
        return m.run(node.body)
    manager = m.evaluate(items[0].context_expr)
    prefix = "__a" if isinstance(node, ast.AsyncWith) else "__"

    def call(name: str, *given: Value) -> Value:
        result = m.call(m.attribute(manager, f"{prefix}{name}__"), Arguments(given))
        return join(m.wait(atom) if isinstance(atom, Task) else (atom,) for atom in result)

    entered = call("enter")
    if items[0].optional_vars:
        assign(m, items[0].optional_vars, entered)
    body = partial(_with, m, node, items[1:])
    may_be_cut_short = any("suppress" in objects.library_name(atom) for atom in manager)
    _finally(partial(m.maybe, body) if may_be_cut_short else body, partial(call, "exit", UNKNOWN, UNKNOWN, UNKNOWN))
    return NONE


def _caught(handler: ast.ExceptHandler) -> set[str]:
    return {node.id for node in ast.walk(handler.type) if isinstance(node, ast.Name)} if handler.type else set()


def _try(m: Machine, node: ast.Try | ast.TryStar) -> None:
    if not node.handlers:
        m.run(node.body)
        return
    raised, ends = m.exit(), m.exit()
    calls, lookups = m.risky_calls, m.risky_lookups
    for_key = [_caught(handler) in ({"KeyError"}, {"LookupError"}) for handler in node.handlers]
    # While a model loads, a `try` around a missing key is how it gives a parameter its default.
    m.handlers.append((raised, any(for_key) or not m.serving))
    ran = m.exit()
    m.follow(ran, partial(m.run, node.body))
    m.handlers.pop()
    risky_call, risky_lookup = m.risky_calls > calls, m.risky_lookups > lookups
    if ran.paths:
        m.follow(ends, lambda: m.meet(ran) and m.run(node.orelse))
    for handler, is_for_key in zip(node.handlers, for_key, strict=True):
        anywhere = risky_lookup or (risky_call and (m.serving or not is_for_key))
        # An exception from a library can come at any point between the start of the body and its end.
        paths = [*raised.paths, *([{}, *ran.paths] if anywhere else [])]
        m.follow(ends, partial(_handle, m, handler, Exit(raised.mark, paths)))
    m.meet(ends, (Unknown(ENVIRONMENT),) if risky_lookup else ())


def _handle(m: Machine, handler: ast.ExceptHandler, raised: Exit) -> Value:
    m.meet(raised)
    if handler.name:
        imports.bind(m, handler.name, UNKNOWN)
    return m.run(handler.body)


def _match(m: Machine, subject: Value, cases: Sequence[ast.match_case]) -> Value:
    if not cases:
        return NONE
    case, otherwise = cases[0], partial(_match, m, subject, cases[1:])

    def guarded() -> Value:
        for part in ast.walk(case.pattern):
            if isinstance(part, ast.MatchAs | ast.MatchStar) and part.name:
                imports.bind(m, part.name, subject if part is case.pattern else derived(subject))
        body = partial(m.run, case.body)
        return branch(m, m.evaluate(case.guard), body, otherwise) if case.guard else body()

    return branch(m, _matches(m, subject, case.pattern), guarded, otherwise)


def _matches(m: Machine, subject: Value, pattern: ast.pattern) -> Value:
    if isinstance(pattern, ast.MatchValue):
        return compare(m, ast.Eq(), subject, m.evaluate(pattern.value))
    if isinstance(pattern, ast.MatchOr):
        answers = [_matches(m, subject, choice) for choice in pattern.patterns]
        return const(True) if const(True) in answers else join(answers)
    return const(True) if isinstance(pattern, ast.MatchAs) and pattern.pattern is None else derived(subject)
