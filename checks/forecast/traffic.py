"""Plays the clients and the models' own code against the reference scheduler, in virtual time."""

from heapq import heappop, heappush
from itertools import count
from math import ceil, inf
from random import Random
from typing import NamedTuple

from stallproof.checks.forecast.experiment import Experiment
from stallproof.checks.forecast.tally import ModelTally
from stallproof.checks.harness.clocked import VirtualTime
from stallproof.impl.context import MS, Inference, Thread
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.worker import Worker
from stallproof.spec.events import Event
from stallproof.spec.inputs.scenario import Action, Outcome, Request

SECOND = 1000 * MS
# Without noise, here and in their turnaround, waiting clients fall into a lock-step that no real server keeps.
RUN_TIME_NOISE = 0.01  # the standard deviation of an execution's time, as a share of it
# A new arrival can free a stuck limiter, so a hang counts only once this many have changed nothing.
ARRIVALS_INTO_A_HANG = 200


class Answer(NamedTuple):
    at: int
    latency: int | None  # None for a request that did not succeed


class _Turn(NamedTuple):
    """A request that a client is about to send, or waits for."""

    sequence: int
    position: int


class TrafficDriver(VirtualTime):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(Scheduler(experiment.system, experiment.behaviour))
        self.experiment = experiment
        self.rate = experiment.load.rate
        self.sent = 0
        self.hangs = False
        self._length = experiment.load.sequence_length or 1
        # Arrivals have a stream of their own, so that all the settings that are compared meet the same traffic.
        self._arrivals, self._noise = Random(f"arrivals {experiment.seed}"), Random(f"noise {experiment.seed}")
        self._sequences = count(1)
        self._due: list[tuple[int, _Turn]] = []
        self._waiting: dict[str, tuple[int, _Turn]] = {}  # by request id, with when it was sent
        self._rounds_of_calls_left: dict[Thread, int] = {}
        self._arrivals_since_progress = 0
        self.start_counting()
        for _ in range(experiment.load.concurrency or 1):
            self._plan_new_sequence()

    def start_counting(self) -> None:
        """Forgets what has happened so far, as after a warm-up."""
        self.answers: list[Answer] = []
        self.counting_since = self.context.now
        self.tallies = {name: ModelTally(self.experiment, name) for name in self.experiment.executing}

    @property
    def under_way(self) -> int:
        return len(self._waiting)

    def play(self, requests: int) -> None:
        """Runs until this many more have been sent, or nothing can happen any more."""
        enough = self.sent + requests
        while self.sent < enough and not self.hangs:
            next_send = self._due[0][0] if self._due else inf
            if self.alarms and self.alarms[0][0] <= next_send:
                self.run_until(ceil(self.alarms[0][0]))
            elif self._due:
                self._send(*heappop(self._due))
            else:
                self.hangs = True

    def _send(self, now: int, turn: _Turn) -> None:
        self.context.now = max(self.context.now, now)
        self.sent += 1
        load = self.experiment.load
        in_sequence = load.sequence_length is not None
        request = Request(
            f"r{self.sent}",
            now / MS,
            self.experiment.model,
            shape=self._noise.randrange(load.shapes) if load.shapes > 1 else 0,
            sequence=turn.sequence if in_sequence else 0,
            start=in_sequence and turn.position == 0,
            end=in_sequence and turn.position == self._length - 1,
        )
        self._waiting[request.id] = now, turn
        if self.rate and turn.position == 0:
            self._plan_new_sequence()
        self.scheduler.send(request)
        self.settle()
        self._arrivals_since_progress = 0 if self.alarm_of else self._arrivals_since_progress + 1
        self.hangs = self.context.crashed or self._arrivals_since_progress > ARRIVALS_INTO_A_HANG

    def _plan_new_sequence(self) -> None:
        """Without sequences, each request is a sequence of one."""
        turn = _Turn(next(self._sequences), 0)
        if self.rate:
            self._plan(turn, self._arrivals.expovariate(self.rate / self._length) * SECOND)
        else:
            self._plan_after_answer(turn)

    def _plan_after_answer(self, turn: _Turn) -> None:
        self._plan(turn, self._noise.expovariate(1 / self.experiment.turnaround_ms) * MS)

    def _plan(self, turn: _Turn, wait: float) -> None:
        heappush(self._due, (self.context.now + ceil(wait), turn))

    # What the scheduler tells its observer.

    def answered(self, request: Inference, outcome: Outcome) -> None:
        if (waited_for := self._waiting.pop(request.id, None)) is None:
            return  # a call or a step
        sent_at, turn = waited_for
        now, succeeded = self.context.now, outcome is Outcome.OK
        self.answers.append(Answer(now, now - sent_at if succeeded else None))
        if succeeded and turn.position + 1 < self._length:
            self._plan_after_answer(_Turn(turn.sequence, turn.position + 1))
        elif not self.rate:
            self._plan_new_sequence()

    def started(self, thread: Thread, requests: list[Inference]) -> None:
        assert isinstance(thread, Worker)
        assert thread.payload
        run_ms = self.tallies[thread.model_name].started(thread, thread.payload, self.context.now)
        self.computed_at[thread] = self.context.now + ceil(run_ms * MS * self._noise.gauss(1, RUN_TIME_NOISE))
        self._rounds_of_calls_left[thread] = len(requests) - 1 if thread.model.callees else 0

    def finished(self, thread: Thread) -> None:
        self.tallies[thread.model_name].finished(thread, self.context.now)

    def step(self, thread: Thread, action: Action) -> Event:
        """A scenario's model makes its calls once an execution. Real code loops over the batch's requests."""
        if action is Action.FINISH and self._rounds_of_calls_left.get(thread):
            assert isinstance(thread, Worker)
            self._rounds_of_calls_left[thread] -= 1
            thread.calls_made, thread.next = 0, Action.CALL
        return super().step(thread, action)
