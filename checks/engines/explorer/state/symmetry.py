"""Takes two states for one if they differ only in which of a model's alike threads does what.

A *member* is one such thread with the fixtures that are its own. Its *signature* is what its fields hold, and how often
each other field mentions it, with the members' names struck out. A state's *key* is the rest of the state, with the
names struck out too, and the signatures in sorted order.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from stallproof.checks.engines.explorer.state.store import BITS, MOST_TERMS, Field, State, Store
from stallproof.checks.engines.explorer.state.terms import Box, Term, parts_of

NAME_MARK = "#"  # a request that a thread runs is named THREAD#N
_REST = -1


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
        self.fields: dict[int, list[Field]] = {}
        self.masks: list[State] = []
        self.rest_mask: State = 0
        self.varying = 0
        self.ids: dict[Hashable, int] = {}
        self.anonymous: dict[tuple[Field, int], tuple[int, Counter[int]]] = {}
        self.done: dict[int, dict[Term, Term]] = {}
        self.own: dict[State, int] = {0: -1}
        self.rest: dict[State, tuple[int, list[int]]] = {}

    def key(self, state: State) -> Hashable:
        rest, signatures = self.signatures(state)
        signatures.sort()
        return rest, *signatures

    def signatures(self, state: State) -> tuple[int, list[tuple[int, int]]]:
        if self.varying != len(self.store.varying):
            self._sort_fields()
        rest, mentions = self.rest.get(state & self.rest_mask) or self._describe_rest(state)
        own = [self.own.get(state & mask) or self._describe(member, state) for member, mask in enumerate(self.masks)]
        return rest, list(zip(own, mentions, strict=True))

    def _sort_fields(self) -> None:
        self.varying = len(self.store.varying)
        self.fields = {member: [] for member in (*self.names.values(), _REST)}
        for field in self.store.varying:
            self.fields[self.places.get(id(field.fixture), (_REST,))[0]].append(field)
        *self.masks, self.rest_mask = (
            sum(MOST_TERMS - 1 << BITS * (field.position or 0) for field in fields) for fields in self.fields.values()
        )

    def _describe(self, member: int, state: State) -> int:
        held = frozenset(term for term, _ in self._changed(member, state))
        return self.own.setdefault(state & self.masks[member], self._id(held))

    def _describe_rest(self, state: State) -> tuple[int, list[int]]:
        held = self._changed(_REST, state)
        mentioning = [(term, mentions) for term, mentions in held if mentions]
        by_member = [tuple([mentions[member] for _, mentions in mentioning]) for member in self.names.values()]
        described = self._id(tuple([term for term, _ in held])), list(map(self._id, by_member))
        return self.rest.setdefault(state & self.rest_mask, described)

    def _changed(self, member: int, state: State) -> list[tuple[int, Counter[int]]]:
        """A field that has its first value is left out, so that a key stays the same when more fields vary."""
        numbered = [(field, number) for field in self.fields[member] if (number := field.number_in(state))]
        return [self.anonymous.get(pair) or self._struck_out(member, *pair) for pair in numbered]

    def _struck_out(self, member: int, field: Field, number: int) -> tuple[int, Counter[int]]:
        mentions: Counter[int] = Counter()

        def nameless(part: Term) -> Term:
            if whose := self._whose(part):
                return f"{whose[1]} of {'its own' if whose[0] == member else 'a member'}"
            return part

        held = "held", field, field.terms[number]
        for part in parts_of(held):
            if whose := self._whose(part):
                mentions[whose[0]] += 1
        term = self.store.codec.rewritten(held, lambda each: (*map(nameless, each),), self.done.setdefault(member, {}))
        role = self.places.get(id(field.fixture), (_REST, None))[1]
        return self.anonymous.setdefault((field, number), (self._id((role, term)), mentions))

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
