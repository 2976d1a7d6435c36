"""The locks that a function may hold at one point of its body."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from stallproof.checks.audit.source_locks.model import NO_GUARD, Guard, Mutex


class HeldLock(NamedTuple):
    lock: Mutex
    guard: Guard


@dataclass(frozen=True)
class HeldLocks:
    maybe: frozenset[HeldLock] = frozenset()  # on some path to here
    surely: frozenset[HeldLock] = frozenset()  # on every path
    released: frozenset[str] = frozenset()  # its caller's locks, let go on every path
    is_reachable: bool = True

    def __or__(self, other: HeldLocks) -> HeldLocks:
        """Where two paths meet."""
        if not (self.is_reachable and other.is_reachable):
            return self if self.is_reachable else other
        return HeldLocks(self.maybe | other.maybe, self.surely & other.surely, self.released & other.released)

    @property
    def names(self) -> frozenset[str]:
        return frozenset(hold.lock.name for hold in self.maybe)

    def with_lock(self, lock: Mutex, guard: Guard, is_sure: bool = True) -> HeldLocks:
        if guard == NO_GUARD and lock.name in self.released:  # the caller's again
            return replace(self, released=self.released - {lock.name})
        added = {HeldLock(lock, guard)}
        return replace(self, maybe=self.maybe | added, surely=self.surely | added if is_sure else self.surely)

    def without(self, holds: Iterable[HeldLock]) -> HeldLocks:
        gone = frozenset(holds)
        return replace(self, maybe=self.maybe - gone, surely=self.surely - gone) if gone else self

    def unlocked(self, lock: Mutex, guard: Guard) -> HeldLocks:
        if guard != NO_GUARD:
            return self.without([HeldLock(lock, guard)])
        if lock.name not in self.names:
            return replace(self, released=self.released | {lock.name})
        alike = [hold for hold in self.maybe if hold.lock.name == lock.name]
        return self.without([max(alike, key=lambda hold: (hold.lock == lock, hold.guard, hold.lock))])

    def handed_over(self, holds: Iterable[HeldLock], guard: Guard) -> HeldLocks:
        """With `guard` now answering for `holds`."""
        moved = frozenset(holds)

        def after(before: frozenset[HeldLock]) -> frozenset[HeldLock]:
            return frozenset(HeldLock(hold.lock, guard) if hold in moved else hold for hold in before)

        return replace(self, maybe=after(self.maybe), surely=after(self.surely))

    def guarded_by(self, guard: Guard) -> list[HeldLock]:
        return [hold for hold in self.maybe if hold.guard == guard]

    def outside(self, depth: int) -> HeldLocks:
        """After the blocks deeper than `depth` have ended."""
        return self.without(hold for hold in self.maybe if hold.guard.depth > depth) if self.maybe else self


UNREACHABLE = HeldLocks(is_reachable=False)
