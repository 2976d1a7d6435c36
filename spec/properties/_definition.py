"""What a property is made of."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import Happening
from stallproof.spec.situations import Situation
from stallproof.spec.snapshot import Snapshot
from stallproof.spec.triton.behaviour import Patch


class Trait(Flag):
    """What a bench or a state machine has. Each judges every property whose needs it meets."""

    NONE = 0
    BATCHER = auto()
    LIMITER = auto()
    SEQUENCES = auto()
    ENSEMBLES = auto()
    TRUE_WAKE_UPS = auto()  # a thread wakes only when the code wakes it
    ENDLESS_TRAFFIC = auto()  # a search that covers runs in which the clients never stop
    LOCK_LOG = auto()  # the locks that steps take are recorded


@dataclass(frozen=True)
class EndlessWait:
    """A condition on whole runs: nothing that `waiting` names may go on waiting for ever.

    The engines know nothing of what waits. They only find runs that go on for ever, fairly, or that come to rest.
    """

    waiting: Callable[[Snapshot], tuple[str, ...]]
    message: Callable[[Sequence[str]], str]  # given those that wait for ever
    fairness: str  # the two flags below, in words
    clients_stop: bool = False  # the wait must end with no help from a later request
    timers_stop: bool = False  # or from the passing of time


@dataclass(frozen=True, eq=False)
class Property:
    entry: Entry
    speaks_of: tuple[Situation, ...]  # a pass counts only if the runs met one of these
    needs: Trait = Trait.NONE
    broken: Callable[[Snapshot], str | None] | None = None  # a condition on each state: what is wrong, or None
    on: Mapping[type[Happening], Callable[[Any], str | None]] = field(default_factory=dict)  # the same, on each step
    wait: EndlessWait | None = None
    cured_by: Patch | None = None  # set for the known faults of released Triton
    of_allocators: bool = False  # `verify --allocator` checks it

    @property
    def id(self) -> str:
        return self.entry.id


def broken_invariants(snapshot: Snapshot, properties: Iterable[Property]) -> Iterator[tuple[Property, str]]:
    for each in properties:
        if each.broken and (message := each.broken(snapshot)):
            yield each, message


def broken_at_rest(snapshot: Snapshot, properties: Iterable[Property]) -> Iterator[tuple[Property, str]]:
    """For a state that neither a thread nor the passing of time will change: what waits there waits for ever."""
    for each in properties:
        if each.wait and each.wait.clients_stop and (waiting := each.wait.waiting(snapshot)):
            yield each, each.wait.message(waiting)
