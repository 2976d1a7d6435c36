"""Takes two states for one if they differ only in which of a model's alike threads does what.

A *member* is one such thread with the fixtures that are its own. Its *signature* is what its fields hold, and how often
each other field mentions it, with the members' names struck out. A state's *key* is the rest of the state, with the
names struck out too, and the signatures in sorted order.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from itertools import compress
from operator import getitem

from stallproof.checks.engines.explorer.state.store import BITS, MOST_TERMS, Field, State, Store
from stallproof.checks.engines.explorer.state.terms import Box, Term, UnclassifiedState, parts_of

NAME_MARK = "#"  # a request that a thread runs is named THREAD#N
_REST = -1
_MENTION_BITS = 128
_ONE_MEMBERS_MENTIONS = 2**_MENTION_BITS - 1


class _Table(dict[int, int]):
    """Something worked out from each term of one field, by the term's number. The first term gives 0."""

    def __init__(self, work_out: Callable[[int], int]) -> None:
        super().__init__({0: 0})
        self.work_out = work_out

    def __missing__(self, number: int) -> int:
        return self.setdefault(number, self.work_out(number))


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
        self.ids: dict[Hashable, int] = {}
        self.done: dict[int, dict[Term, Term]] = {}
        self.own: dict[State, int] = {}  # by a member's bits of a state
        self.own_bits = [0] * len(members)
        # For each field that varies:
        self.members: list[int] = []
        self.nameless: list[_Table] = []
        self.of_rest: list[bool] = []
        # For each of those that is no member's:
        self.rest_tables: list[_Table] = []
        self.mentions: list[_Table] = []
        self.mentioning: dict[Field, int] = {}

    def key(self, state: State) -> Hashable:
        """A field that has its first value is left out, so that a key stays the same when more fields vary."""
        numbers = self.store.numbers_in(state)
        signatures = sorted(self.signatures(state, numbers))
        return *filter(None, map(getitem, self.rest_tables, compress(numbers, self.of_rest))), *signatures

    def signatures(self, state: State, numbers: Sequence[int]) -> list[tuple[int, int]]:
        while len(self.members) < len(numbers):
            self._take_in(self.store.varying[len(self.members)])
        mentions = sum(filter(None, map(getitem, self.mentions, compress(numbers, self.of_rest))))
        return [
            (
                self.own.get(state & bits) or self._describe(member, state, numbers),
                mentions >> _MENTION_BITS * member & _ONE_MEMBERS_MENTIONS,
            )
            for member, bits in enumerate(self.own_bits)
        ]

    def _take_in(self, field: Field) -> None:
        member = self.places.get(id(field.fixture), (_REST,))[0]
        self.members.append(member)
        self.nameless.append(_Table(partial(self._struck_out, member, field)))
        self.of_rest.append(member == _REST)
        if member == _REST:
            self.rest_tables.append(self.nameless[-1])
            self.mentions.append(_Table(partial(self._mentions_in, field)))
        else:
            self.own_bits[member] |= MOST_TERMS - 1 << BITS * field.position

    def _describe(self, member: int, state: State, numbers: Sequence[int]) -> int:
        held = zip(self.members, self.nameless, numbers, strict=True)
        own = frozenset(table[number] for whose, table, number in held if whose == member and number)
        return self.own.setdefault(state & self.own_bits[member], self._id(own))

    def _struck_out(self, member: int, field: Field, number: int) -> int:
        def nameless(part: Term) -> Term:
            if whose := self._whose(part):
                return f"{whose[1]} of {'its own' if whose[0] == member else 'a member'}"
            return part

        term, done = ("held", field, field.terms[number]), self.done.setdefault(member, {})
        role = self.places.get(id(field.fixture), (_REST, None))[1]
        return self._id((role, self.store.codec.rewritten(term, lambda each: (*map(nameless, each),), done)))

    def _mentions_in(self, field: Field, number: int) -> int:
        """A byte for each member and each field that mentions any, so that all the fields' can be added up."""
        mentions = 0
        for member, _ in filter(None, map(self._whose, parts_of(field.terms[number]))):
            place = self.mentioning.setdefault(field, len(self.mentioning))
            if place >= _MENTION_BITS // 8:
                raise UnclassifiedState(f"{field.label} is one field too many that tells alike instances apart")
            mentions += 1 << _MENTION_BITS * member + 8 * place
        return mentions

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
