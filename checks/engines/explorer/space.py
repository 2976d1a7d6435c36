"""The states of one bench, and the transitions between them.

Three things that grow for ever are kept finite, so that a search can end.

- The clock stands still, and a tick moves every stored time back. All times past the bench's *horizon*, its longest
  delay or timeout, are one.
- Requests are named after where they are: their place in their model's order of arrival, or the thread that runs them.
- A field that is marked (`spec/state_marks.py`) is looked at only as far as its mark says.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from random import Random

from stallproof.checks.engines.explorer.benches import Bench, Reduction
from stallproof.checks.engines.explorer.state.memory import Memory, Question
from stallproof.checks.engines.explorer.state.particulars import is_waiting, name_in_line
from stallproof.checks.engines.explorer.state.store import State, Store
from stallproof.checks.engines.explorer.state.symmetry import NAME_MARK, Symmetry
from stallproof.checks.engines.explorer.state.terms import (
    AGAIN,
    NOW,
    OBJECT,
    REQUEST,
    TIME,
    UNSET,
    Term,
    UnclassifiedState,
)
from stallproof.checks.harness.crashes import crash_of
from stallproof.checks.harness.stepped import TICK_US, Driver, Move, Send, Setup, Tick
from stallproof.impl.context import US, Inference, Thread
from stallproof.impl.locks import LockLog
from stallproof.impl.schedulers.interface import SchedulerThread, Waiting
from stallproof.impl.worker import Worker
from stallproof.spec.errors import InputError
from stallproof.spec.happenings import Crashing
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.properties import NO_CRASH, Property
from stallproof.spec.state_marks import UntilItRuns

SENDING = "a client sends"
TICKING = "time passes"

_WALKS, _STEPS_A_WALK = 2, 40
_ANSWERED = "answered"
_LOCAL = (Action.TAKE, Action.PARK)  # with no batcher, and the limiter on
_ONLY_WAKE = (Action.SLEEP, Action.WAKE_BATCHER, Action.FINISH)


@dataclass(slots=True, eq=False)
class Transition:
    """What a move does to every state in which the fields that it read are the same."""

    label: str  # who moves, for fairness
    moves: tuple[Move, ...]  # the move, and the steps that a reduction leaves no choice about
    changes: State = 0
    rewrites: tuple[Callable[[State], State], ...] = ()  # of the whole state, afterwards
    within_bound: bool = True
    faults: tuple[Property, ...] = ()  # those that the step itself breaks
    crash: Crashing | None = None
    local: bool = False  # it commutes with every other, so no other need be tried beside it

    def after(self, state: State) -> State:
        state ^= self.changes
        for rewrite in self.rewrites:
            state = rewrite(state)
        return state


class _Clients:
    """Their count is kept by a rewrite. A send that read it would have to be run again for each count."""

    def __init__(self) -> None:
        self.sent = (0,)


class StateSpace:
    def __init__(
        self, bench: Bench, setup: Setup, judged: Iterable[Property] = (), lock_log: LockLog | None = None
    ) -> None:
        self.bench = bench
        self.own_allocator = setup.allocator is not None
        self.driver = driver = Driver(setup, lock_log, NOW, judged)
        self.first_faults = [broken for broken, _ in driver.take_faults()]
        assert driver.witness
        self.witness = driver.witness
        self.clients = _Clients()
        self.seen = driver.history.seen
        models = driver.scheduler.models.values()
        self.timed = any(model.scheduler.threads for model in models)
        members = {
            worker.name: (worker, *worker.served, *(instance.queue for instance in worker.served))
            for model in models
            for worker in model.workers
        }
        # No count that a sound scheduler keeps goes far beyond its instances and its requests.
        most_counts = len(members) + 6 if bench.requests is None else 512
        horizon = max((each * US + 1 for each in bench.durations_us), default=0)
        self.store = Store((driver, self.clients), horizon, [setup.allocator, lock_log], most_counts)
        self._count_send = self.store.rewriter(_one_more, self.store.varying_from_now(self.clients, "sent"))
        self.memory = Memory(self.store)
        self.symmetry = Symmetry(self.store, members) if Reduction.SYMMETRY in bench.reductions else None
        self._tick = self._tick_of(max((TICK_US, *(each + 1 for each in bench.durations_us if bench.own_ticks))))
        shorter = sorted({TICK_US, *(each + 1 for each in bench.durations_us)})[:-1] if bench.own_ticks else []
        self._short_ticks = [self.memory.question(partial(self._short_tick, self._tick_of(us))) for us in shorter]
        self._renamers: dict[Hashable, Callable[[State], State]] = {}
        self._questions: dict[Move, Question[Transition | None]] = {}
        self._movers = self.memory.question(lambda: [*map(self._question, self._moves_on_offer())])
        self._ticks = self.timed and not bench.spaced
        self._reductions = {each for each in Reduction if each in bench.reductions}
        self._wander()

    def _wander(self) -> None:
        """A few random walks show most of the fields that vary. Each that shows later empties the memory."""
        draw = Random(0)
        for _ in range(_WALKS):
            state = 0
            for _ in range(_STEPS_A_WALK):
                self.memory.go_to(state)
                transitions = self.transitions()
                if not transitions or any(each.faults for each in transitions):
                    break
                if (transition := draw.choice(transitions)).within_bound:
                    state = transition.after(state)

    def transitions(self) -> list[Transition]:
        """Those of the state that the memory is at."""
        ask_all = self.memory.ask_all
        (movers,) = ask_all((self._movers,))
        if self.symmetry:
            signatures = self.symmetry.signatures(self.memory.state, self.memory.numbers)
            if len(set(signatures)) < len(signatures):  # of threads that stand alike, one moves for all
                names = self.symmetry.names.items()
                repeats = {self._questions[name] for name, at in names if signatures.index(signatures[at]) < at}
                movers = [mover for mover in movers if mover not in repeats]
        found = [*filter(None, ask_all(movers))]
        if self._ticks:
            found.append(self._tick)
            if self._short_ticks:
                found += filter(None, ask_all(self._short_ticks))
        return found

    def _moves_on_offer(self) -> Iterable[Move]:
        bench, driver = self.bench, self.driver
        if driver.context.crashed:
            return
        (sent,) = self.clients.sent
        if bench.requests is None or sent < bench.requests:
            yield from bench.sends[sent:][:1] if bench.in_order else bench.sends
        if bench.reloads:
            yield from bench.reloads[len(driver.history.reloads) :][:1]
        yield from driver.threads

    def _tick_of(self, us: int) -> Transition:
        age = self.store.rewriter(partial(_aged, us * US), self.store.with_times)
        return Transition(TICKING, (Tick(us),), rewrites=(age,))

    def _short_tick(self, tick: Transition) -> Transition | None:
        """It is on offer only while it would end its delay or timeout for some request, so there are only so many."""
        (move,) = tick.moves
        assert isinstance(move, Tick)
        waiting = (request for requests in self.driver.history.waiting.values() for request in requests)
        return tick if any(NOW - request.arrived < move.us * US for request in waiting) else None

    def _question(self, move: Move) -> Question[Transition | None]:
        if move not in self._questions:
            self._questions[move] = self.memory.question(partial(self._attempt, move), only_looks=False)
        return self._questions[move]

    def _attempt(self, move: Move) -> Transition | None:
        try:
            return self._transition(move)
        except Exception as error:
            if isinstance(error, UnclassifiedState) or (self.own_allocator and isinstance(error, InputError)):
                raise
            self.driver.take_faults()
            return Transition(str(move), (move,), within_bound=False, faults=(NO_CRASH,), crash=crash_of(error))

    def _transition(self, move: Move) -> Transition | None:
        driver, bench = self.driver, self.bench
        label, local = SENDING, False
        if isinstance(move, str):
            thread = driver.threads[move]
            if (action := thread.offer()) is None:
                return None
            label = f"{thread.model_name if self.symmetry else move} {action}"
            local = self._is_local(thread, action)
        elif isinstance(move, Send) and bench.requests is None and not self._has_room(move):
            return None
        moves = self._make(move)
        within_bound = bench.rank_spread is None or self._level_ranks(bench.rank_spread)
        rewrites = []
        if self.store.codec.altered:
            changed = self.store.codec.altered_requests()
            rewrites.append(self.store.rewriter(lambda term: changed.get(term, term), self.store.with_requests))
        if self.witness.heard:
            rewrites.append(self._renamer())
        if bench.requests and isinstance(move, Send):
            rewrites.append(self._count_send)
        if bench.spaced and label is SENDING:
            moves.append(Tick())
            rewrites += self._tick.rewrites
        faults = tuple(broken for broken, _ in driver.take_faults())
        return Transition(label, tuple(moves), self.store.changes(), tuple(rewrites), within_bound, faults, local=local)

    def _is_local(self, thread: Thread, action: Action) -> bool:
        if action is Action.TIME_OUT and Reduction.TIMERS_AT_ONCE in self._reductions:
            return isinstance(thread, SchedulerThread) and thread.waiting is not Waiting.AT_GATE
        return action in _LOCAL and Reduction.LOCAL_STEPS in self._reductions

    def _has_room(self, send: Send) -> bool:
        model = self.driver.scheduler.models[send.model]
        if threads := model.scheduler.threads:
            return sum(1 for thread in threads for _ in thread.queued()) < self.bench.backlog
        busy = len(model.queues.instances) - len(model.limited.available)
        return busy + len(model.limited.waiting) < self.bench.backlog

    def _make(self, move: Move) -> list[Move]:
        driver = self.driver
        driver.apply(move)
        moves = [move]
        if Reduction.LOCAL_STEPS in self._reductions and isinstance(move, str):
            # No thread sees a client get its answer, so the end of that execution can wait for its release.
            worker = driver.threads[move]
            if (
                isinstance(worker, Worker)
                and worker.next is Action.RELEASE
                and not (worker.payload and worker.payload.holds_call)
            ):
                driver.apply(move)
                moves.append(move)
        if Reduction.FREE_WAKE_UPS in self._reductions:
            while isinstance(move, str) and driver.threads[move].offer() in _ONLY_WAKE:
                driver.apply(move)
                moves.append(move)
            for model in driver.scheduler.models.values():
                for thread in model.scheduler.threads:
                    thread.wake()
        return moves

    def _level_ranks(self, spread: int) -> bool:
        """Only the differences of ranks matter. One staged instance may lag by any amount: it stays the top."""
        instances = [each for model in self.driver.scheduler.models.values() for each in model.queues.instances]
        best, second = sorted(instances)[:2]
        base = second.rank if best.staged_for else best.rank
        for instance in instances:
            instance.rank = max(instance.rank - base, -spread - 1)
        return max(instance.rank for instance in instances) <= spread

    def _renamer(self) -> Callable[[State], State]:
        history = self.driver.history
        waiting = {
            request: name_in_line(model, place)
            for model, requests in history.waiting.items()
            for place, request in enumerate(requests)
        }
        names = {request.id: name for request, name in waiting.items()}
        vacated = set(filter(is_waiting, (*names, *self.witness.heard)))
        self.store.particulars.follow(waiting, vacated=sorted(vacated - set(waiting.values())))
        for thread, running in history.running.items():
            names |= {each.id: f"{thread.name}{NAME_MARK}{place}" for place, each in enumerate(running)}
        key = frozenset(names.items())
        if key not in self._renamers:
            self._renamers[key] = self.store.rewriter(partial(_renamed, names), self.store.with_requests)
        return self._renamers[key]


def _one_more(count: Term) -> Term:
    return *count[:-1], count[-1] + 1


def _aged(by: int, term: Term) -> Term:
    return (TIME, max(term[1] - by, term[2]), term[2]) if term[0] is TIME else term


def _renamed(names: Mapping[str, str], term: Term) -> Term:
    """`names` gives each unanswered request's new name. A waiting one's marked fields are among the particulars."""
    if term[0] is not REQUEST and term[0] is not OBJECT:
        return term
    tag, layout, *fields = term
    if layout.kind is Inference:
        fields[0] = names.get(fields[0], _ANSWERED)
    else:
        held = fields[layout.names.index("requests")] if "requests" in layout.names else ()
        requests = (each for each in held[2:] if type(each) is tuple) if type(held) is tuple else ()
        if all(request[0] is AGAIN or is_waiting(request[2]) for request in requests):
            return term
    marked = zip(fields, layout.marks, strict=True)
    return tag, layout, *[UNSET if type(mark) is UntilItRuns else field for field, mark in marked]
