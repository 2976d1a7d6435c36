"""Turns Python values into terms, and back.

A *term* is an immutable, hashable copy of a value. Plain values stand for themselves, a *fixture* (an object that
lasts as long as the server, or a constant) stands in a `Box`, and all else is a tuple that starts with a tag. A *node*
is a list, a dict or an object that is no fixture. Nodes are numbered as they are met, and a second reference to one
gives only its number, so a term keeps who shares what, and no addresses.

Requests are the exception. Each has a name of its own, so each holder has a copy, and equal copies are built as one
object. Otherwise the ledger, which holds them all, would tie every field to every other.

The clock of a search stands still at `NOW`, which is so large that any number near it must be a time. So no field has
to be declared one, and none can be overlooked when time passes.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from functools import cache, partial
from math import inf
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from stallproof.checks.engines.explorer.state.marks import marks_of
from stallproof.checks.engines.explorer.state.particulars import DEFAULTS, Particulars, is_waiting
from stallproof.impl.context import Inference
from stallproof.spec.state_marks import Deadline, Forgotten, Mark, Unordered

NOW = 2**52
_EARLIEST = NOW // 2

Term = Any

TIME = "time"  # (TIME, when, the earliest time that is told from those before it)
AGAIN = "again"  # (AGAIN, the node's number)
TUPLE = "tuple"  # (TUPLE, what builds it from an iterable, *items)
ITEMS = "items"  # (ITEMS, what builds an empty list, deque or set, *items)
PAIRS = "pairs"  # (PAIRS, what builds an empty dict, *pairs)
BAG = "bag"  # as PAIRS, in an order of our own
OBJECT = "object"  # (OBJECT, its layout, *the values of its fields)
REQUEST = "request"  # as OBJECT, and no node


class UnclassifiedState(Exception):
    """The scheduler keeps state that a search cannot save, or that it said it would not read."""


class Box:
    """Stands for a value by its identity."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


UNSET = Box(None)  # a field that has no value


class FieldLayout:
    """A class, and the fields that an object of it has."""

    def __init__(self, kind: type, names: tuple[str, ...]) -> None:
        self.kind = kind
        self.names = names
        self.marks = tuple(marks_of(kind).get(name) for name in names)
        self.fields = tuple(zip(names, self.marks, strict=True))


def _slots_of(kind: type) -> tuple[str, ...]:
    if not all("__slots__" in vars(base) or base.__dictoffset__ for base in kind.__mro__[:-1]) or issubclass(
        kind, (list, dict, set, deque, FunctionType)
    ):
        raise UnclassifiedState(f"holds a {kind.__name__}, whose state a search cannot save")
    return tuple(name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))


@cache
def _layout(kind: type, in_its_dict: tuple[str, ...]) -> FieldLayout:
    """It is the same whatever order the fields were set in, and whether or not the marked ones have been emptied."""
    slots = _slots_of(kind)
    return _one_layout(kind, slots + tuple(sorted({*in_its_dict, *marks_of(kind)} - {*slots})))


_one_layout = cache(FieldLayout)
_call = cache(partial)


def own_field(value: Any, name: str) -> Any:
    """What the object itself holds, without what a request looks up among the particulars."""
    try:
        return object.__getattribute__(value, name)
    except AttributeError:
        return UNSET


def is_constant(value: Any) -> bool:
    """Configurations, classes, and functions that close over nothing."""
    if isinstance(value, FunctionType):
        return value.__closure__ is None
    if isinstance(value, BuiltinFunctionType):
        return not isinstance(value.__self__, list | dict | set | deque)
    frozen = getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
    return isinstance(value, type) or (frozen and type(value).__module__.startswith("stallproof.spec."))


def _method(parts: Iterable[Any]) -> MethodType:
    return MethodType(*parts)


def _partial(parts: Iterable[Any]) -> Any:
    function, arguments, keywords = parts
    return partial(function, *arguments, **dict(keywords))


