"""Drives the scheduler with no clock of its own: any thread may be late, and an execution may end at any time.

Its caller picks each *move*: a thread takes the step that it offers, a client sends a request, or the clock *ticks*.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from stallproof.checks.harness.history import History
from stallproof.impl.context import MS, US, Inference, Observer, Thread
from stallproof.impl.locks import LockLog
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.schedulers.interface import SchedulerThread
from stallproof.spec.events import Event
from stallproof.spec.inputs.scenario import CLIENT, Action, Request, Scenario, ScheduledStep
from stallproof.spec.triton.allocator import Allocator
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import System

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


class Tick(NamedTuple):
    us: int = TICK_US


# A thread's name stands for the step that it offers.
Move = Send | Tick | str


@dataclass(frozen=True)
class Setup:
    system: System
    behaviour: Behaviour
    allocator: Allocator | None = None


class Driver:
    def __init__(self, setup: Setup, lock_log: LockLog | None = None, now: int = 0) -> None:
        self.scheduler = Scheduler(setup.system, setup.behaviour, setup.allocator, lock_log, now)
        self.context = self.scheduler.context
        self.context.observer = self.history = History(setup.system.models)
        self.threads = {thread.name: thread for thread in self.scheduler.threads()}
        self.sent = 0

    def can(self, move: Move) -> bool:
        return not isinstance(move, str) or (move in self.threads and self.threads[move].offer() is not None)

    def apply(self, move: Move) -> Event | None:
        if isinstance(move, str):
            return self.threads[move].step()
        if isinstance(move, Tick):
            self.context.now += move.us * US
            return None
        event = self.scheduler.send(self.request_for(move))
        self.sent += 1
        return event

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
    def __init__(self, driver: Driver) -> None:
        self.context = driver.context
        self.grants: list[str] = []
        self.running: dict[Thread, tuple[int, list[Inference]]] = {}
        self.run_ms: dict[str, float] = {}

    def granted(self, instance: str) -> None:
        self.grants.append(instance)

    def started(self, thread: Thread, requests: list[Inference]) -> None:
        self.running[thread] = self.context.now, list(requests)

    def stops_computing(self, thread: Thread) -> None:
        start, requests = self.running.pop(thread, (0, []))
        self.run_ms |= {request.id: (self.context.now - start) / MS for request in requests}


def scenario_of(setup: Setup, moves: Iterable[Move], about: str, loop: Sequence[Move] = ()) -> Scenario:
    """The scenario whose schedule is these moves, and then `loop` for ever."""
    driver = Driver(setup)
    driver.context.observer = transcript = _Transcript(driver)
    requests, schedule = [], []
    for move in (*moves, *loop):
        at_ms = driver.context.now / MS
        thread, action = (move, driver.threads[move].offer()) if isinstance(move, str) else (CLIENT, Action.SEND)
        if isinstance(move, Send):
            requests.append(driver.request_for(move))
        elif action in (Action.CALL, Action.FINISH):
            transcript.stops_computing(driver.threads[thread])
        transcript.grants = []
        driver.apply(move)
        if action and not isinstance(move, Tick):
            schedule.append(ScheduledStep(at_ms, thread, action, tuple(transcript.grants) if setup.allocator else None))
    return Scenario(
        setup.system,
        tuple(replace(each, run_ms=transcript.run_ms.get(each.id, UNFINISHED_RUN_MS)) for each in requests),
        until_ms=round(driver.context.now / MS) + 2_000,
        about=about,
        behaviour=setup.behaviour,
        schedule=tuple(schedule),
        loop_from=len(schedule) - sum(not isinstance(move, Tick) for move in loop) if loop else None,
    )
