"""What a protocol is."""

from collections.abc import Hashable, Iterator
from typing import Protocol, TypeVar

from stallproof.spec.properties import Situation
from stallproof.spec.snapshot import Snapshot

State = TypeVar("State", bound=Hashable)


class AbstractProtocol(Protocol[State]):
    """Alike instances are counted, not named, so states that differ only by a renaming are one state."""

    @property
    def about(self) -> str: ...

    def start(self) -> State: ...

    def steps(self, state: State) -> Iterator[tuple[str, State, Situation | None]]:
        """Each enabled step: its name, the next state, and the situation that it is, if any."""

    def snapshot(self, state: State) -> Snapshot: ...