class Codec:
    """`nodes` and `built` belong to the term at hand, and the caller empties them."""

    def __init__(self, horizon: int, particulars: Particulars) -> None:
        self.long_ago = NOW - horizon
        self.known: dict[int, Term] = {}  # by the id of a fixture, a constant or a request that was built here
        self.nodes: dict[int, int] = {}
        self.built: list[Any] = []
        self._requests: dict[Term, Inference] = {}
        self.altered: dict[Inference, Term] = {}  # by the step at hand, with what each was before
        self._references = 0  # to nodes, so far
        self._plain: set[type] = {type(None), bool, str, bytes}
        self._objects: set[type] = set()  # the classes that have turned out to be ordinary ones
        self._constants: dict[Any, Box] = {}
        self._order: dict[Term, int] = {}

        def alter(request: Inference, name: str, value: Any) -> None:
            if name in DEFAULTS and is_waiting(request.id):
                particulars.put(request.id, name, value)
                return
            if id(request) in self.known:
                self.altered[request] = self.known.pop(id(request))
            object.__setattr__(request, name, value)

        def look_up(request: Inference, name: str) -> Any:
            return particulars.get(request.id, name)

        self._watched_request = type(
            "Inference", (Inference,), {"__slots__": (), "__setattr__": alter, "__getattr__": look_up}
        )

    def altered_requests(self) -> dict[Term, Term]:
        """Each one's term before and after. The fields that the step did not read still hold the one before."""
        self.nodes = {}
        altered = {before: self.term(request) for request, before in self.altered.items()}
        if any(after[0] is not REQUEST for after in altered.values()):
            raise UnclassifiedState("a request comes to point at a changing object; give it that when it is made")
        return altered

    def restore_requests(self) -> None:
        while self.altered:
            request, term = self.altered.popitem()
            for name in term[1].names:
                with suppress(AttributeError):
                    delattr(request, name)
            self._fill(request, term)
            self.known[id(request)] = term

    def keep(self, fixture: Any) -> None:
        self.known[id(fixture)] = Box(fixture)

    def in_order(self, terms: Iterable[Term]) -> list[Term]:
        order = self._order
        return sorted(terms, key=lambda term: order.setdefault(term, len(order)))

    def term(self, value: Any, mark: Mark | None = None) -> Term:
        kind = type(value)
        if kind in self._plain:
            return value
        if kind is int or kind is float:
            if not _EARLIEST < value < inf:
                return value
            earliest = NOW - 1 if type(mark) is Deadline else self.long_ago
            return TIME, max(value, earliest), earliest
        if known := self.known.get(id(value)):
            return known
        if (number := self.nodes.get(id(value))) is not None:
            self._references += 1
            return AGAIN, number
        if kind is list:
            self._meet(value)
            return ITEMS, list, *[self.term(item, mark) for item in value]
        if kind is tuple:
            return TUPLE, tuple, *[self.term(item, mark) for item in value]
        if kind is Inference or kind is self._watched_request:
            return self._request(value)
        if kind in self._objects:
            self._meet(value)
            return OBJECT, *self._fields(value)
        return self._rarer(value, kind, mark)

    def _rarer(self, value: Any, kind: type, mark: Mark | None) -> Term:
        if kind is deque:
            self._meet(value)
            return ITEMS, _call(deque, maxlen=value.maxlen), *[self.term(item, mark) for item in value]
        if kind in (dict, Counter, OrderedDict, defaultdict):
            self._meet(value)
            make = _call(defaultdict, value.default_factory) if kind is defaultdict else kind
            before = self._references
            pairs = [(TUPLE, tuple, self.term(key, mark), self.term(item, mark)) for key, item in value.items()]
            if type(mark) is Unordered and self._references == before:
                return BAG, make, *self.in_order(pairs)
            return PAIRS, make, *pairs
        if kind in (set, frozenset):
            if kind is set:
                self._meet(value)
            before = self._references
            items = [self.term(item, mark) for item in value]
            if self._references != before:
                raise UnclassifiedState("holds a set of changing objects, which has no order; use a dict")
            return ITEMS if kind is set else TUPLE, kind, *self.in_order(items)
        if issubclass(kind, Enum):
            self._plain.add(kind)
            return value
        if issubclass(kind, tuple) and hasattr(kind, "_make"):
            return TUPLE, kind._make, *[self.term(item, mark) for item in value]
        if kind is MethodType:
            return TUPLE, _method, self._constant(value.__func__), self.term(value.__self__)
        if kind is partial:
            return TUPLE, _partial, *map(self.term, (value.func, value.args, tuple(value.keywords.items())))
        if is_constant(value):
            return self._constant(value)
        self._meet(value)
        term = OBJECT, *self._fields(value)
        self._objects.add(kind)
        return term

    def _meet(self, node: Any) -> None:
        self._references += 1
        self.nodes[id(node)] = len(self.nodes)

    def _request(self, request: Inference) -> Term:
        """One that points at a node is a node too: its holders share what it points at."""
        self._meet(request)
        before = self._references
        fields = self._fields(request)
        if self._references != before:
            return OBJECT, *fields
        del self.nodes[id(request)]
        self._references -= 1
        return REQUEST, *fields

    def _fields(self, value: Any) -> list[Term]:
        kind: type = Inference if isinstance(value, Inference) else type(value)
        layout = _layout(kind, tuple(() if kind is Inference else getattr(value, "__dict__", ())))
        terms: list[Term] = [layout]
        plain = self._plain
        for name, mark in layout.fields:
            item = own_field(value, name) if kind is Inference else getattr(value, name, UNSET)
            if item is UNSET or type(mark) is Forgotten:
                terms.append(UNSET)
            else:
                terms.append(item if type(item) in plain else self.known.get(id(item)) or self.term(item, mark))
        return terms

    def _constant(self, value: Any) -> Box:
        try:
            box = self._constants.setdefault(value, Box(value))
        except TypeError:
            box = Box(value)
        if box.value is value:
            self.known[id(value)] = box
        return box

    def value(self, term: Term) -> Any:
        if type(term) is not tuple:
            return term.value if type(term) is Box else term
        tag = term[0]
        if tag is ITEMS:
            self.built.append(items := term[1]())
            (items.update if term[1] is set else items.extend)(map(self.value, term[2:]))
            return items
        if tag is TUPLE:
            return term[1](map(self.value, term[2:]))
        if tag is TIME:
            return term[1]
        if tag is AGAIN:
            return self.built[term[1]]
        if tag is PAIRS or tag is BAG:
            self.built.append(pairs := term[1]())
            for _, _, key, item in term[2:]:
                key = self.value(key)
                pairs[key] = self.value(item)
            return pairs
        if tag is OBJECT:
            kind = term[1].kind
            self.built.append(made := object.__new__(self._watched_request if kind is Inference else kind))
            return self._fill(made, term)
        if (request := self._requests.get(term)) is None:
            request = self._requests[term] = self._fill(object.__new__(self._watched_request), term)
            self.known[id(request)] = term
        return request

    def _fill(self, made: Any, term: Term) -> Any:
        for name, item in zip(term[1].names, term[2:], strict=True):
            if item is not UNSET:
                object.__setattr__(made, name, self.value(item))
        return made

    def rewritten(self, term: Term, change: Callable[[Term], Term], done: dict[Term, Term]) -> Term:
        """Applies `change` to each tuple in the term, innermost first. `done` is what it has made of each so far."""
        if type(term) is not tuple:
            return term
        if (after := done.get(term)) is None:
            after = change(
                tuple([self.rewritten(part, change, done) if type(part) is tuple else part for part in term])
            )
            after = done[term] = (*after[:2], *self.in_order(after[2:])) if after[0] is BAG else after
        return after


def parts_of(term: Term) -> Iterable[Term]:
    """The term, and all that is in it."""
    found = [term]
    for part in found:
        if type(part) is tuple:
            found += part
    return found
