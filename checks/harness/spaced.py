"""Makes scenarios that timing alone can force: requests arrive, and executions end, one at a time and far apart.

A *beat* is one such arrival or end. After each, the clock runs on until every batching delay has passed and the
scheduler is at rest. No race is then left for a real server to settle another way. The beats that were played become a
plain scenario, in which each request runs for as long as its execution was held.
"""

from collections.abc import Iterable
from dataclasses import replace
from math import inf
from typing import NamedTuple

from stallproof.checks.harness.clocked import EXECUTION_LATENESS, VirtualTime
from stallproof.checks.harness.snapshots import violations_at_rest
from stallproof.impl.context import MS, Inference, Thread
from stallproof.impl.scheduler import Scheduler
from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.properties import DEADLOCK_FREEDOM
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import System

SPACING_MS = 100  # a real server keeps the order of events that are this far apart


class Arrive(NamedTuple):
    label: int
    model: str
    batch: int
    sequence: int = 0
    start: bool = False
    end: bool = False


class End(NamedTuple):
    """The execution that holds this request stops computing, and makes its calls. Of an ensemble's, the oldest."""

    label: int
    with_next: bool = False  # at the same moment as the next beat, so that their calls can share a batch


Beat = Arrive | End


class Director(VirtualTime):
    """An execution with a client's request in it, or a step of one, lasts until the director ends it."""

    most_calls = 50_000

    def __init__(self, system: System, behaviour: Behaviour) -> None:
        super().__init__(Scheduler(system, behaviour))
        self.system = system
        self.behaviour = behaviour
        delays = (config.delay_us for config in system.models.values())
        self.beat_ms = SPACING_MS + 2 * -(-max(delays, default=0) // 1_000)
        self.beats: list[Beat] = []
        self.requests: dict[int, Request] = {}
        self.labels: dict[str, int] = {}
        self.held: dict[int, tuple[Thread, int]] = {}  # each running request's oldest execution: its thread and start
        self.running: dict[Thread, tuple[list[int], int]] = {}  # the labels in each held execution, and its start

    def started(self, thread: Thread, requests: list[Inference]) -> None:
        labels = [self.labels[request.origin.id] for request in requests if request.origin.caller is None]
        if labels:
            self.running[thread] = labels, self.context.now
        for label in labels:
            self.held.setdefault(label, (thread, self.context.now))
        self.computed_at[thread] = inf if labels else self.context.now

    def arrive(self, model: str, batch: int | None = None) -> None:
        """By default it sends a full batch, which leaves the batcher at once, or a sequence of one request."""
        config = self.system.models[model]
        full = max(1, config.max_batch_size) if config.batching else 1
        sequence = (len(self.requests) + 1, True, True) if self.system.takes_sequences(model) else (0, False, False)
        self.play([Arrive(len(self.beats), model, batch or full, *sequence)])

    def play(self, beats: Iterable[Beat]) -> None:
        for beat in beats:
            if isinstance(beat, Arrive):
                request = Request(f"r{len(self.requests) + 1}", self._now_ms, beat.model, beat.batch, SPACING_MS)
                request = replace(request, sequence=beat.sequence, start=beat.start, end=beat.end)
                self.requests[beat.label], self.labels[request.id] = request, beat.label
                self.scheduler.send(request)
                self.settle()
            elif beat.label in self.held:
                self._end(self.held[beat.label][0])
            else:
                continue
            self.beats.append(beat)
            if not (isinstance(beat, End) and beat.with_next):
                self.run_until(self.context.now + self.beat_ms * MS)

    def hangs(self) -> bool:
        """Ends every execution, oldest first, and tells whether a request is left with no answer."""
        while self.held or any(time < inf for time in self.alarm_of.values()):
            if self.held:
                self.play([End(next(iter(self.held)))])
            else:
                self.run_until(int(min(self.alarm_of.values())) + SPACING_MS * MS)
        return any(violations_at_rest(self.scheduler, [DEADLOCK_FREEDOM]))

    def scenario(self, about: str) -> Scenario:
        return Scenario(self.system, tuple(self.requests.values()), self._now_ms + 1_000, about, self.behaviour)

    @property
    def _now_ms(self) -> float:
        return round(self.context.now / MS)

    def _end(self, thread: Thread) -> None:
        labels, start = self.running.pop(thread)
        run_ms = round((self.context.now - start) / MS)
        for label in labels:
            request = self.requests[label]
            self.held.pop(label, None)
            if self.system.models[request.model].ensemble:
                for other, (others, since) in self.running.items():
                    if label in others:
                        self.held.setdefault(label, (other, since))
                self.requests[label] = replace(request, step_run_ms=(*request.step_run_ms, (thread.model_name, run_ms)))
            else:
                self.requests[label] = replace(request, run_ms=run_ms)
        self.computed_at[thread] = self.context.now
        self.set_alarm(thread, self.context.now + EXECUTION_LATENESS)
