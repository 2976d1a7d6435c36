"""What an expression can be: an immutable constant, a z3 term, a tuple of values, or one of the classes here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import z3

from stallproof.checks.engines.proofs.symbolic.execution import Lookup, StateTable, SymbolicRun
from stallproof.checks.engines.proofs.symbolic.logic import Term, Unsupported, choose, negated

Value = Any


@dataclass(frozen=True, eq=False)
class Anything:
    """A value that the theorem does not model. Each use of it may come out any way."""

    source: Callable[[], str] = lambda: "a value that is not modelled"


ANYTHING = Anything()


@dataclass(frozen=True, eq=False)
class Ref:
    """An object whose class is known. With no `sort` it is the only one of its class."""

    kind: type
    sort: str | None = None
    identity: Term = None
    absent: Term = False  # where it is None after all
    distinct: bool = True  # whether two identities mean two objects


def optional(execution: SymbolicRun, kind: type, sort: str, identity: Term) -> Ref:
    """An object, or None."""
    return Ref(kind, sort, identity, absent=identity == execution.none(sort))


class SymbolicCollection:
    """A container that the theorem models. What a subclass does not define, the proof cannot follow."""

    mutable = True  # so it must not reach code that the proof does not see
    table: StateTable | None = None  # where it is part of the state

    def __init__(self, execution: SymbolicRun) -> None:
        self.execution = execution

    def truth(self) -> Term:
        return self.execution.guess("bool", "whether a collection is empty")

    def contains(self, item: Value) -> Value:
        return ANYTHING

    def get(self, key: Value) -> Value:
        return ANYTHING

    def members(self) -> "Members | None":
        """What a loop over it visits, if that is known."""
        return None

    def call(self, method: str, *arguments: Value) -> Value:
        """Runs `on_METHOD`. Storing and deleting an item are `setitem` and `delitem`."""
        if not (handler := getattr(self, f"on_{method}", None)):
            raise Unsupported(f"`{method}` on this collection")
        return handler(*arguments)


class Members(SymbolicCollection):
    """A sequence of any length, in which nothing comes twice. `before` tells, if known, which of two comes first."""

    def __init__(
        self,
        execution: SymbolicRun,
        sort: str,
        has: Lookup,
        value_of: Callable[[Term], Value],
        before: Lookup | None = None,
        mutable: bool = True,
    ) -> None:
        super().__init__(execution)
        self.sort, self.has, self.value_of, self.before, self.mutable = sort, has, value_of, before, mutable
        self._first: Term = None

    def truth(self) -> Term:
        return negated(self.execution.named(self.execution.every(self.sort, lambda each: negated(self.has(each)))))

    def members(self) -> "Members":
        return self

    def get(self, key: Value) -> Value:
        if isinstance(key, slice):
            return self.some_of(in_order=key.step is None)
        is_first = type(key) is int and key == 0
        if is_first and self._first is None:
            self._first = self.execution.arbitrary(self.sort)
        item = self._first if is_first else self.execution.arbitrary(self.sort)
        self.execution.know(self.has(item))  # or it raises
        if is_first and (before := self.before):
            self.execution.know(self.execution.every(self.sort, lambda x: z3.Not(z3.And(self.has(x), before(x, item)))))
        return self.value_of(item)

    def some_of(self, in_order: bool = True) -> "Members":
        kept = self.execution.function("kept", self.sort, "bool")
        before = self.before if in_order else None
        return Members(self.execution, self.sort, lambda x: z3.And(self.has(x), kept(x)), self.value_of, before)

    def copy(self, before: Lookup | None) -> "Members":
        return Members(self.execution, self.sort, self.has, self.value_of, before)


def is_constant(value: object) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(is_constant, value))
    kinds = (int, float, str, Enum, type, FunctionType, BuiltinFunctionType, ModuleType)
    return value is None or isinstance(value, kinds)


def is_number(value: Value) -> bool:
    return type(value) is int or z3.is_int(value)


def is_truth(value: Value) -> bool:
    return isinstance(value, bool) or z3.is_bool(value)


def forgotten(*values: Value) -> Anything:
    """The values pass out of the proof's sight. That is safe for an object, since its fields are guarded by name."""
    for value in values:
        if isinstance(value, SymbolicCollection) and value.mutable:
            raise Unsupported("a modelled collection that is handed on")
        if isinstance(value, FunctionType) and value.__module__.startswith("stallproof.impl"):
            raise Unsupported(f"`{value.__name__}` as a value")
        if type(value) is tuple:
            forgotten(*value)
    return next((value for value in values if isinstance(value, Anything)), ANYTHING)


def identity_of(execution: SymbolicRun, value: Value, sort: str) -> Term:
    """Which object of that sort the value is."""
    if isinstance(value, Ref) and value.sort == sort:
        return value.identity
    if z3.is_expr(value) and value.sort() == execution.sort(sort):
        return value
    return execution.none(sort) if value is None else execution.guess(sort, forgotten(value).source())


def merged(execution: SymbolicRun, condition: Term, if_true: Value, if_false: Value) -> Value:
    if isinstance(condition, bool) or if_true is if_false:
        return if_false if condition is False else if_true
    both = (if_true, if_false)
    if all(map(is_number, both)) or all(map(is_truth, both)):
        return choose(condition, *map(execution.as_term, both))
    refs = [each for each in both if each is not None]
    if all(isinstance(each, Ref) and each.sort and each.kind is refs[0].kind for each in refs):
        identities = (identity_of(execution, each, refs[0].sort) for each in both)
        absences = (execution.as_term(each is None or each.absent) for each in both)
        return replace(refs[0], identity=choose(condition, *identities), absent=choose(condition, *absences))
    return forgotten(*both)
