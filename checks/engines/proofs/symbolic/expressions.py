"""Evaluates expressions. One that is not worked out exactly gives `ANYTHING`, once its parts have been evaluated."""

import ast
import builtins
import heapq
import operator
from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial, reduce
from types import FunctionType, ModuleType
from typing import Any

import z3

from stallproof.checks.engines.proofs.symbolic.footprint import (
    CHOOSING_FUNCTIONS,
    LOOKING_FUNCTIONS,
    REFLECTION,
    Footprint,
)
from stallproof.checks.engines.proofs.symbolic.logic import Term, Unsupported, all_of, any_of, negated, replaced
from stallproof.checks.engines.proofs.symbolic.source import Definition
from stallproof.checks.engines.proofs.symbolic.values import (
    ANYTHING,
    Anything,
    Members,
    Ref,
    SymbolicCollection,
    Value,
    forgotten,
    is_constant,
    is_number,
    is_truth,
    merged,
)
from stallproof.checks.engines.proofs.symbolic.world import World

ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
OPPOSITES: dict[type, ast.cmpop] = {ast.IsNot: ast.Is(), ast.NotEq: ast.Eq(), ast.NotIn: ast.In()}
HEAP_FUNCTIONS = (heapq.heapify, heapq.heappop, heapq.heappush)
Comprehension = ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp


