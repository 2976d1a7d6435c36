"""The rate limiter's grants from one pool, under unlimited traffic and in any order of priority."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from stallproof.spec.properties import Situation
from stallproof.spec.snapshot import LimiterView, Snapshot
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import Pool

POOL: Pool = ("R", None)

# The needs of some instances, in ascending order.
Bag = tuple[int, ...]


class GrantState(NamedTuple):
    available: Bag
    staged: Bag = ()
    allocated: Bag = ()
    attempts_owed: int = 0


def _moved(need: int, source: Bag, target: Bag) -> tuple[Bag, Bag]:
    index = source.index(need)
    return source[:index] + source[index + 1 :], tuple(sorted((*target, need)))


@dataclass(frozen=True)
class Grants:
    name: ClassVar[str] = "grant"
    reaches: ClassVar[Situation] = Situation.CONTENTION

    needs: Bag
    total: int
    behaviour: Behaviour

    @property
    def about(self) -> str:
        needs = ", ".join(map(str, sorted(set(self.needs))))
        return f"the grant protocol: {len(self.needs)} instances that need {needs} of {self.total}, unlimited traffic"

    def start(self) -> GrantState:
        return GrantState(tuple(sorted(self.needs)))

    def steps(self, state: GrantState) -> Iterator[tuple[str, GrantState, Situation | None]]:
        for need in sorted(set(state.available)):
            available, staged = _moved(need, state.available, state.staged)
            yield from self._attempt(f"stage a need of {need}", state._replace(available=available, staged=staged))
        # An instance's thread makes its attempt before it can release again.
        for need in sorted(set(state.allocated)) if state.attempts_owed < len(self.needs) else ():
            allocated, available = _moved(need, state.allocated, state.available)
            yield f"release {need}", GrantState(available, state.staged, allocated, state.attempts_owed + 1), None
        if state.attempts_owed:
            yield from self._attempt("attempt", state._replace(attempts_owed=state.attempts_owed - 1))

    def snapshot(self, state: GrantState) -> Snapshot:
        allocated = tuple(((POOL, need),) for need in state.allocated)
        staged = tuple((f"an instance that needs {need}", ((POOL, need),)) for need in state.staged)
        totals = {POOL: self.total}
        return Snapshot(limiter=LimiterView(totals, totals, allocated, staged, not state.attempts_owed))

    def _attempt(self, name: str, state: GrantState) -> Iterator[tuple[str, GrantState, Situation | None]]:
        greedy = Patch.GREEDY_ALLOCATION in self.behaviour.patches
        for after in sorted(self._greedy(state) if greedy else self._top_only(state)):
            yield name, after, Situation.CONTENTION if after.staged else None

    def _top_only(self, state: GrantState) -> set[GrantState]:
        """Any staged instance may be the top."""
        return {self._granted(state, need) or state for need in set(state.staged)} or {state}

    def _greedy(self, state: GrantState) -> set[GrantState]:
        grants = filter(None, (self._granted(state, need) for need in set(state.staged)))
        return {rest for granted in grants for rest in self._greedy(granted)} or {state}

    def _granted(self, state: GrantState, need: int) -> GrantState | None:
        if sum(state.allocated) + need > self.total:
            return None
        staged, allocated = _moved(need, state.staged, state.allocated)
        return state._replace(staged=staged, allocated=allocated)
