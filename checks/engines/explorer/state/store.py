"""Holds a state of the scheduler as one integer, and runs the scheduler's own code on any such state.

A *fixture* is an object that the loaded server has from the start, and that does not move: a thread, a queue, the
limiter. Each field of a fixture numbers the terms that it has held, from 0 for its first. A *state* is those numbers
side by side, 16 bits each. A field takes up room only once some step has changed it, and is then said to *vary*.

Between steps the fixtures are empty. A field is filled from the state when the code first reads it, so the store knows
exactly which fields a step read, and has only those and the ones it wrote to look at afterwards. Fields that share a
node, as a batcher and a queue share a payload, hold one term between them, and are filled together.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from itertools import compress
from typing import Any

from stallproof.checks.engines.explorer.state.built import Built
from stallproof.checks.engines.explorer.state.terms import (
    AGAIN,
    BAG,
    ITEMS,
    OBJECT,
    PAIRS,
    REQUEST,
    TIME,
    UNSET,
    Codec,
    Term,
    UnclassifiedState,
    is_constant,
    marks_of,
    parts_of,
)
from stallproof.spec.state_marks import Forgotten, Movable

State = int

BITS = 16
MOST_TERMS = 2**BITS
SHARED = "shared"  # (SHARED, (FIELDS, *the fields), *their values)
FIELDS = "fields"
_NODES = (ITEMS, PAIRS, BAG, OBJECT, AGAIN)


class Field:
    """One field of one fixture. It stands on the fixture's class, so Python asks it only while the field is empty."""

    def __init__(self, store: "Store", fixture: Any, name: str) -> None:
        self.store = store
        self.fixture = fixture
        self.holder = vars(fixture)
        self.name = name
        self.kind: type = type(fixture).__bases__[0]
        self.label = f"{self.kind.__name__}.{name}"
        self.mark = marks_of(self.kind).get(name)
        self.position: int | None = None  # among those that vary
        self.terms: list[Term] = []
        self.numbers: dict[Term, int] = {}
        self.built: dict[int, Built] = {}

    def __get__(self, fixture: object, kind: object = None) -> Any:
        self.store.load(self)
        try:
            return self.holder[self.name]
        except KeyError:
            raise AttributeError(f"{self.label} has no value") from None

    def number_in(self, state: State) -> int:
        return 0 if self.position is None else state >> BITS * self.position & MOST_TERMS - 1