class ExpressionEvaluator:
    """One call of one function."""

    def __init__(self, world: World, footprint: Footprint, definition: Definition, ran: set[Definition]) -> None:
        self.world = world
        self.execution = world.execution
        self.footprint = footprint
        self.definition = definition
        self.ran = ran
        self.variables: dict[str, Value] = {}

    def enter(self, definition: Definition, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Value) -> None:
        raise NotImplementedError

    def test(self, node: ast.expr) -> Term:
        """The truth of an expression. Each operand of `and` and `or` is evaluated only where Python would."""
        if not isinstance(node, ast.BoolOp):
            return self._truth(self.value(node), node)
        is_or = isinstance(node.op, ast.Or)
        settled, goes_on = [], True
        for operand in node.values:
            truth = self._under(goes_on, partial(self.test, operand))
            settles = truth if is_or else negated(truth)
            settled.append(all_of(goes_on, settles))
            if (goes_on := all_of(goes_on, negated(settles))) is False:
                break
        return any_of(*settled) if is_or else goes_on

    def value(self, node: ast.expr) -> Value:
        value = self._value(node)
        if isinstance(value, Anything) and not isinstance(node, ast.Name):
            return Anything(lambda: self.definition.quote(node))
        return value

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Name(id=name) | ast.Attribute(attr=name) if name in REFLECTION:
                raise Unsupported(f"`{name}`")
            case ast.Name(id=name):
                return self._variable(name)
            case ast.Attribute():
                return self._attribute(self.value(node.value), node)
            case ast.Subscript():
                container, key = self.value(node.value), self.value(node.slice)
                return container.get(key) if isinstance(container, SymbolicCollection) else forgotten(container, key)
            case ast.Slice():
                return slice(*(part and self.value(part) for part in (node.lower, node.upper, node.step)))
            case ast.Tuple(elts=parts) if not any(isinstance(part, ast.Starred) for part in parts):
                return tuple(map(self.value, parts))
            case ast.Call():
                return self._call(node)
            case ast.NamedExpr():
                value, earlier = self.value(node.value), self.variables.get(node.target.id)
                known = node.target.id in self.variables
                self.assign(
                    node.target, merged(self.execution, self.execution.guard, value, earlier) if known else value
                )
                return value
            case ast.UnaryOp(op=ast.Not()):
                return negated(self.test(node.operand))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                return self.arithmetic(
                    ast.Sub() if isinstance(node.op, ast.USub) else ast.Add(), 0, self.value(node.operand)
                )
            case ast.BinOp():
                return self.arithmetic(node.op, self.value(node.left), self.value(node.right))
            case ast.Compare(ops=[comparison], comparators=[right]):
                return self._compare(comparison, self.value(node.left), self.value(right))
            case ast.IfExp():
                return self._either(
                    self.test(node.test), lambda: self.value(node.body), lambda: self.value(node.orelse)
                )
            case ast.BoolOp(values=[first, *rest]):
                value = self.value(first)
                others = rest[0] if len(rest) == 1 else ast.BoolOp(node.op, rest)
                settles = (
                    self._truth(value, first) if isinstance(node.op, ast.Or) else negated(self._truth(value, first))
                )
                return self._either(settles, lambda: value, lambda: self.value(others))
            case ast.GeneratorExp() | ast.ListComp() | ast.SetComp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Lambda():
                return self._without_effect([each.arg for each in node.args.args], [node.body])
            case ast.Await() | ast.Yield() | ast.YieldFrom():
                raise Unsupported("a generator")
        return forgotten(*(self.value(part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)))

    def arithmetic(self, operation: ast.operator, left: Value, right: Value) -> Value:
        left, right = (z3.If(each, 1, 0) if z3.is_bool(each) else each for each in (left, right))
        linear = not isinstance(operation, ast.Mult) or int in (type(left), type(right))
        if is_number(left) and is_number(right) and linear and type(operation) in ARITHMETIC:
            return ARITHMETIC[type(operation)](left, right)
        if isinstance(left, SymbolicCollection) and not left.mutable and isinstance(operation, ast.Add):
            return left.call("plus", right)
        return forgotten(left, right)

    def _truth(self, value: Value, node: ast.expr) -> Term:
        if isinstance(value, SymbolicCollection):
            return value.truth()
        if isinstance(value, Ref):
            return negated(self._same(value, None))
        if is_truth(value) or is_constant(value):
            return value if z3.is_expr(value) else bool(value)
        return value != 0 if is_number(value) else self.execution.guess("bool", self.definition.quote(node))

    def _under(self, condition: Term, evaluate: Callable[[], Value]) -> Value:
        """Evaluates only where the condition holds. Paths that end in there stay ended."""
        execution, outer = self.execution, self.execution.guard
        execution.guard = inner = all_of(outer, condition)
        value = evaluate() if condition is not False else False
        execution.guard = (
            outer if execution.guard is inner else any_of(all_of(outer, negated(condition)), execution.guard)
        )
        return value

    def _either(self, condition: Term, if_true: Callable[[], Value], if_false: Callable[[], Value]) -> Value:
        values = self._under(condition, if_true), self._under(negated(condition), if_false)
        return merged(self.execution, condition, *values)

    def _variable(self, name: str) -> Value:
        if name in self.variables:
            return self.variables[name]
        function = self.definition.function
        if name in (*function.__code__.co_varnames, *function.__code__.co_cellvars, *function.__code__.co_freevars):
            return ANYTHING
        value = function.__globals__.get(name, getattr(builtins, name, ANYTHING))
        return value if is_constant(value) and name not in self.footprint.source.rebound_globals else ANYTHING

    def _attribute(self, owner: Value, node: ast.Attribute) -> Value:
        name = node.attr
        if isinstance(owner, Ref):
            if field := self.world.fields.get(owner.kind, {}).get(name):
                return field.read(owner.identity)
            member = getattr(owner.kind, name, None)
            if isinstance(member, property) and member.fget in self.footprint.source.definitions:
                return self.enter(self.footprint.source.definitions[member.fget], [owner], {})
        elif isinstance(owner, type) and issubclass(owner, Enum):
            return owner.__members__.get(name, ANYTHING)
        elif isinstance(owner, ModuleType) and isinstance(member := getattr(owner, name, None), type | FunctionType):
            return member
        elif isinstance(owner, SymbolicCollection) or (
            name in self.world.containers and self.footprint.is_modelled(node, self.definition)
        ):
            raise Unsupported(f"`.{name}` of an object that it cannot identify")
        if self.footprint.may_change(node, self.definition):
            raise Unsupported(f"`.{name}` as a value")
        return ANYTHING

    def _same(self, left: Value, right: Value) -> Value:
        """Python's `is`, for objects, None and members of enumerations."""
        if isinstance(right, Ref) and not isinstance(left, Ref):
            left, right = right, left
        if isinstance(left, Ref) and right is None:
            return left.absent
        if isinstance(left, Ref) and isinstance(right, Ref) and left.kind is right.kind:
            if not (left.sort and left.distinct):
                return ANYTHING
            return all_of(left.identity == right.identity, self.execution.as_term(left.absent) == right.absent)
        return left is right if all(each is None or isinstance(each, Enum) for each in (left, right)) else ANYTHING

    def _compare(self, comparison: ast.cmpop, left: Value, right: Value) -> Value:
        match comparison:
            case ast.IsNot() | ast.NotEq() | ast.NotIn():
                opposite = OPPOSITES[type(comparison)]
                truth = self._compare(opposite, left, right)
                return negated(truth) if is_truth(truth) else truth
            case ast.Is():
                return self._same(left, right)
            case ast.In() if isinstance(right, SymbolicCollection):
                return right.contains(left)
            case ast.In() if is_constant(left) and is_constant(right) and isinstance(right, tuple | frozenset):
                return left in right
            case ast.In():
                return ANYTHING
        exact = (is_number(left) and is_number(right)) or (is_constant(left) and is_constant(right))
        return COMPARISONS[type(comparison)](left, right) if exact else ANYTHING

    def _call(self, node: ast.Call) -> Value:
        if getattr(node.func, "attr", "").startswith("__"):
            raise Unsupported("a special method that is called by name")
        definitions = self.footprint.source.definitions
        receiver = self.value(node.func.value) if isinstance(node.func, ast.Attribute) else None
        function: Value = ANYTHING
        if not isinstance(node.func, ast.Attribute):
            function = self.value(node.func)
        elif isinstance(receiver, ModuleType) or (
            isinstance(receiver, Ref) and node.func.attr in self.world.fields.get(receiver.kind, {})
        ):
            function = self._attribute(receiver, node.func)
        if (function is all or function is any) and (truth := self._quantified(node, function is all)) is not None:
            return truth
        arguments = [self.value(each) for each in node.args]
        keywords = {each.arg or "**": self.value(each.value) for each in node.keywords}
        if any(isinstance(each, ast.Starred) for each in node.args) or "**" in keywords:
            forgotten(receiver)
        elif isinstance(receiver, SymbolicCollection) and not keywords:
            return receiver.call(node.func.attr, *arguments)  # type: ignore[attr-defined]
        elif isinstance(receiver, Ref) and function is ANYTHING:
            method = member_of_class(receiver.kind, node.func.attr)  # type: ignore[attr-defined]
            if method in definitions and str(definitions[method]) not in self.world.not_entered:
                return self.enter(definitions[method], [receiver, *arguments], keywords)
        elif isinstance(function, FunctionType) and function in definitions:
            return self.enter(definitions[function], arguments, keywords)
        elif any(function is each for each in HEAP_FUNCTIONS) and isinstance(arguments[0], SymbolicCollection):
            return arguments[0].call(function.__name__, *arguments[1:])
        elif isinstance(function, FunctionType) and not keywords and all(map(is_constant, arguments)):
            if function.__module__.startswith("stallproof.spec"):  # it knows nothing of impl/, and is given none of it
                return ANYTHING
        elif not isinstance(function, FunctionType) and getattr(function, "__name__", None) in LOOKING_FUNCTIONS:
            return self._look(function, arguments, keywords)
        return self._unseen_call(node, (receiver, *arguments, *keywords.values()))

    def _unseen_call(self, node: ast.Call, values: Sequence[Value]) -> Value:
        forgotten(*values)
        meanings = self.footprint.source.meanings(node.func, self.definition)
        indirect = self.footprint.source.is_indirect(node, self.definition)
        if indirect or self.footprint.may_change(node.func, self.definition):
            self.footprint.unseen_calls.append((self.definition.quote(node), meanings))
            self.world.other_steps(self.definition.quote(node))
        return ANYTHING

    def _look(self, function: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        """A built-in function that changes nothing."""
        first = arguments[0] if arguments else None
        may_be_returned = function.__name__ in CHOOSING_FUNCTIONS and len(arguments) > 1
        forgotten(*keywords.values(), *(each for each in arguments if may_be_returned or type(each) is tuple))
        if function is isinstance and isinstance(first, Ref) and arguments[1] is first.kind:
            return negated(self._same(first, None))
        if function in (min, max) and len(arguments) > 1 and all(map(is_number, arguments)) and not keywords:
            keeps = operator.le if function is min else operator.ge
            return reduce(lambda a, b: merged(self.execution, keeps(a, b), a, b), arguments)
        if not isinstance(first, SymbolicCollection) or len(arguments) > 1:
            return ANYTHING
        if hasattr(first, f"on_{function.__name__}") and not keywords:
            return first.call(function.__name__)
        if (members := first.members()) and function is sorted:
            return members.copy(self._sorted_order(members, keywords))
        return members.copy(members.before) if members and function in (list, tuple) else ANYTHING

    def _sorted_order(self, members: Members, keywords: dict[str, Value]) -> Callable[[Term, Term], Term] | None:
        """What `sorted` promises, if the members' own `<` compares one number of each."""
        a, b = (self.execution.arbitrary(members.sort) for _ in range(2))
        less = self.footprint.source.definitions.get(
            member_of_class(getattr(members.value_of(a), "kind", object), "__lt__")
        )
        reverse = keywords.get("reverse", False)
        if less is None or "key" in keywords or not isinstance(reverse, bool):
            return None
        with self.execution.rehearsal() as rehearsal:
            truth = self.enter(less, [members.value_of(a), members.value_of(b)], {})
        if not (rehearsal.exact and (z3.is_lt(truth) or z3.is_gt(truth))):
            return None
        left, right = truth.children()
        if not (replaced(left, a, b).eq(right) and replaced(right, b, a).eq(left)):
            return None
        return lambda x, y: z3.substitute(truth, (a, y if reverse else x), (b, x if reverse else y))

    def _quantified(self, node: ast.Call, is_all: bool) -> Term | None:
        """`all` or `any` of one test on each member of a modelled collection."""
        match node.args:
            case [ast.GeneratorExp(elt=test, generators=[ast.comprehension(ifs=[]) as loop])]:
                variables = dict(self.variables)
                with self.execution.rehearsal() as outer:
                    members = self.members_of(self.value(loop.iter))
                if members is None or outer.written or not outer.exact:
                    return None
                item = self.execution.arbitrary(members.sort)
                with self.execution.rehearsal() as rehearsal:
                    self.assign(loop.target, members.value_of(item))
                    truth = self.test(test)
                self.variables = variables
                if rehearsal.exact and not rehearsal.written:
                    wanted = truth if is_all else negated(truth)
                    holds = self.execution.every(
                        members.sort, lambda x: any_of(negated(members.has(x)), replaced(wanted, item, x))
                    )
                    return self.execution.named(holds if is_all else negated(holds))
        return None

    def members_of(self, value: Value) -> Members | None:
        return value.members() if isinstance(value, SymbolicCollection) else None

    def _comprehension(self, node: Comprehension) -> Value:
        """A filter of a modelled sequence is some of its members. Any other comprehension is anything."""
        first, *others = node.generators
        members = self.members_of(self.value(first.iter))
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        targets = (part for loop in node.generators for part in ast.walk(loop.target))
        names = [part.id for part in targets if isinstance(part, ast.Name)]
        tests = [test for loop in node.generators for test in loop.ifs]
        self._without_effect(names, [*(loop.iter for loop in others), *tests, *results], first.target, members)
        is_filter = isinstance(node, ast.ListComp) and not others and ast.unparse(node.elt) == ast.unparse(first.target)
        return members.some_of() if members and is_filter else ANYTHING

    def _without_effect(
        self, names: list[str], parts: list[ast.expr], target: ast.expr | None = None, members: Members | None = None
    ) -> Value:
        """Code that may run any number of times, now or later. It must change nothing."""
        if any(isinstance(node, ast.NamedExpr) for part in parts for node in ast.walk(part)):
            raise Unsupported("`:=` in a comprehension or a lambda")
        variables = self.variables
        self.variables = variables | dict.fromkeys(names, ANYTHING)
        with self.execution.rehearsal() as rehearsal:
            if target and members:
                self.assign(target, members.value_of(self.execution.arbitrary(members.sort)))
            forgotten(*map(self.value, parts))
        self.variables = variables
        if rehearsal.written:
            raise Unsupported("a comprehension or a lambda that changes the state")
        return ANYTHING


def member_of_class(kind: type, name: str) -> Any:
    """As it stands in the class, so that a static method or a wrapped one is not taken for a plain one."""
    return next((vars(each)[name] for each in kind.__mro__ if name in vars(each)), None)
