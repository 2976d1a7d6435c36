"""Drives the scheduler with no clock of its own: any thread may be late, and an execution may end at any time.

Its caller picks each *move*: a thread takes the step that it offers, a client sends a request, a model is
reloaded, or the clock *ticks*.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from stallproof.checks.harness.history import History
from stallproof.checks.harness.snapshots import LiveSnapshot
from stallproof.checks.harness.witness import Fault, Witness
from stallproof.impl.context import MS, US, Inference, Observer, Thread
from stallproof.impl.locks import LockLog
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.schedulers.interface import SchedulerThread
from stallproof.spec.events import Event
from stallproof.spec.inputs.scenario import CLIENT, Action, Reload, Request, Scenario, ScheduledStep
from stallproof.spec.properties import Property
from stallproof.spec.state_marks import Forgotten
from stallproof.spec.triton.allocator import Allocator
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Instance, System

# Longer than a scheduler's longest sleep, so that one tick ends every sleep.
TICK_US = 501_000
UNFINISHED_RUN_MS = 100


class Send(NamedTuple):
    model: str
    batch: int = 1
    priority: int = 0
    timeout_us: int = 0
    shape: int = 0
    instance: int | None = None
    sequence: int = 0
    start: bool = False
    end: bool = False


class Resize(NamedTuple):
    """A reload in place."""

    model: str
    instances: tuple[Instance, ...]


class Tick(NamedTuple):
    us: int = TICK_US


# A thread's name stands for the step that it offers.
Move = Send | Resize | Tick | str


@dataclass(frozen=True)
class Setup:
    system: System
    behaviour: Behaviour
    allocator: Allocator | None = None


class Driver:
    sent: Annotated[int, Forgotten("it only names requests")]

    def __init__(
        self, setup: Setup, lock_log: LockLog | None = None, now: int = 0, judged: Iterable[Property] | None = None
    ) -> None:
        """With `judged`, a witness holds each step to those properties."""
        self.scheduler = Scheduler(setup.system, setup.behaviour, setup.allocator, lock_log, now)
        self.context = self.scheduler.context
        own_allocator = setup.allocator is not None
        self.witness = None if judged is None else Witness(self.scheduler, setup.behaviour, judged, own_allocator)
        self.context.observer = self.history = self.witness or History(self.scheduler)
        self.threads = {thread.name: thread for thread in self.scheduler.threads()}
        self.sent = 0

    def can(self, move: Move) -> bool:
        return not isinstance(move, str) or (move in self.threads and self.threads[move].offer() is not None)

    def apply(self, move: Move) -> Event | None:
        if isinstance(move, str):
            thread = self.threads[move]
            return self.history.step(thread, thread.offer())
        if isinstance(move, Tick):
            self.context.now += move.us * US
            return None
        if isinstance(move, Resize):
            event = self.history.reload(Reload(self.context.now / MS, *move))
            self.threads |= {thread.name: thread for thread in self.scheduler.threads()}
            return event
        event = self.history.send(self.request_for(move))
        self.sent += 1
        return event

    def take_faults(self) -> list[Fault]:
        """What the witness has found wrong with the steps since it was last asked."""
        return self.witness.take_faults() if self.witness else []

    def snapshot(self) -> LiveSnapshot:
        return LiveSnapshot(self.scheduler, history=self.history)

    def request_for(self, send: Send) -> Request:
        return Request(f"r{self.sent + 1}", self.context.now / MS, send.model, send.batch, 0, *send[2:])

    def useful_threads(self) -> list[str]:
        """The threads with a step to offer, but for those that would only wake to sleep again."""
        pointless = [thread for thread in self._sleepers() if not thread.timer_matters]
        return [name for name, thread in self.threads.items() if thread.offer() and thread not in pointless]

    @property
    def at_rest(self) -> bool:
        """Whether neither a thread nor the passing of time can change anything."""
        timers = any(thread.timer_matters for thread in self._sleepers())
        return not timers and not self.useful_threads()

    def _sleepers(self) -> list[SchedulerThread]:
        return [
            thread for model in self.scheduler.models.values() for thread in model.scheduler.threads if thread.asleep
        ]


class _Transcript(Observer):
    def __init__(self, driver: Driver, run_ms: dict[str, float]) -> None:
        self.context = driver.context
        self.grants: list[str] = []
        self.running: dict[Thread, tuple[int, list[Inference]]] = {}
        self.run_ms = run_ms

    def granted(self, instance: str) -> None:
        self.grants.append(instance)

    def started(self, thread: Thread, requests: list[Inference]) -> None:
        self.running[thread] = self.context.now, list(requests)

    def stops_computing(self, thread: Thread) -> None:
        start, requests = self.running.pop(thread, (0, []))
        self.run_ms |= {request.id: (self.context.now - start) / MS for request in requests}


def scenario_of(setup: Setup, moves: Iterable[Move], about: str, loop: Sequence[Move] = ()) -> Scenario:
    """The scenario whose schedule is these moves, and then `loop` for ever. It ends at a step that raises."""
    requests, reloads, schedule = [], [], []
    run_ms: dict[str, float] = {}
    at_ms = 0.0
    with suppress(Exception):  # playing the scenario raises it again, and reports it
        driver = Driver(setup)
        driver.context.observer = transcript = _Transcript(driver, run_ms)
        for move in (*moves, *loop):
            if isinstance(move, Tick):
                driver.apply(move)
                at_ms = driver.context.now / MS
                continue
            if isinstance(move, Send):
                requests.append(driver.request_for(move))
                step = ScheduledStep(at_ms, CLIENT, Action.SEND)
            elif isinstance(move, Resize):
                reloads.append(Reload(at_ms, *move))
                step = ScheduledStep(at_ms, CLIENT, Action.RELOAD)
            elif action := driver.threads[move].offer():
                step = ScheduledStep(at_ms, move, action)
                if action in (Action.CALL, Action.FINISH):
                    transcript.stops_computing(driver.threads[move])
            else:
                continue
            schedule.append(step)
            transcript.grants = []
            driver.apply(move)
            if setup.allocator:
                schedule[-1] = replace(step, grants=tuple(transcript.grants))
    return Scenario(
        setup.system,
        tuple(replace(each, run_ms=run_ms.get(each.id, UNFINISHED_RUN_MS)) for each in requests),
        until_ms=round(at_ms) + 2_000,
        about=about,
        behaviour=setup.behaviour,
        reloads=tuple(reloads),
        schedule=tuple(schedule),
        loop_from=len(schedule) - sum(not isinstance(move, Tick) for move in loop) if loop else None,
    )
