"""What a sequence batcher should do, worked out from its config and from what has arrived and run.

These books share no code with the scheduler, and never look into it. A *seat* is one slot of one instance. A taken
seat has a *line*: its sequence's requests that have not been *sent on* to a batch or to Oldest's batcher, and perhaps
the reaper's mark, which is None. A request is *out* from when it is sent on until its seat may send the next.
"""

from collections.abc import Iterator, Sequence
from math import inf
from typing import Annotated, NamedTuple

from stallproof.spec.happenings import MICROSECOND, Requests, SeenRequest
from stallproof.spec.state_marks import Deadline, Unordered
from stallproof.spec.triton.config import ModelConfig, Oldest

LOOKS_EVERY = 50_000 * MICROSECOND  # the reaper, while a sequence is idle in the backlog

_LOOKED_UP = Unordered("it is only looked up, or sorted")


class Seat(NamedTuple):
    instance: str
    slot: int


class DirectBatch(NamedTuple):
    requests: Requests = ()
    size: int = 0  # with its null requests


class SlotBooks:
    lines: Annotated[dict[Seat, tuple[SeenRequest | None, ...]], _LOOKED_UP]
    seat_of: Annotated[dict[int, Seat], _LOOKED_UP]
    out: Annotated[dict[Seat, SeenRequest], _LOOKED_UP]
    idle_at: Annotated[dict[int, int], Deadline("an id has been idle for too long, or it has not")]

    def __init__(self, config: ModelConfig, instances: Sequence[str]) -> None:
        assert config.sequences
        self.config = config
        self.oldest = isinstance(config.sequences.strategy, Oldest)
        self.idle_ns = config.sequences.idle_us * MICROSECOND
        self.instances = tuple(instances)
        self.lines, self.seat_of, self.out = {}, {}, {}
        self.backlog: tuple[Requests, ...] = ()
        self.idle_at = {}  # of each known id

    def refuses(self, request: SeenRequest) -> bool:
        return request.batch > 1 or not request.sequence or not (request.start or request.sequence in self.idle_at)

    def seats_for(self, request: SeenRequest) -> list[Seat]:
        """Its sequence's own, or the free ones with the lowest number. None at all means the backlog."""
        if request.sequence in self.idle_at:
            return [self.seat_of[request.sequence]] if request.sequence in self.seat_of else []
        for slot in range(self.config.slots_per_instance):
            if free := [Seat(each, slot) for each in self.instances if (each, slot) not in self.lines]:
                return free
        return []

    def admit(self, request: SeenRequest, seat: Seat | None, now: int) -> Requests:
        """Gives the requests that are handed over by it."""
        sequence = request.sequence
        if seat:
            self.seat_of[sequence] = seat
            self.lines[seat] = (*self.lines.get(seat, ()), request)
        elif sequence in self.idle_at:
            self.backlog = tuple([(*each, request) if _goes_on(each) == sequence else each for each in self.backlog])
        else:
            self.backlog += ((request,),)
        self.idle_at[sequence] = now + self.idle_ns
        if request.end:
            self._forget(sequence)
        return self._hand_over(seat) if seat else ()

    def reap(self, now: int) -> tuple[Requests, Requests]:
        """Gives the requests that have timed out in the backlog, and those that are handed over."""
        expired = [entry for entry in self.backlog if _times_out(entry) <= now]
        self.backlog = tuple([entry for entry in self.backlog if entry not in expired])
        for entry in expired:
            self._forget(_goes_on(entry))
        handed_over: Requests = ()
        for sequence, seat in sorted(self.seat_of.items()):
            if self.idle_at[sequence] <= now:
                self._forget(sequence)
                self.lines[seat] += (None,)
                handed_over += self._hand_over(seat)
        return sum(expired, ()), handed_over

    def strike(self, request: SeenRequest) -> None:
        """For a request that has left out of turn. That is a fault already, and the books need only stay in order."""
        self.lines = {seat: tuple([each for each in line if each is not request]) for seat, line in self.lines.items()}
        entries = (tuple([each for each in entry if each is not request]) for entry in self.backlog)
        self.backlog = tuple(filter(None, entries))

    def reaper_due(self, now: int) -> float:
        idle = (self.idle_at[sequence] for sequence in self.seat_of)
        times = [*(time if time > now else now + LOOKS_EVERY for time in idle), *map(_times_out, self.backlog)]
        return min(times, default=inf)

    def free_again(self, seats: Sequence[Seat]) -> Requests:
        """These seats' requests are no longer out. Gives those that are handed over."""
        handed_over: Requests = ()
        for seat in seats:
            self.out.pop(seat, None)
            handed_over += self._hand_over(seat)
        return handed_over

    def direct_due(self, instance: str) -> float:
        """When Direct must next choose for this instance. 0 is at once."""
        fronts = [front for _, front in self._fronts(instance)]
        if not fronts or any(seat.instance == instance for seat in self.out):
            return inf
        if None in fronts or len(fronts) >= self.config.ready_slots_wanted or not self.config.delay_us:
            return 0
        return min(front.arrived for front in fronts if front) + self.config.delay_us * MICROSECOND

    def direct_batch(self, instance: str, now: int) -> DirectBatch:
        if self.direct_due(instance) == inf:
            return DirectBatch()
        for seat, front in list(self._fronts(instance)):
            if front is None:
                self._send_on(seat)
        if self.direct_due(instance) > now:
            return DirectBatch()
        ready = [(seat, front) for seat, front in self._fronts(instance) if front]
        alike = [(seat, front) for seat, front in ready if front.shape == ready[0][1].shape]
        for seat, _ in alike:
            self._send_on(seat)
        return DirectBatch(tuple([front for _, front in alike]), size=ready[-1][0].slot + 1)

    def _fronts(self, instance: str) -> Iterator[tuple[Seat, SeenRequest | None]]:
        return (
            (seat, self.lines[seat][0]) for seat in sorted(self.lines) if seat.instance == instance and self.lines[seat]
        )

    def _hand_over(self, seat: Seat) -> Requests:
        while self.oldest and self.lines.get(seat) and seat not in self.out:
            if request := self._send_on(seat):
                return (request,)
        return ()

    def _send_on(self, seat: Seat) -> SeenRequest | None:
        """An END or a mark gives the seat to the backlog's first sequence, or frees it."""
        request, self.lines[seat] = self.lines[seat][0], self.lines[seat][1:]
        if request:
            self.out[seat] = request
        if request is None or request.end:
            del self.lines[seat]
            if self.backlog:
                entry, self.backlog = self.backlog[0], self.backlog[1:]
                self.lines[seat] = entry
                if sequence := _goes_on(entry):
                    self.seat_of[sequence] = seat
        return request

    def _forget(self, sequence: int) -> None:
        self.idle_at.pop(sequence, None)
        self.seat_of.pop(sequence, None)


def _goes_on(entry: Requests) -> int:
    """The id of a backlog entry whose END has not come, or else 0."""
    return 0 if entry[-1].end else entry[-1].sequence


def _times_out(entry: Requests) -> float:
    return min((each.arrived + each.timeout_us * MICROSECOND for each in entry if each.timeout_us), default=inf)
