"""Breadth-first search of the implementation's states, so the first run found to break a property is a shortest."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial

from stallproof.checks.engines.explorer.benches import Bench
from stallproof.checks.engines.explorer.space import StateSpace, Transition
from stallproof.checks.engines.explorer.state.store import State
from stallproof.checks.engines.explorer.state.terms import UnclassifiedState
from stallproof.checks.engines.task import OUT_OF_TIME, VerifyOptions
from stallproof.checks.harness.snapshots import LiveSnapshot
from stallproof.checks.harness.stepped import Driver, Move
from stallproof.impl.locks import LockLog
from stallproof.spec.properties import Property, Situation

MOST_STATES = 1_000_000
STATES_PAST_A_FAULT = 8_000  # under unlimited traffic a fault can make a queue, and so the search, endless

# A transition that is on offer, and the state that it leads to: None where the search does not follow it.
Edge = tuple[Transition, int | None]


@dataclass
class StateGraph:
    """States are numbered from 0 in the order in which they were found."""

    edges: list[list[Edge]] = field(default_factory=list)
    parents: list[tuple[int, Transition]] = field(default_factory=list)  # of the states from 1 on
    facts: list[tuple[Hashable, ...]] = field(default_factory=list)  # what each observer said of each state
    broken: dict[str, list[Move]] = field(default_factory=dict)  # a shortest way to break each invariant
    seen: set[Situation] = field(default_factory=set)
    timed: bool = False
    cut_short: str | None = None

    def path_to(self, state: int) -> list[Move]:
        path: list[Move] = []
        while state:
            state, transition = self.parents[state - 1]
            path[:0] = transition.moves
        return path


@dataclass(frozen=True)
class Search:
    bench: Bench
    options: VerifyOptions
    lock_log: LockLog | None = None

    def run(
        self,
        invariants: Collection[Property],
        observers: Sequence[Callable[[Driver], Hashable]] = (),
        most_states: int = MOST_STATES,
        to_the_end: bool = True,
    ) -> StateGraph:
        """Judges the invariants in every state. Without `to_the_end`, it stops once all are broken."""
        graph = StateGraph()
        try:
            space = StateSpace(self.bench, self.options.setup(self.bench.system), self.lock_log)
            graph.seen, graph.timed = space.seen, space.timed
            graph.cut_short = self._fill(graph, space, invariants, observers, most_states, to_the_end)
        except UnclassifiedState as error:
            graph.cut_short = str(error)
        return graph

    def _fill(
        self,
        graph: StateGraph,
        space: StateSpace,
        invariants: Collection[Property],
        observers: Sequence[Callable[[Driver], Hashable]],
        most_states: int,
        to_the_end: bool,
    ) -> str | None:
        memory, symmetry = space.memory, space.symmetry
        judges = {memory.question(partial(_breaks, each, space.driver)): each for each in invariants}
        looks = [memory.question(partial(observe, space.driver)) for observe in observers]
        states: list[State] = [0]
        numbers: dict[Hashable, int] = {0: 0, symmetry.key(0) if symmetry else 0: 0}
        for source, state in enumerate(states):
            if source > most_states:
                return f"it has over {most_states:,} states"
            if not source % 64 and self.options.out_of_time:
                return OUT_OF_TIME
            memory.go_to(state)
            for judge in [*filter(memory.ask, judges)]:
                graph.broken[judges.pop(judge).id] = graph.path_to(source)
                if self.bench.requests is None:
                    most_states = min(most_states, source + STATES_PAST_A_FAULT)
            if not (judges or to_the_end):
                break
            graph.facts.append(tuple(map(memory.ask, looks)))
            transitions = space.transitions()
            only = next((each for each in transitions if each.local), None)
            edges: list[Edge] = []
            for transition in transitions:
                target = None
                if transition.within_bound and only in (None, transition):
                    after = transition.after(state)
                    if (target := numbers.get(after)) is None:
                        target = numbers[after] = (
                            numbers.setdefault(symmetry.key(after), len(states)) if symmetry else len(states)
                        )
                        if target == len(states):
                            states.append(after)
                            graph.parents.append((source, transition))
                edges.append((transition, target))
            graph.edges.append(edges)
        return None


def _breaks(invariant: Property, driver: Driver) -> bool:
    return bool(invariant.broken and invariant.broken(LiveSnapshot(driver.scheduler)))
