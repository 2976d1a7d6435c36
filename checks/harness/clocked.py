"""Drives the scheduler by the clock.

A thread runs until it blocks. Woken instances go before woken batchers, and each kind in the order of waking, which is
what a real server does on one quiet core.
"""

from heapq import heappop, heappush
from itertools import count
from math import ceil

from stallproof.impl.batcher import LONGEST_SLEEP, Batcher, Waiting
from stallproof.impl.context import Inference, Observer, Thread
from stallproof.impl.model import Model
from stallproof.impl.scheduler import Scheduler
from stallproof.spec.errors import MAX_REQUESTS, LimitError
from stallproof.spec.inputs.scenario import Action

# On a real server a timer fires a little late, and an execution ends later still. These settle ties the same way.
TIMER_LATENESS = 1
EXECUTION_LATENESS = 2

_WAITS_FOR_TIME = (Action.TIME_OUT, Action.CALL, Action.FINISH)


class VirtualTime(Observer):
    most_calls = 10 * MAX_REQUESTS  # calls can multiply with each level of nesting

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.context = scheduler.context
        self.context.observer = self
        self.woken_instances: dict[Thread, None] = {}
        self.woken_batchers: dict[Thread, None] = {}
        self.touched: dict[Model, None] = {}  # since the last rest
        self.alarms: list[tuple[float, int, Thread]] = []
        self.alarm_of: dict[Thread, float] = {}
        self.order = count()
        self.computed_at: dict[Thread, float] = {}

    def signalled(self, thread: Thread) -> None:
        (self.woken_batchers if isinstance(thread, Batcher) else self.woken_instances)[thread] = None

    def next_in_line(self) -> dict[Thread, None]:
        return self.woken_instances or self.woken_batchers

    def arrived(self, model: str, request: Inference) -> None:
        self.touched[self.scheduler.models[model]] = None

    def started(self, thread: Thread, requests: list[Inference]) -> None:
        self.computed_at[thread] = self.context.now + max(request.run_ns for request in requests)

    def step(self, thread: Thread, action: Action) -> str:
        self.touched[self.scheduler.models[thread.model_name]] = None
        return thread.step()

    def settle(self) -> None:
        """Takes every step that needs no time to pass."""
        while woken := self.next_in_line():
            thread = next(iter(woken))
            while (action := thread.offer()) and action not in _WAITS_FOR_TIME:
                self.step(thread, action)
            del woken[thread]
            if isinstance(thread, Batcher):
                self.touched[self.scheduler.models[thread.model_name]] = None
            elif action and thread not in self.alarm_of:
                self.set_alarm(thread, max(self.context.now, self.computed_at.get(thread, 0)) + EXECUTION_LATENESS)
        self.rest()
        if self.context.calls_made > self.most_calls:
            raise LimitError(f"the calls between models pass the limit of {self.most_calls:,} calls a scenario")

    def rest(self) -> None:
        for model in self.touched:
            if model.batcher:
                self._set_timer(model.batcher)
        self.touched.clear()

    def run_until(self, end: int | None) -> None:
        """With no end, it runs until nothing more can happen."""
        while self.alarms and (end is None or self.alarms[0][0] <= end):
            time, _, thread = heappop(self.alarms)
            if self.alarm_of.get(thread) == time:
                del self.alarm_of[thread]
                self.context.now = max(self.context.now, int(time))
                action = thread.offer()
                assert action
                self.signalled(thread)
                self.step(thread, action)
                self.settle()
                if isinstance(thread, Batcher):
                    self._skip_empty_sweeps(thread)
        self.context.now = max(self.context.now, end or 0)

    def set_alarm(self, thread: Thread, time: float) -> None:
        if self.alarm_of.get(thread) != time:
            self.alarm_of[thread] = time
            heappush(self.alarms, (time, next(self.order), thread))

    def _skip_empty_sweeps(self, batcher: Batcher) -> None:
        """A timeout may be years long. Whatever next touches the model sets the timer back to its next sweep."""
        if batcher in self.alarm_of and batcher.waiting is Waiting.AT_GATE and not batcher.gate_is_open():
            ahead = batcher.queue.next_rejection - batcher.sleep_ends
            if ahead > 0:
                self.set_alarm(batcher, batcher.sleep_ends + ahead // LONGEST_SLEEP * LONGEST_SLEEP + TIMER_LATENESS)

    def _set_timer(self, batcher: Batcher) -> None:
        if not (batcher.asleep and batcher.timer_matters):
            self.alarm_of.pop(batcher, None)
            return
        behind = self.context.now - batcher.sleep_ends - TIMER_LATENESS
        if behind > 0 and batcher.waiting is not Waiting.TO_FILL:
            # Sleeps that would have changed nothing were not played, but the next one ends in step with them.
            batcher.sleep_ends += ceil(behind / LONGEST_SLEEP) * LONGEST_SLEEP
        self.set_alarm(batcher, batcher.sleep_ends + TIMER_LATENESS)
