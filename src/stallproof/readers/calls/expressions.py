"""Evaluates expressions, and assigns to their targets."""

import ast
import builtins
from collections.abc import Callable, Sequence
from functools import partial

from stallproof.readers.calls import concurrency, containers, imports, library, objects, search_path, text
from stallproof.readers.calls.containers import any_item, iterate
from stallproof.readers.calls.escaping import escape
from stallproof.readers.calls.machine import Machine
from stallproof.readers.calls.values import (
    CONTENT,
    FIRST_REQUEST,
    NONE,
    SECOND_REQUEST,
    UNKNOWN,
    Arguments,
    Atom,
    Class,
    Const,
    Dictionary,
    Items,
    LibraryName,
    Listing,
    Method,
    Object,
    Scope,
    UnknownValue,
    Value,
    const,
    derived,
    entries_of,
    items_of,
    join,
    only,
    present,
    truth,
    without_defaults,
)

_MAX_REPEATS = 8  # `[item] * n` keeps its exact length up to here


def evaluate(m: Machine, node: ast.expr) -> Value:
    m.spend()
    match node:
        case ast.Name():
            return imports.look_up_name(m, node.id)
        case ast.Constant():
            return const(node.value)
        case ast.Attribute():
            owner = m.evaluate(node.value)
            if m.rehearsal and owner == NONE:  # such as a tensor that a failed call did not give
                m.throw()
            return m.attribute(owner, node.attr)
        case ast.Call():
            target, arguments = m.evaluate(node.func), _arguments(m, node)
            m.line = node.lineno
            return m.call(target, arguments)
        case ast.Subscript():
            return _subscript(m, m.evaluate(node.value), node.slice)
        case ast.List() | ast.Tuple() | ast.Set():
            return m.heap.listing(_spread(m, node.elts))
        case ast.Dict():
            return _dictionary(m, node)
        case ast.JoinedStr():
            parts = Arguments(tuple(m.evaluate(part) for part in node.values))
            return text.compute(m, lambda *texts: "".join(texts), parts, keeps_text=True)
        case ast.FormattedValue():
            value, spec = m.evaluate(node.value), m.evaluate(node.format_spec) if node.format_spec else const("")
            plain = node.conversion in (-1, ord("s"))
            return text.compute(m, text.formatted, Arguments((value, spec)), True) if plain else derived(value)
        case ast.BinOp():
            return operate(m, node.op, m.evaluate(node.left), m.evaluate(node.right))
        case ast.UnaryOp():
            operand = m.evaluate(node.operand)
            if isinstance(node.op, ast.Not):
                return _negated(operand)
            return operate(m, ast.Sub(), const(0), operand) if isinstance(node.op, ast.USub) else derived(operand)
        case ast.BoolOp():
            return _short_circuit(m, node.values, stops_on=isinstance(node.op, ast.Or))
        case ast.Compare():
            left, *others = (m.evaluate(part) for part in (node.left, *node.comparators))
            return compare(m, node.ops[0], left, others[0]) if len(others) == 1 else derived(left, *others)
        case ast.IfExp():
            return branch(m, m.evaluate(node.test), partial(m.evaluate, node.body), partial(m.evaluate, node.orelse))
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return _comprehension(m, node)
        case ast.Lambda():
            return objects.make_function(m, node)
        case ast.NamedExpr():
            assign(m, node.target, value := m.evaluate(node.value))
            return value
        case ast.Await():
            return concurrency.await_result(m, m.evaluate(node.value))
        case ast.Yield():
            m.frame.yields.append(m.evaluate(node.value) if node.value else NONE)
            m.risky_calls += 1
        case ast.YieldFrom():
            m.frame.yields.append(any_item(iterate(m, m.evaluate(node.value))))
    return UNKNOWN


