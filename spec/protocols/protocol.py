"""What a protocol is."""

from collections.abc import Hashable, Iterator
from typing import Any, ClassVar, Protocol, TypeVar

from stallproof.spec.properties import PROPERTIES, Property, Situation, broken_invariants
from stallproof.spec.snapshot import Snapshot

State = TypeVar("State", bound=Hashable)


class AbstractProtocol(Protocol[State]):
    """Alike instances are counted, not named, so states that differ only by a renaming are one state."""

    name: ClassVar[str]
    reaches: ClassVar[Situation]  # what it is there to show

    @property
    def about(self) -> str: ...

    def start(self) -> State: ...

    def steps(self, state: State) -> Iterator[tuple[str, State, Situation | None]]:
        """Each enabled step: its name, the next state, and the situation that it is, if any."""

    def snapshot(self, state: State) -> Snapshot: ...


def judged_on(protocol: AbstractProtocol[Any]) -> tuple[Property, ...]:
    """The invariants that speak of what the protocol reaches, and read only the parts of a snapshot that it has."""

    def readable(invariant: Property) -> bool:
        snapshot = protocol.snapshot(protocol.start())
        try:
            list(broken_invariants(snapshot, [invariant]))
        except AttributeError as error:
            if error.obj is not snapshot:
                raise
            return False
        return True

    invariants = (each for each in PROPERTIES.values() if each.broken)
    return tuple(each for each in invariants if protocol.reaches in each.speaks_of and readable(each))
