"""Breadth-first search of the implementation's states, so the first run found to break a property is a shortest."""

import gc
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

from stallproof.checks.engines.explorer.benches import Bench
from stallproof.checks.engines.explorer.space import StateSpace, Transition
from stallproof.checks.engines.explorer.state.elsewhere import state_elsewhere
from stallproof.checks.engines.explorer.state.store import State
from stallproof.checks.engines.explorer.state.terms import UnclassifiedState
from stallproof.checks.engines.task import OUT_OF_TIME, VerifyOptions
from stallproof.checks.harness.crashes import crash_of
from stallproof.checks.harness.stepped import Driver, Move
from stallproof.impl.locks import LockLog
from stallproof.spec.errors import InputError
from stallproof.spec.happenings import Crashing
from stallproof.spec.properties import NO_CRASH, Property, Situation

MOST_STATES = 1_000_000
STATES_PAST_A_FAULT = 3_000

_IS_LOCAL = attrgetter("local")

# A transition that is on offer, and the state that it leads to: None where the search does not follow it.
Edge = tuple[Transition, int | None]


@dataclass
class StateGraph:
    """States are numbered from 0 in the order in which they were found."""

    edges: list[list[Edge]] = field(default_factory=list)
    parents: list[tuple[int, Transition]] = field(default_factory=list)  # of the states from 1 on
    facts: list[tuple[Hashable, ...]] = field(default_factory=list)  # what each observer said of each state
    broken: dict[str, list[Move]] = field(default_factory=dict)  # a shortest way to break each property
    # For each property that speaks of a wait, the states in which each thing waits.
    waiting: dict[Property, dict[str, set[int]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(set)))
    seen: set[Situation] = field(default_factory=set)
    timed: bool = False
    most_states: int = MOST_STATES
    limited_by: str | None = None  # the broken property on whose account that was lowered
    cut_short: str | None = None

    @property
    def why_limited(self) -> str:
        return f"{self.limited_by} is violated" if self.limited_by else f"it has over {self.most_states:,} states"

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
        properties: Collection[Property],
        observers: Sequence[Callable[[Driver], Hashable]] = (),
        most_states: int = MOST_STATES,
        to_the_end: bool = True,
    ) -> StateGraph:
        """Judges every state and every step. Without `to_the_end`, it stops once all the properties are broken."""
        graph = StateGraph(most_states=most_states)
        try:
            before = state_elsewhere()
            with garbage_kept():
                space = StateSpace(self.bench, self.options.setup(self.bench.system), properties, self.lock_log)
                graph.seen, graph.timed = space.seen, space.timed
                self._fill(graph, space, properties, observers, to_the_end)
            if changed := [name for name, held in state_elsewhere().items() if before.get(name) != held]:
                graph.cut_short = f"{changed[0]} changes, and is a field of no object"
        except UnclassifiedState as error:
            graph.cut_short = str(error)
        except Exception as error:
            if self.options.allocator and isinstance(error, InputError):
                raise
            # In loading, or in a look at the state that was being judged.
            graph.broken.setdefault(NO_CRASH.id, graph.path_to(len(graph.edges)))
            graph.cut_short = _crashed(crash_of(error))
        return graph

    def _fill(
        self,
        graph: StateGraph,
        space: StateSpace,
        properties: Collection[Property],
        observers: Sequence[Callable[[Driver], Hashable]],
        to_the_end: bool,
    ) -> None:
        memory, symmetry = space.memory, space.symmetry
        of_states = [each for each in properties if each.broken or each.wait]
        judges = [memory.question(partial(_judge, each, space.driver)) for each in of_states]
        looks = [memory.question(partial(observe, space.driver)) for observe in observers]
        states: list[State] = [0]
        numbers: dict[Hashable, int] = {0: 0, symmetry.key(0) if symmetry else 0: 0}
        for broken in space.first_faults:
            self._note(graph, broken, 0, ())
        for source, state in enumerate(states):
            if source > graph.most_states or (not source % 64 and self.options.out_of_time):
                graph.cut_short = graph.cut_short or (OUT_OF_TIME if self.options.out_of_time else graph.why_limited)
                return
            memory.go_to(state)
            for checked, broken_here, waiting in filter(None, memory.ask_all(judges)):
                if broken_here:
                    self._note(graph, checked, source, ())
                for name in waiting:
                    graph.waiting[checked][name].add(source)
            if not to_the_end and len(graph.broken) == len(properties):
                return
            graph.facts.append(tuple(memory.ask_all(looks)) if looks else ())
            transitions = space.transitions()
            only = next(filter(_IS_LOCAL, transitions), None)
            edges: list[Edge] = []
            for transition in transitions:
                target = None
                for broken in transition.faults:
                    self._note(graph, broken, source, transition.moves)
                    if transition.crash:
                        graph.cut_short = graph.cut_short or _crashed(transition.crash)
                        return
                if transition.within_bound and (only is None or only is transition):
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

    def _note(self, graph: StateGraph, broken: Property, state: int, moves: Sequence[Move]) -> None:
        """A fault that Triton is not known to have can make a queue, and so the search, endless."""
        if broken.id not in graph.broken:
            graph.broken[broken.id] = [*graph.path_to(state), *moves]
            known = broken.cured_by and broken.cured_by not in self.options.behaviour.in_force
            # A crash ends its run.
            if not (known or broken is NO_CRASH) and state + STATES_PAST_A_FAULT < graph.most_states:
                graph.most_states, graph.limited_by = state + STATES_PAST_A_FAULT, broken.id


@contextmanager
def garbage_kept() -> Iterator[None]:
    """A search keeps nearly all that it makes, so the collector would go over it again and again for nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _judge(checked: Property, driver: Driver) -> tuple[Property, bool, tuple[str, ...]] | None:
    """Once clients stop, those that wait are so many, and the waiting must end for all. So they count as one."""
    snapshot, wait = driver.snapshot(), checked.wait
    broken = bool(checked.broken and checked.broken(snapshot))
    waiting = wait.waiting(snapshot) if wait else ()
    if waiting and wait and wait.clients_stop:
        waiting = ("any",)
    return (checked, broken, waiting) if broken or waiting else None


def _crashed(crash: Crashing) -> str:
    return f"a step failed at {crash.where} ({crash.what})"