class Store:
    def __init__(
        self, root: object, horizon: int, opaque: Iterable[object] = (), most_counts: int = MOST_TERMS
    ) -> None:
        """It takes `root` over. Times more than `horizon` ago are all alike, and `opaque` objects are not looked into.

        A field that takes more than `most_counts` whole numbers is a counter that would keep the search from ending.
        """
        self.codec = Codec(horizon)
        self.most_counts = most_counts
        self.varying: list[Field] = []
        self.with_times: State = 0  # all the bits of the fields that have held a time
        self.with_requests: State = 0
        self.state: State = 0
        self.reads: list[int] = []  # positions, in the order of reading
        self._loaded: dict[Field, Built] = {}
        for each in filter(None, opaque):
            self.codec.keep(each)
        self.fixtures = list(self._fixtures_from(root))
        self._holders = [vars(fixture) for fixture in self.fixtures]
        self._fields: list[dict[str, Field | None]] = [self._take_over(fixture) for fixture in self.fixtures]
        fields = [field for table in self._fields for field in table.values() if field]
        for field, term in self._terms_of(fields)[0].items():
            self._number(field, term)
            parts = [part[0] for part in parts_of(term) if type(part) is tuple]
            if any(tag in _NODES for tag in parts):
                setattr(type(field.fixture), field.name, field)
            else:
                setattr(type(field.fixture), field.name, staticmethod(field.holder[field.name]))
            # Guessing well which fields will vary saves time, and changes nothing else.
            if TIME in parts or term in (0, None) or isinstance(term, Enum) or (len(parts) == 1 and len(term) == 2):
                self._let_vary(field)
        self.leave()

    def _fixtures_from(self, root: object) -> Iterator[object]:
        found, met = [root], set()
        for value in found:
            if id(value) in met or id(value) in self.codec.known or isinstance(value, Movable | Enum):
                continue
            met.add(id(value))
            if is_constant(value):
                self.codec.term(value)
            elif isinstance(value, dict):
                found += (*value, *value.values())
            elif isinstance(value, list | tuple | deque):
                found += value
            elif hasattr(value, "__dict__") and not callable(value) and not hasattr(type(value), "__slots__"):
                self.codec.keep(value)
                kind: type = type(value)
                marks = marks_of(kind)
                found += (item for name, item in vars(value).items() if type(marks.get(name)) is not Forgotten)
                yield value

    def _take_over(self, fixture: Any) -> dict[str, Field | None]:
        """Gives the fixture a class of its own, on which its fields can stand. A forgotten one has no `Field`."""
        kind: type = type(fixture)
        object.__setattr__(fixture, "__class__", type(kind.__name__, (kind,), {}))
        fields: dict[str, Field | None] = {}
        for name, value in vars(fixture).items():
            if type(marks_of(kind).get(name)) is Forgotten:
                setattr(type(fixture), name, staticmethod(value))
                fields[name] = None
            else:
                fields[name] = Field(self, fixture, name)
        return fields

    # One piece of code on one state: `enter`, run it, `changes` if it is a step, and `leave`.

    def enter(self, state: State) -> None:
        self.state = state
        self.reads = []

    def leave(self) -> None:
        for holder in filter(None, self._holders):
            holder.clear()
        self.codec.restore_requests()
        for built in self._loaded.values():
            if built.node_ids and built.changed:
                built.put_back()
        self._loaded.clear()

    def load(self, field: Field) -> None:
        loaded = self._loaded
        if field in loaded:
            return
        number = 0
        if (position := field.position) is not None:
            number = self.state >> BITS * position & MOST_TERMS - 1
            self.reads.append(position)
        built = field.built.get(number) or self._build(field, number)
        for each, value in built.values.items():
            loaded[each] = built
            if value is not UNSET:
                each.holder.setdefault(each.name, value)

    def _build(self, field: Field, number: int) -> Built:
        term = field.terms[number]
        shared = type(term) is tuple and term[0] is SHARED
        parts = zip(term[1][1:], term[2:], strict=True) if shared else ((field, term),)
        nodes = self.codec.built = []
        values = {each: UNSET if part is UNSET else self.codec.value(part) for each, part in parts}
        return field.built.setdefault(number, Built(term, values, nodes))

    def changes(self) -> State:
        """The bits in which the state differs from the one that was entered."""
        loaded = self._loaded
        for index in compress(range(len(self._holders)), self._holders):
            fields = self._fields[index]
            for name in tuple(self._holders[index]):
                if name not in fields:
                    fields[name] = self._new_field(self.fixtures[index], name)
                if (field := fields[name]) and field not in loaded:
                    self.load(field)  # it was written unread, and what it held decides what else changes
        touched: dict[Field, Any] = {}
        for field, built in loaded.items():
            replaced = field.holder.get(field.name, UNSET) is not built.values[field]
            if replaced or (built.node_ids and built.changed) or self.codec.has_altered_requests:
                touched |= built.values
        terms, node_ids = self._terms_of(touched)
        # A touched field may now share a node with one that was only read.
        if any(field not in touched and not built.node_ids.isdisjoint(node_ids) for field, built in loaded.items()):
            terms, _ = self._terms_of(loaded)
        changed = 0
        for field, term in terms.items():
            if term != loaded[field].term:
                if field.position is None:
                    self._let_all_vary(field)
                changed |= self._bits_to(field, term, self.state)
        return changed

    def rewriter(self, change: Callable[[Term], Term], mask: Callable[[], State]) -> Callable[[State], State]:
        """A function that rewrites each term in the fields that `mask` gives, and remembers what it has done."""
        wholes: dict[State, State] = {}
        parts: dict[State, State] = {}
        done: dict[Term, Term] = {}

        def rewrite(state: State) -> State:
            masked = state & mask()
            if (changed := wholes.get(masked)) is None:
                changed, rest = 0, mask()
                while rest:
                    position = rest.bit_length() // BITS - 1
                    rest ^= MOST_TERMS - 1 << BITS * position
                    key = position << BITS | state >> BITS * position & MOST_TERMS - 1
                    if (bits := parts.get(key)) is None:
                        field = self.varying[position]
                        term = self.codec.rewritten(field.terms[field.number_in(state)], change, done)
                        bits = parts[key] = self._bits_to(field, term, state)
                    changed |= bits
                wholes[masked] = changed
            return state ^ changed

        return rewrite

    def _bits_to(self, field: Field, term: Term, state: State) -> State:
        assert field.position is not None
        return (field.number_in(state) ^ self._number(field, term)) << BITS * field.position

    def _terms_of(self, fields: Iterable[Field]) -> tuple[dict[Field, Term], Iterable[int]]:
        """With the ids of the nodes in them."""
        terms: dict[Field, Term] = {}
        holder_of: dict[int, Field] = {}
        sharing: dict[Field, list[Field]] = {}
        for field in fields:
            nodes = self.codec.nodes = {}
            terms[field] = self._term_of(field)
            for node in nodes:
                if (other := holder_of.setdefault(node, field)) is not field:
                    group = list(dict.fromkeys(sharing.get(field, [field]) + sharing.get(other, [other])))
                    sharing |= dict.fromkeys(group, group)
        for group in {id(group): group for group in sharing.values()}.values():
            group.sort(key=lambda field: (field.label, id(field)))
            self.codec.nodes = {}
            terms |= dict.fromkeys(group, (SHARED, (FIELDS, *group), *map(self._term_of, group)))
        return terms, holder_of

    def _term_of(self, field: Field) -> Term:
        try:
            value = field.holder.get(field.name, UNSET)
            return UNSET if value is UNSET else self.codec.term(value, field.mark)
        except UnclassifiedState as error:
            raise UnclassifiedState(f"{field.label} {error}") from None

    def _number(self, field: Field, term: Term) -> int:
        if (number := field.numbers.get(term)) is None:
            number = field.numbers[term] = len(field.terms)
            if number >= (self.most_counts if type(term) is int else MOST_TERMS):
                raise UnclassifiedState(f"{field.label} keeps taking new values, and is not marked as forgotten")
            field.terms.append(term)
            self._classify(field, term)
        return number

    def _classify(self, field: Field, term: Term) -> None:
        if field.position is not None:
            bits = MOST_TERMS - 1 << BITS * field.position
            tags = {part[0] for part in parts_of(term) if type(part) is tuple}
            self.with_times |= bits if TIME in tags else 0
            self.with_requests |= bits if REQUEST in tags or OBJECT in tags else 0

    def _new_field(self, fixture: Any, name: str) -> Field | None:
        """A field that the fixture did not have at the start, when it had its class's value, if any."""
        field = Field(self, fixture, name)
        if type(field.mark) is Forgotten:
            return None
        first = getattr(field.kind, name, UNSET)
        self._number(field, UNSET if first is UNSET else self.codec.term(first, field.mark))
        return field

    def _let_all_vary(self, field: Field) -> None:
        """What changes in one fixture will change in others of its class."""
        for fields in self._fields:
            if (alike := fields.get(field.name)) and alike.kind is field.kind and alike.position is None:
                self._let_vary(alike)

    def _let_vary(self, field: Field) -> None:
        field.position = len(self.varying)
        self.varying.append(field)
        setattr(type(field.fixture), field.name, field)
        self._classify(field, field.terms[0])
