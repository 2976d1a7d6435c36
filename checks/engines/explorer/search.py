"""Breadth-first search of the implementation's states."""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from stallproof.checks.engines.explorer.benches import Bench, Reduction
from stallproof.checks.engines.explorer.checkpoint import Checkpoint
from stallproof.checks.engines.explorer.fingerprint import Fingerprinter
from stallproof.checks.engines.task import OUT_OF_TIME, Brief
from stallproof.checks.harness.snapshots import violations
from stallproof.checks.harness.stepped import Driver, Move, Send, Tick
from stallproof.impl.locks import LockLog
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.properties import Property

MOST_STATES = 400_000

SENDING = "a client sends"
TICKING = "time passes"


@dataclass(frozen=True, slots=True)
class Edge:
    target: int | None  # None where it leaves the bench's bound
    label: str  # who moves, for fairness
    moves: tuple[Move, ...]


@dataclass
class StateGraph:
    edges: list[list[Edge]] = field(default_factory=lambda: [[]])
    parents: list[tuple[int, tuple[Move, ...]]] = field(default_factory=lambda: [(0, ())])
    facts: list[tuple[Hashable, ...]] = field(default_factory=list)  # what each observer said of each state
    broken: dict[str, list[Move]] = field(default_factory=dict)  # a shortest way to break each invariant
    cut_short: str | None = None

    def path_to(self, state: int) -> list[Move]:
        path: list[Move] = []
        while state:
            state, moves = self.parents[state]
            path[:0] = moves
        return path


class Search:
    def __init__(self, bench: Bench, brief: Brief, lock_log: LockLog | None = None) -> None:
        self.bench = bench
        self.brief = brief
        self.driver = Driver(brief.setup(bench.system), lock_log)
        self.models = self.driver.scheduler.models
        self.fingerprint = Fingerprinter(self.driver, bench)
        self.timed = any(model.scheduler.threads for model in self.models.values())

    def run(
        self,
        invariants: Collection[Property],
        observers: Sequence[Callable[[Driver], Hashable]] = (),
        most_states: int = MOST_STATES,
        to_the_end: bool = True,
    ) -> StateGraph:
        """Judges the invariants after every step. Without `to_the_end`, it stops once all are broken."""
        graph = StateGraph()
        unbroken = list(invariants)
        numbers = {self.fingerprint(): 0}
        graph.facts.append(tuple(observe(self.driver) for observe in observers))
        frontier = deque([(0, Checkpoint(self.driver))])
        while frontier and (unbroken or to_the_end):
            if len(numbers) > most_states or self.brief.out_of_time:
                graph.cut_short = OUT_OF_TIME if self.brief.out_of_time else f"it has over {most_states:,} states"
                break
            source, checkpoint = frontier.popleft()
            checkpoint.restore()
            for index, (label, move) in enumerate(list(self.choices())):
                if index:
                    checkpoint.restore()
                moves = self.take(move)
                for broken, _ in list(violations(self.driver.scheduler, unbroken)):
                    unbroken.remove(broken)
                    graph.broken[broken.id] = [*graph.path_to(source), *moves]
                key = self.fingerprint()
                if key is not None and key not in numbers:
                    numbers[key] = len(numbers)
                    graph.edges.append([])
                    graph.parents.append((source, moves))
                    graph.facts.append(tuple(observe(self.driver) for observe in observers))
                    frontier.append((numbers[key], Checkpoint(self.driver)))
                graph.edges[source].append(Edge(numbers.get(key), label, moves))
        return graph

    def choices(self) -> Iterator[tuple[str, Move]]:
        symmetric = Reduction.SYMMETRY in self.bench.reductions
        offered = set()
        for send in self.bench.sends:
            if self._may_send(send):
                yield SENDING, send
        for name, thread in self.driver.threads.items():
            if action := thread.offer():
                label = f"{thread.model_name if symmetric else name} {action}"
                if label not in offered:
                    offered.add(label)
                    yield label, name
        if self.timed:
            yield TICKING, Tick()

    def _may_send(self, send: Send) -> bool:
        if self.bench.requests is not None:
            return self.driver.sent < self.bench.requests
        model = self.models[send.model]
        if threads := model.scheduler.threads:
            return sum(1 for thread in threads for _ in thread.queued()) < self.bench.backlog
        busy = len(model.queues.instances) - len(model.limited.available)
        return busy + len(model.limited.waiting) < self.bench.backlog

    def take(self, move: Move) -> tuple[Move, ...]:
        """Makes the move, and then every step that a reduction leaves no choice about."""
        self.driver.apply(move)
        moves = [move]
        at_once: tuple[Action, ...] = ()
        if Reduction.LOCAL_STEPS in self.bench.reductions:
            at_once = (Action.TAKE, Action.PARK)  # with no batcher, and the limiter on
        if free_wake_ups := Reduction.FREE_WAKE_UPS in self.bench.reductions:
            at_once = (Action.SLEEP, Action.WAKE_BATCHER, Action.FINISH)
        for name, thread in self.driver.threads.items() if at_once else ():
            while thread.offer() in at_once:
                self.driver.apply(name)
                moves.append(name)
        for model in self.models.values() if free_wake_ups else ():
            for batcher in model.scheduler.threads:
                batcher.wake()
        return tuple(moves)