def branch(m: Machine, test: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    answer = truth(test)
    if answer is not None:
        return then() if answer else otherwise()
    m.frame.tested = join([m.frame.tested, derived(test)])
    return m.fork(then, otherwise, test=test)


def assign(m: Machine, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        imports.bind(m, target.id, value)
    elif isinstance(target, ast.Tuple | ast.List):
        star = next((i for i, part in enumerate(target.elts) if isinstance(part, ast.Starred)), None)
        for part, item in zip(target.elts, containers.unpack(m, value, len(target.elts), star), strict=True):
            assign(m, part.value if isinstance(part, ast.Starred) else part, item)
    elif isinstance(target, ast.Attribute | ast.Subscript):
        owners = m.evaluate(target.value)
        key = target.attr if isinstance(target, ast.Attribute) else m.evaluate(target.slice)

        def store(owner: Atom) -> Value:
            if (
                owner == search_path.SYS_PATH
                and isinstance(target, ast.Subscript)
                and not isinstance(target.slice, ast.Slice)
            ):
                search_path.add_folders(m, value, in_front=True)
            elif owner == search_path.SYS_PATH or (owner, key) == (search_path.SYS, "path"):
                search_path.add_all(m, value, in_front=True)
            elif isinstance(key, str) and isinstance(owner, Object | Class | Scope):
                m.heap.store(owner, key, value)
            elif not isinstance(key, str) and isinstance(owner, Dictionary | Listing):
                containers.set_item(m, owner, key, value)
            else:
                escape(m, value)
            return NONE

        m.each(owners, store)


def operate(m: Machine, operator: ast.AST, left: Value, right: Value) -> Value:
    if isinstance(operator, ast.BitOr) and any(isinstance(atom, Dictionary) for atom in left + right):
        return (containers.new_dictionary(m, left, right),)
    if isinstance(operator, ast.Add | ast.BitOr) and any(isinstance(atom, Listing) for atom in left + right):
        return m.heap.listing(containers.concatenated(iterate(m, left), iterate(m, right)))
    if isinstance(operator, ast.Mult | ast.Sub) and any(isinstance(atom, Listing) for atom in left):
        items, times = iterate(m, left), only(right)
        if items.exact and isinstance(operator, ast.Mult) and isinstance(times, int) and times <= _MAX_REPEATS:
            return m.heap.listing(containers.concatenated(Items(items.values * max(times, 0)), Items(())))
        return m.heap.listing(Items(items.values, exact=False))
    if function := text.OPERATORS.get(type(operator)):
        return text.compute(m, function, Arguments((left, right)), isinstance(operator, ast.Add | ast.Mod))
    return derived(left, right)


def compare(m: Machine, operator: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(operator, ast.NotIn | ast.IsNot):
        return _negated(compare(m, ast.In() if isinstance(operator, ast.NotIn) else ast.Is(), left, right))
    if isinstance(operator, ast.In):
        if all(isinstance(atom, Const) for atom in right):
            return text.compute(m, lambda part, whole: part in whole, Arguments((left, right)))
        return join(containers.contains(m, atom, left) for atom in right)
    if isinstance(operator, ast.Is | ast.Eq | ast.NotEq) and {left, right} <= {(FIRST_REQUEST,), (SECOND_REQUEST,)}:
        return const((left == right) != isinstance(operator, ast.NotEq))
    if isinstance(operator, ast.Is):
        if right == NONE and not any(isinstance(atom, UnknownValue | LibraryName | Method) for atom in left):
            return join(const(atom == Const(None)) for atom in left)
        if all(isinstance(a, LibraryName) and hasattr(builtins, a.name) for a in left + right):
            return join(const(one == other) for one in left for other in right)
        return compare(m, ast.Eq(), left, right) if isinstance(only(right), bool | str) else derived(left, right)
    return operate(m, operator, left, right)


def _negated(value: Value) -> Value:
    answer = truth(value)
    return derived(value) if answer is None else const(not answer)


def _short_circuit(m: Machine, nodes: Sequence[ast.expr], stops_on: bool) -> Value:
    first = m.evaluate(nodes[0])
    if len(nodes) == 1 or truth(first) is stops_on:
        return first
    rest = partial(_short_circuit, m, nodes[1:], stops_on)
    if truth(first) is not None:
        return rest()
    stopped = tuple(atom for atom in first if truth((atom,)) in (stops_on, None))
    later = m.fork(rest, tuple)
    if truth(later) is stops_on and all(isinstance(a, Const) and not isinstance(a.value, str) for a in later):
        # `unknown and False` is false whichever it gives.
        return later if not stops_on or later == const(True) else join([stopped, later])
    return without_defaults(join([stopped, later]), first)


def _spread(m: Machine, nodes: Sequence[ast.expr]) -> Items:
    if not any(isinstance(node, ast.Starred) for node in nodes):
        return Items(tuple(m.evaluate(node) for node in nodes))
    items = Items(())
    for node in nodes:
        more = iterate(m, m.evaluate(node.value)) if isinstance(node, ast.Starred) else Items((m.evaluate(node),))
        items = containers.concatenated(items, more)
    return items


def _arguments(m: Machine, node: ast.Call) -> Arguments:
    positional: list[Value] = []
    rest: list[Value] = []
    for argument in node.args:
        items = _spread(m, [argument])
        if items.exact and not rest:
            positional += items.values
        else:
            rest.append(any_item(items))
    named = {}
    for keyword in node.keywords:
        value = m.evaluate(keyword.value)
        if keyword.arg:
            named[keyword.arg] = value
            continue
        spread = containers.new_dictionary(m, value)
        named.update({str(key.value): entry for key, entry in entries_of(spread)[0].items()})
        rest.append(present(spread.cells.get(CONTENT, ())))
    return Arguments(tuple(positional), named, join(rest))


def _dictionary(m: Machine, node: ast.Dict) -> Value:
    made = containers.new_dictionary(m)
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.update(m, made, m.evaluate(value))
        else:
            containers.set_item(m, made, m.evaluate(key), m.evaluate(value))
    return (made,)


def _subscript(m: Machine, owners: Value, index: ast.expr) -> Value:
    if not isinstance(index, ast.Slice):
        key = m.evaluate(index)
        if all(isinstance(atom, Const) for atom in owners):
            return text.compute(m, lambda whole, position: whole[position], Arguments((owners, key)))
        return m.each(owners, lambda owner: containers.get_item(m, owner, key))
    bounds = [m.evaluate(part) if part else NONE for part in (index.lower, index.upper, index.step)]
    numbers = [number for bound in bounds if isinstance(number := only(bound), int | None)]
    known = len(numbers) == len(bounds) and numbers[-1] != 0

    def cut(owner: Atom) -> Value:
        if not isinstance(owner, Listing):
            return text.compute(m, lambda whole, *part: whole[slice(*part)], Arguments(((owner,), *bounds)))
        items = items_of(owner)
        exact = known and items.exact
        return m.heap.listing(Items(items.values[slice(*numbers)] if exact else items.values, exact))

    return m.each(owners, cut)


def _comprehension(m: Machine, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Value:
    made = containers.new_dictionary(m) if isinstance(node, ast.DictComp) else m.heap.listing(Items(()))[0]

    def produce(clauses: Sequence[ast.comprehension], tests: Sequence[ast.expr]) -> Value:
        if tests:
            return branch(m, m.evaluate(tests[0]), partial(produce, clauses, tests[1:]), tuple)
        if clauses:
            items = iterate(m, m.evaluate(clauses[0].iter))
            turn = partial(produce, clauses[1:], clauses[0].ifs)
            with containers.looping(m, items):
                for item in items.values or ([] if items.exact else [UNKNOWN]):
                    assign(m, clauses[0].target, item)
                    (turn if items.exact else partial(m.maybe, turn))()
                    m.clock += 1
            if not items.exact and isinstance(made, Listing):  # it may have had any number of turns
                containers.remove(m, made, UNKNOWN)
        elif isinstance(node, ast.DictComp):
            assert isinstance(made, Dictionary)
            containers.set_item(m, made, m.evaluate(node.key), m.evaluate(node.value))
        else:
            library.call_method(m, made, "append", Arguments((m.evaluate(node.elt),)))
        return NONE

    frame, outer = m.frame, m.frame.scope
    frame.scope = inner = m.heap.new(Scope(outer.file, outer))
    try:
        produce(node.generators, ())
    finally:
        frame.scope = outer
        outer.captured |= inner.captured
    return (made,)
