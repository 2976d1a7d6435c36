"""The thread that takes slots from idle sequences, and rejects those that time out in the backlog.

A sequence is *idle* from its last arrival on, even while that request waits or runs. One that is idle for too long in
the backlog keeps its place, and the reaper then looks every 50 ms for whether it has got a slot. Only the first of
those looks that finds it in one is played here.
"""

from collections import deque
from collections.abc import Callable
from math import inf

from stallproof.impl.context import MS, Context, Inference, ids
from stallproof.impl.schedulers.interface import SchedulerThread, Waiting
from stallproof.impl.schedulers.sequence.slots import IDLE_MARK, Slot, SlotTable
from stallproof.spec.events import Event, Reaped, SlotReleased, together
from stallproof.spec.inputs.scenario import Action, Outcome
from stallproof.spec.situations import Situation

BACKLOG_POLL = 50 * MS

ReleaseSlot = Callable[[Slot], SlotReleased]


class Reaper(SchedulerThread):
    def __init__(self, context: Context, name: str, table: SlotTable) -> None:
        self.context = context
        self.name = f"{name}/reaper"
        self.model_name = name
        self.table = table
        self.next = Action.TIME_OUT  # its only step
        self.waiting = Waiting.TO_FILL
        self.sleep_ends = inf
        self.polling_since: int | None = None

    def look_by(self, time: float) -> None:
        self.sleep_ends = min(self.sleep_ends, time)

    def release_slot(self, slot: Slot) -> SlotReleased:
        """Strategies release slots through this, since it tells whether the next of the 50 ms looks matters."""
        released = self.table.release(slot)
        if self.polling_since is not None and released.to in self.table.slot_of:
            self.look_by(self.context.now + BACKLOG_POLL - (self.context.now - self.polling_since) % BACKLOG_POLL)
        return released

    def step(self) -> Event:
        table, now = self.table, self.context.now
        with table.lock:
            idle = {
                sequence: slot for sequence, slot in sorted(table.slot_of.items()) if table.idle_at[sequence] <= now
            }
            for sequence in idle:
                self.context.observer.met(Situation.REAPED)
                table.forget(sequence)
            rejected = self._remove_timed_out()
            times = [*table.idle_at.values(), *(entry.times_out for entry in table.backlog)]
            self.sleep_ends = min((time for time in times if time > now), default=inf)
            self.polling_since = now if any(time <= now for time in times) else None
        effects = [slot.strategy.enqueue(slot, IDLE_MARK) for slot in idle.values()]
        effects += [self.context.answer(request, Outcome.TIMEOUT) for request in rejected]
        return Reaped(tuple(idle), ids(rejected), together(effects))

    def _remove_timed_out(self) -> list[Inference]:
        """One request's timeout rejects all of its entry."""
        table, now = self.table, self.context.now
        timed_out = [entry for entry in table.backlog if entry.times_out <= now]
        table.backlog = deque(entry for entry in table.backlog if entry.times_out > now)
        for entry in timed_out:
            self.context.observer.met(Situation.BACKLOG_TIMEOUT)
            last = entry.requests[-1]
            if not last.end:  # or else the id is forgotten already, and may be another sequence's by now
                table.forget(last.sequence)
        return [request for entry in timed_out for request in entry.requests]
