"""Searches every state of one system under the allocation protocol, for a hang and for starvation.

A *hang* is a state with work left in which nothing but a client can move. An instance *starves* if it stays staged all
the way round a fair cycle, and can be its leader at every step. Starvation is looked for only where there is no hang,
since an instance in a hang waits for ever too.
"""

from dataclasses import dataclass
from typing import NamedTuple

from stallproof.checks.engines.explorer.liveness import fair_cycle
from stallproof.checks.engines.explorer.space import SENDING
from stallproof.spec.protocols.allocation import AllocationProtocol, AllocationStep, Deed

MOST_STATES = 100_000


class TooManyStates(Exception):
    pass


class _LabelledStep(NamedTuple):
    label: str  # who moves, for fairness
    step: AllocationStep


@dataclass(frozen=True)
class EndlessRun:
    """A way to a hang, or into a cycle."""

    steps: list[AllocationStep]
    cycle: list[AllocationStep]


class AllocationGraph:
    def __init__(self, protocol: AllocationProtocol) -> None:
        """Breadth first, and only as far as the first hang."""
        self.states = [protocol.start()]
        self.edges: list[list[tuple[_LabelledStep, int]]] = []
        self.hang: EndlessRun | None = None
        self._parents: list[tuple[int, AllocationStep]] = []  # of the states from 1 on
        numbers = {self.states[0]: 0}
        threads = [each.name for each in protocol.instances]
        for source, state in enumerate(self.states):
            if source > MOST_STATES:
                raise TooManyStates
            edges = []
            for step in protocol.steps(state):
                if (target := numbers.setdefault(step.after, len(numbers))) == len(self.states):
                    self.states.append(step.after)
                    self._parents.append((source, step))
                edges.append((_LabelledStep(SENDING if step.deed is Deed.SEND else threads[step.actor], step), target))
            self.edges.append(edges)
            if all(edge.label == SENDING for edge, _ in edges) and any(e.job is not None for e in state.instances):
                self.hang = EndlessRun(self._path_to(source), [])
                return

    @property
    def has_contention(self) -> bool:
        return any(each.job is not None and each.calls_made is None for s in self.states for each in s.instances)

    def starvation(self) -> EndlessRun | None:
        for victim in range(len(self.states[0].instances)) if self.hang is None else ():
            standings = enumerate(state.instances[victim] for state in self.states)
            staged = {number for number, each in standings if each.job is not None and each.calls_made is None}
            edges = [
                [(edge, target if edge.step.may_lead(victim) else None) for edge, target in out]
                if number in staged
                else []
                for number, out in enumerate(self.edges)
            ]
            if found := fair_cycle(edges, staged, set()):
                return EndlessRun(self._path_to(found[0]), [edge.step for edge in found[1]])
        return None

    def _path_to(self, state: int) -> list[AllocationStep]:
        path = []
        while state:
            state, step = self._parents[state - 1]
            path.append(step)
        return path[::-1]
