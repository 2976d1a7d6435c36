"""Which sequence has which slot, and which ones wait for a slot."""

from collections import deque
from collections.abc import Iterable, Sequence
from heapq import heappop, heappush
from math import inf
from typing import Annotated

from stallproof.impl import locks
from stallproof.impl.context import US, Context, Inference
from stallproof.impl.payload import Payload
from stallproof.impl.schedulers.interface import SchedulerThread
from stallproof.spec.events import Backlogged, Effect, SlotReleased, SlotTaken
from stallproof.spec.situations import Situation
from stallproof.spec.state_marks import Deadline, Movable, Unordered

# The reaper puts this behind a sequence's last request. The slot is released when it comes to the front.
IDLE_MARK = None


class Slot:
    def __init__(self, strategy: "Strategy", number: int) -> None:
        self.strategy = strategy
        self.number = number
        self.queue: deque[Inference | None] = deque()

    def __lt__(self, other: "Slot") -> bool:
        return self.number < other.number


class Strategy:
    """What forms one instance's batches."""

    instance_name: str
    thread: SchedulerThread
    slots: Sequence[Slot]

    def enqueue(self, slot: Slot, request: Inference | None) -> Effect | None:
        """Takes a request of the slot's sequence, or the reaper's mark."""
        raise NotImplementedError

    def payload_ran(self, payload: Payload) -> Effect | None:
        return None

    def payload_released(self) -> None: ...

    def held_requests(self) -> Iterable[Inference]:
        return [request for slot in self.slots for request in slot.queue if request]


class BacklogEntry(Movable):
    """The requests of one sequence that has no slot yet."""

    times_out: Annotated[float, Deadline("it has come, or it has not")]

    def __init__(self) -> None:
        self.requests: list[Inference] = []
        self.times_out = inf


class SlotTable:
    """It knows an id from its START's arrival until its END's arrival, or until the reaper finds it idle."""

    slot_of: Annotated[dict[int, Slot], Unordered("the reaper sorts it")]
    idle_at: Annotated[dict[int, int], Deadline("an id has been idle for too long, or it has not")]

    def __init__(self, context: Context, idle_us: int) -> None:
        self.context = context
        self.lock = context.lock(locks.SEQUENCES)
        self.idle_ns = idle_us * US
        self.free: list[Slot] = []  # a heap, which breaks ties between instances as the C++ library's does
        self.backlog: deque[BacklogEntry] = deque()
        self.slot_of = {}
        self.entry_of: dict[int, BacklogEntry] = {}
        self.idle_at = {}  # for each id that it knows

    def place(self, request: Inference) -> tuple[Slot | BacklogEntry, Effect | None]:
        """Where the request goes. The caller holds the lock, and hands it to a slot only after letting go."""
        sequence = request.sequence
        effect: Effect | None = None
        if sequence not in self.idle_at:
            if self.free:
                slot = self.slot_of[sequence] = heappop(self.free)
                effect = SlotTaken(sequence, slot.strategy.instance_name, slot.number)
            else:
                self.entry_of[sequence] = BacklogEntry()
                self.backlog.append(self.entry_of[sequence])
        self.idle_at[sequence] = self.context.now + self.idle_ns
        place = self.slot_of.get(sequence) or self.entry_of[sequence]
        if isinstance(place, BacklogEntry):
            self.context.observer.met(Situation.BACKLOG)
            place.requests.append(request)
            if request.timeout_us:
                place.times_out = min(place.times_out, self.context.now + request.timeout_us * US)
            effect = Backlogged(sequence)
        if request.end:
            self.forget(sequence)
        return place, effect

    def forget(self, sequence: int) -> None:
        del self.idle_at[sequence]
        self.slot_of.pop(sequence, None)
        self.entry_of.pop(sequence, None)

    def release(self, slot: Slot) -> SlotReleased:
        """Gives the slot to the backlog's first sequence, with all its requests, or else frees it."""
        with self.lock:
            if not self.backlog:
                heappush(self.free, slot)
                return SlotReleased(slot.strategy.instance_name, slot.number)
            entry = self.backlog.popleft()
            slot.queue.extend(entry.requests)
            last = entry.requests[-1]
            if not last.end:
                del self.entry_of[last.sequence]
                self.slot_of[last.sequence] = slot
            return SlotReleased(slot.strategy.instance_name, slot.number, last.sequence)
