"""Takes two states for one if they differ only in which of a model's alike threads does what.

A *member* is one such thread with the fixtures that are its own. Its *signature* is what its fields hold, and how often
each other field mentions it, with the members' names struck out. A state's *key* is the rest of the state, with the
names struck out too, and the signatures in sorted order.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial

from stallproof.checks.engines.explorer.state.store import BITS, MOST_TERMS, Field, State, Store
from stallproof.checks.engines.explorer.state.terms import Box, Term, UnclassifiedState, parts_of

NAME_MARK = "#"  # a request that a thread runs is named THREAD#N
_REST = -1
_MENTION_BITS = 128
_ONE_MEMBERS_MENTIONS = 2**_MENTION_BITS - 1


class _Nameless(dict[State, tuple[int, int]]):
    """What `Symmetry._struck_out` makes of each term of one field, by that field's bits in a state."""

    def __init__(self, field: Field, strike_out: Callable[[State], tuple[int, int]]) -> None:
        self.bits = MOST_TERMS - 1 << BITS * field.position
        self.strike_out = strike_out

    def __missing__(self, held: State) -> tuple[int, int]:
        return self.setdefault(held, self.strike_out(held))


class Symmetry:
    def __init__(self, store: Store, members: Mapping[str, Sequence[object]]) -> None:
        """`members` gives each thread's name its fixtures, in the same order for all."""
        self.store = store
        self.names = {name: member for member, name in enumerate(members)}
        self.places = {
            id(fixture): (member, role)
            for member, fixtures in enumerate(members.values())
            for role, fixture in enumerate(fixtures)
        }
        self.own_bits: list[State] = []
        self.own_tables: list[list[_Nameless]] = []
        self.rest_tables: list[_Nameless] = []
        self.varying = 0
        self.ids: dict[Hashable, int] = {}
        self.tables: dict[Field, _Nameless] = {}
        self.mentioning: dict[Field, int] = {}
        self.done: dict[int, dict[Term, Term]] = {}
        self.own: dict[State, int] = {0: self._id(frozenset())}

    def key(self, state: State) -> Hashable:
        rest, signatures = self.signatures(state)
        signatures.sort()
        return rest, *signatures

    def signatures(self, state: State) -> tuple[tuple[int, ...], list[tuple[int, int]]]:
        """A field that has its first value is left out, so that a key stays the same when more fields vary."""
        if self.varying != len(self.store.varying):
            self._sort_fields()
        rest, mentions = [], 0
        for table in self.rest_tables:
            if held := state & table.bits:
                term, mentioned = table[held]
                rest.append(term)
                mentions += mentioned
        signatures = []
        for member, bits in enumerate(self.own_bits):
            own = self.own.get(state & bits) or self._describe(member, state)
            signatures.append((own, mentions >> _MENTION_BITS * member & _ONE_MEMBERS_MENTIONS))
        return tuple(rest), signatures

    def _sort_fields(self) -> None:
        self.varying = len(self.store.varying)
        tables: dict[int, list[_Nameless]] = {member: [] for member in (*self.names.values(), _REST)}
        for field in self.store.varying:
            member = self.places.get(id(field.fixture), (_REST,))[0]
            if field not in self.tables:
                self.tables[field] = _Nameless(field, partial(self._struck_out, member, field))
            tables[member].append(self.tables[field])
        *self.own_tables, self.rest_tables = tables.values()
        self.own_bits = [sum(table.bits for table in own) for own in self.own_tables]

    def _describe(self, member: int, state: State) -> int:
        held = frozenset(table[state & table.bits][0] for table in self.own_tables[member] if state & table.bits)
        return self.own.setdefault(state & self.own_bits[member], self._id(held))

    def _struck_out(self, member: int, field: Field, held: State) -> tuple[int, int]:
        """The term's id once it is nameless, and its mentions: a byte for each member and each field that has any."""

        def nameless(part: Term) -> Term:
            if whose := self._whose(part):
                return f"{whose[1]} of {'its own' if whose[0] == member else 'a member'}"
            return part

        term = "held", field, field.terms[field.number_in(held)]
        mentions = 0
        for whose in filter(None, map(self._whose, parts_of(term))) if member == _REST else ():
            place = self.mentioning.setdefault(field, len(self.mentioning))
            if place >= _MENTION_BITS // 8:
                raise UnclassifiedState(f"{field.label} is one field too many that tells alike instances apart")
            mentions += 1 << _MENTION_BITS * whose[0] + 8 * place
        term = self.store.codec.rewritten(term, lambda each: (*map(nameless, each),), self.done.setdefault(member, {}))
        return self._id((self.places.get(id(field.fixture), (_REST, None))[1], term)), mentions

    def _whose(self, part: Term) -> tuple[int, object] | None:
        """The member that it names, and which part of that member."""
        if type(part) is Box:
            return self.places.get(id(part.value))
        if type(part) is Field and id(part.fixture) in self.places:
            return self.places[id(part.fixture)][0], part.label
        if type(part) is str and (name := part.partition(NAME_MARK))[0] in self.names:
            return self.names[name[0]], name[2]
        return None

    def _id(self, description: Hashable) -> int:
        return self.ids.setdefault(description, len(self.ids) + 1)
