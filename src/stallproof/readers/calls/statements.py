"""Runs statements, taking every branch that the source does not rule out."""

import ast
from collections.abc import Sequence
from functools import partial

from stallproof.readers.calls import containers, imports, objects, search_path, triton_api, unwinding
from stallproof.readers.calls.expressions import assign, branch, compare, operate
from stallproof.readers.calls.machine import Machine, PathEnds
from stallproof.readers.calls.values import (
    NONE,
    UNKNOWN,
    Arguments,
    Const,
    Dictionary,
    Listing,
    Value,
    const,
    derived,
    join,
    lengths_of,
    only,
    outline,
    truth,
)
from stallproof.spec.inputs.calls import Phase, SourceLine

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
            unwinding.run_with(m, node, node.items)
        case ast.Try() | ast.TryStar():
            unwinding.run_try(m, node)
        case ast.Match():
            _match(m, m.evaluate(node.subject), node.cases)
        case ast.Return():
            _return(m, node)
        case ast.Raise():
            if node.exc:
                m.evaluate(node.exc)
            m.throw()
        case ast.Break() | ast.Continue() if m.frame.loops:
            m.frame.left_loop_at = node.lineno
            m.leave(m.frame.loops[-1][isinstance(node, ast.Continue)])
        case ast.Assert():
            holds = truth(m.evaluate(node.test))
            m.risky_calls += holds is not True
            if m.rehearsal and holds is False:
                m.throw()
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


def _return(m: Machine, node: ast.Return) -> None:
    frame, value = m.frame, m.evaluate(node.value) if node.value else NONE
    m.line = frame.left_loop_at = node.lineno
    if frame.function and getattr(frame.function.node, "name", "") == "execute" and m.phase is Phase.EXECUTE:
        if value != NONE:
            m.answers.value_returned = m.here()
        if m.batch_of_two and frame.loops and not frame.cleaning_up and _leaves_second_unanswered(m, value):
            m.answers.short_return = m.here()
    m.leave(frame.returns, value)


def _leaves_second_unanswered(m: Machine, returned: Value) -> bool:
    is_short = all(atom == Const(None) or lengths_of(atom) == {1} for atom in returned)
    return is_short and not triton_api.has_sender(m, position=1)


def _augment(m: Machine, node: ast.AugAssign) -> None:
    old, value = m.evaluate(node.target), m.evaluate(node.value)
    if old == (search_path.SYS_PATH,):
        search_path.add_all(m, value, in_front=False)
    elif isinstance(node.op, ast.Add | ast.BitOr) and all(isinstance(atom, Listing | Dictionary) for atom in old):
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

    def first_of_two(item: Value) -> Value:
        frame.left_loop_at = 0
        try:
            return turn(item)
        except PathEnds:
            if frame.left_loop_at:
                m.answers.loop_left = SourceLine(m.here().file, frame.left_loop_at)
            raise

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
                (first_of_two if m.batch_of_two and (position, len(items.values)) == (0, 2) else turn)(item)
        else:
            alike: dict[object, Value] = {}
            for item in items.values or [UNKNOWN]:
                alike[outline(item)] = join([alike.get(outline(item), ()), item])
            with containers.looping(m, items):
                m.repeat(lambda: m.fork(*(partial(turn, item) for item in alike.values())))
        return m.run(node.orelse)

    m.follow(breaks, all_turns)
    m.polling = polling
    m.meet(breaks)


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
