"""Drives the scheduler by the clock.

A thread that is *signalled* may have a step to offer. To *settle* is to run each such thread until it blocks, with the
clock standing still. Instances' threads go before the schedulers' threads, and each kind in the order of waking, which
is what a real server does on one quiet core. The scheduler is then at *rest*, and the clock jumps to the next *alarm*:
the end of an execution, or of a sleep that matters.
"""

from heapq import heappop, heappush
from itertools import count
from operator import attrgetter

from stallproof.impl.context import Inference, Observer, Thread
from stallproof.impl.model import LoadedModel
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.schedulers.interface import SchedulerThread
from stallproof.spec.errors import MAX_REQUESTS, LimitError
from stallproof.spec.events import Event
from stallproof.spec.inputs.scenario import Action

# On a real server a timer fires a little late, and an execution ends later still. These settle ties the same way.
TIMER_LATENESS = 1
EXECUTION_LATENESS = 2

_WAITS_FOR_TIME = (Action.TIME_OUT, Action.CALL, Action.FINISH)
_RUN_TIME = attrgetter("run_ns")


class VirtualTime(Observer):
    most_calls = 10 * MAX_REQUESTS  # calls can multiply with each level of nesting

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.context = scheduler.context
        self.context.observer = self
        self.woken_instances: dict[Thread, None] = {}
        self.woken_batchers: dict[Thread, None] = {}
        self.touched: dict[LoadedModel, None] = {}  # since the last rest
        self.alarms: list[tuple[float, int, Thread]] = []
        self.alarm_of: dict[Thread, float] = {}
        self.order = count()
        self.computed_at: dict[Thread, float] = {}

    def signalled(self, thread: Thread) -> None:
        (self.woken_batchers if isinstance(thread, SchedulerThread) else self.woken_instances)[thread] = None

    def next_in_line(self) -> dict[Thread, None]:
        return self.woken_instances or self.woken_batchers

    def arrived(self, model: str, request: Inference) -> None:
        self.touched[self.scheduler.models[model]] = None

    def started(self, thread: Thread, requests: list[Inference]) -> None:
        self.computed_at[thread] = self.context.now + max(map(_RUN_TIME, requests))

    def step(self, thread: Thread, action: Action) -> Event:
        self.touched[self.scheduler.models[thread.model_name]] = None
        return thread.step()

    def settle(self) -> None:
        """Takes every step that needs no time to pass."""
        while (self.woken_instances or self.woken_batchers) and (woken := self.next_in_line()):
            thread = next(iter(woken))
            while (action := thread.offer()) and action not in _WAITS_FOR_TIME:
                self.step(thread, action)
            del woken[thread]
            if woken is self.woken_batchers:
                self.touched[self.scheduler.models[thread.model_name]] = None
            elif action and thread not in self.alarm_of:
                self.set_alarm(thread, max(self.context.now, self.computed_at.get(thread, 0)) + EXECUTION_LATENESS)
        self.rest()
        if self.context.calls_made > self.most_calls:
            raise LimitError(f"the calls between models pass the limit of {self.most_calls:,} calls a scenario")

    def rest(self) -> None:
        for model in self.touched:
            for thread in model.scheduler.threads:
                self._set_timer(thread)
        self.touched.clear()

    def run_until(self, end: int | None) -> None:
        """With no end, it runs until nothing more can happen."""
        self.play_alarms(end)
        if end and end > self.context.now:
            self.context.now = end

    def play_alarms(self, end: int | None) -> None:
        """Leaves the clock at the last alarm."""
        while self.alarms and (end is None or self.alarms[0][0] <= end):
            time, _, thread = heappop(self.alarms)
            if self.alarm_of.get(thread) == time:
                del self.alarm_of[thread]
                if time > self.context.now:
                    self.context.now = int(time)
                action = thread.offer()
                assert action
                self.signalled(thread)
                self.step(thread, action)
                self.settle()
                if isinstance(thread, SchedulerThread) and thread in self.alarm_of:
                    self._skip_pointless_sleeps(thread)

    def set_alarm(self, thread: Thread, time: float) -> None:
        if self.alarm_of.get(thread) != time:
            self.alarm_of[thread] = time
            heappush(self.alarms, (time, next(self.order), thread))

    def _skip_pointless_sleeps(self, thread: SchedulerThread) -> None:
        """Whatever next touches the model sets the alarm back to the end of the present sleep."""
        self.set_alarm(thread, thread.next_useful_timer + TIMER_LATENESS)

    def _set_timer(self, thread: SchedulerThread) -> None:
        if thread.asleep and thread.timer_matters:
            if thread.sleep_ends < self.context.now:
                thread.skip_sleeps(until=self.context.now - TIMER_LATENESS)
            self.set_alarm(thread, thread.sleep_ends + TIMER_LATENESS)
        else:
            self.alarm_of.pop(thread, None)
