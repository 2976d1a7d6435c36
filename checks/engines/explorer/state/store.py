"""Holds a state of the scheduler as one integer, and runs the scheduler's own code on any such state.

A *fixture* is an object that the loaded server has from the start, and that does not move: a thread, a queue, the
limiter. Each field of a fixture numbers the terms that it has held, from 0 for its first. A *state* is those numbers
side by side, 16 bits each. A field takes up room only once some step has changed it, and is then said to *vary*.

Between steps the fixtures are empty. A field that varies is filled from the state when the code first reads it, so the
store knows exactly which fields a step read, and has only those and the ones it wrote to look at afterwards. Fields
that share a node, as a batcher and a queue share a payload, hold one term between them, and are filled together. The
other fields stand *still*: their values are always there, and are checked after each step.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from itertools import compress
from struct import Struct
from typing import Any

from stallproof.checks.engines.explorer.state.built import Built
from stallproof.checks.engines.explorer.state.marks import marks_of
from stallproof.checks.engines.explorer.state.particulars import Particulars
from stallproof.checks.engines.explorer.state.terms import (
    OBJECT,
    REQUEST,
    TIME,
    UNSET,
    Codec,
    Term,
    UnclassifiedState,
    is_constant,
    parts_of,
)
from stallproof.spec.state_marks import Forgotten, Movable

State = int

BITS = 16  # as in the format `H`
MOST_TERMS = 2**BITS
SHARED = "shared"  # (SHARED, (FIELDS, *the fields), *their values)
FIELDS = "fields"
_STILL = -1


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
        self.position = _STILL  # or its place among those that vary
        self.terms: list[Term] = []
        self.numbers: dict[Term, int] = {}
        self.built: dict[int, Built] = {}
        self.plain: dict[int, Any] = {}  # the values that have no node

    def __get__(self, fixture: object, kind: object = None) -> Any:
        store = self.store
        # The commonest case, a plain value that has been built before, is worth a short cut.
        if (number := store.numbers[self.position]) in self.plain and self not in store.loaded:
            store.reads.append(self.position)
            store.loaded[self] = self.built[number]
            value = self.holder[self.name] = self.plain[number]
            return value
        store.load(self)
        try:
            return self.holder[self.name]
        except KeyError:
            raise AttributeError(f"{self.label} has no value") from None

    def number_in(self, state: State) -> int:
        return 0 if self.position == _STILL else state >> BITS * self.position & MOST_TERMS - 1


class FieldSet:
    def __init__(self) -> None:
        self.bits: State = 0
        self.bits_by_position: dict[int, State] = {}

    def add(self, field: Field) -> None:
        self.bits_by_position[field.position] = MOST_TERMS - 1 << BITS * field.position
        self.bits |= self.bits_by_position[field.position]


class Store:
    def __init__(
        self, root: object, horizon: int, opaque: Iterable[object] = (), most_counts: int = MOST_TERMS
    ) -> None:
        """It takes `root` over. Times more than `horizon` ago are all alike, and `opaque` objects are not looked into.

        A field that takes more than `most_counts` whole numbers is a counter that would keep the search from ending.
        """
        self.particulars = Particulars()
        self.codec = Codec(horizon, self.particulars)
        self.most_counts = most_counts
        self.varying: list[Field] = []
        self._layout = Struct("")
        self.with_times = FieldSet()  # the fields that have held a time
        self.with_requests = FieldSet()
        self.state: State = 0
        self.numbers: Sequence[int] = ()  # the same, by position
        self.reads: list[int] = []  # positions, in the order of reading
        self.loaded: dict[Field, Built] = {}
        for each in filter(None, opaque):
            self.codec.keep(each)
        self.fixtures = list(self._fixtures_from((root, self.particulars)))
        self._holders = [vars(fixture) for fixture in self.fixtures]
        self._fields: list[dict[str, Field | None]] = [self._take_over(fixture) for fixture in self.fixtures]
        fields = [field for table in self._fields for field in table.values() if field]
        self._lent: list[Built] = []  # those of the loaded that have nodes
        self._still: dict[Field, Built] = {}  # the fields that stand still, and have nodes
        self._all_still = Built(None, {}, [])
        for field, term in self._terms_of(fields)[0].items():
            self._number(field, term)
            if _tags_in(term) & {TIME, SHARED}:  # time passes without a step
                self._let_vary(field)
            else:
                built = self._build(field, 0)
                setattr(type(field.fixture), field.name, staticmethod(built.values[field]))
                self._still |= {field: built} if built.nodes else {}
        self._gather_still()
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

    def numbers_in(self, state: State) -> tuple[int, ...]:
        return self._layout.unpack(state.to_bytes(self._layout.size, "little"))

    def enter(self, state: State, numbers: Sequence[int]) -> None:
        self.state = state
        self.numbers = numbers
        self.reads = []

    def leave(self, only_looked: bool = False) -> None:
        for holder in filter(None, self._holders):
            holder.clear()
        if not only_looked:
            self.codec.restore_requests()
            for built in (*self._lent, self._all_still):
                built.put_back()
        self._lent.clear()
        self.loaded.clear()

    def load(self, field: Field) -> None:
        loaded = self.loaded
        if field in loaded:
            return
        number = 0
        if (position := field.position) != _STILL:
            number = self.numbers[position]
            self.reads.append(position)
        built = field.built.get(number) or self._build(field, number)
        if built.nodes:
            self._lent.append(built)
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
        if not nodes and term is not UNSET:
            field.plain[number] = values[field]
        return field.built.setdefault(number, Built(term, values, nodes))

    def changes(self) -> State:
        """The bits in which the state differs from the one that was entered."""
        loaded = self.loaded
        if self._all_still.has_changed():
            self._load_still()
        self._load_written()
        touched: dict[Field, Any] = {}
        for field, built in loaded.items():
            if field.holder.get(field.name, UNSET) is not built.values[field] or self.codec.altered:
                touched |= built.values
        only_read = [self._all_still]
        for built in self._lent:
            if built.has_changed():
                touched |= built.values
            elif next(iter(built.values)) not in touched:
                only_read.append(built)
        terms, node_ids = self._terms_of(touched)
        # A touched field may now share a node with one that was only read.
        if node_ids and not all(built.node_ids.isdisjoint(node_ids) for built in only_read):
            self._load_still()
            terms, _ = self._terms_of(loaded)
        changed = 0
        for field, term in terms.items():
            if term != loaded[field].term:
                if field.position == _STILL:
                    self._let_all_vary(field)
                changed |= self._bits_to(field, term, self.state)
        return changed

    def _load_written(self) -> None:
        """A field that was written unread counts as read: what it held decides what else changes."""
        for index in compress(range(len(self._holders)), self._holders):
            fields = self._fields[index]
            for name in tuple(self._holders[index]):
                if name not in fields:
                    fields[name] = self._new_field(self.fixtures[index], name)
                if (field := fields[name]) and field not in self.loaded:
                    self.load(field)

    def _load_still(self) -> None:
        for field in self._still:
            self.load(field)

    def _gather_still(self) -> None:
        self._still = {field: built for field, built in self._still.items() if field.position == _STILL}
        self._all_still = Built.of_all(self._still.values())

    def varying_from_now(self, fixture: object, name: str) -> FieldSet:
        """For a field that only a rewrite changes."""
        field = next(table[name] for each, table in zip(self.fixtures, self._fields, strict=True) if each is fixture)
        assert field
        self._let_all_vary(field)
        alone = FieldSet()
        alone.add(field)
        return alone

    def rewriter(self, change: Callable[[Term], Term], among: FieldSet) -> Callable[[State], State]:
        """A function that rewrites each term in those fields, and remembers what it has done."""
        wholes: dict[State, State] = {}
        parts: dict[tuple[int, State], State] = {}
        done: dict[Term, Term] = {}

        def rewrite(state: State) -> State:
            masked = state & among.bits
            if (changed := wholes.get(masked)) is None:
                changed = 0
                for position, bits in among.bits_by_position.items():
                    if (part := parts.get((position, state & bits))) is None:
                        field = self.varying[position]
                        term = self.codec.rewritten(field.terms[field.number_in(state)], change, done)
                        part = parts[position, state & bits] = self._bits_to(field, term, state)
                    changed |= part
                wholes[masked] = changed
            return state ^ changed

        return rewrite

    def _bits_to(self, field: Field, term: Term, state: State) -> State:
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
        position = field.position
        if position != _STILL and type(term) is tuple:
            for fields, tags in ((self.with_times, {TIME}), (self.with_requests, {REQUEST, OBJECT})):
                if position not in fields.bits_by_position and tags & _tags_in(term):
                    fields.add(field)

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
            if (alike := fields.get(field.name)) and alike.kind is field.kind and alike.position == _STILL:
                self._let_vary(alike)
                self._lent += filter(None, [self._still.get(alike)])  # so that it is still put back
        self._gather_still()

    def _let_vary(self, field: Field) -> None:
        field.position = len(self.varying)
        self.varying.append(field)
        self._layout = Struct(f"<{len(self.varying)}H")
        setattr(type(field.fixture), field.name, field)
        self._classify(field, field.terms[0])


def _tags_in(term: Term) -> set[Any]:
    return {part[0] for part in parts_of(term) if type(part) is tuple}
