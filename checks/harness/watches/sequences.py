"""Keeps a sequence model's books, and lays what it sees beside what they call for."""

from typing import Annotated

from stallproof.checks.harness.watches.watch import Judge, Watch
from stallproof.impl.context import Inference, Thread
from stallproof.impl.model import LoadedModel
from stallproof.impl.worker import Worker
from stallproof.spec import scheduler_happenings as seen
from stallproof.spec.happenings import Requests
from stallproof.spec.inputs.scenario import Action, Outcome
from stallproof.spec.slot_books import DirectBatch, Seat, SlotBooks
from stallproof.spec.state_marks import Forgotten, Unordered

_LOOKED_UP = Unordered("it is only looked up")
_WITHIN_A_STEP = Forgotten("it is put back at the end of every step")


class SequenceWatch(Watch):
    since_start: Annotated[dict[int, Requests], _LOOKED_UP]  # each id's waiting requests, from its last START on
    last_in_seat: Annotated[dict[Seat, int], _LOOKED_UP]
    running: Annotated[dict[str, tuple[Seat, ...]], _LOOKED_UP]  # by instance, until those seats are free again
    arriving: Annotated[Inference | None, _WITHIN_A_STEP]
    rejected: Annotated[Requests, _WITHIN_A_STEP]
    handed_over: Annotated[Requests, _WITHIN_A_STEP]
    due_rejected: Annotated[Requests, _WITHIN_A_STEP]
    due_batch: Annotated[DirectBatch | None, _WITHIN_A_STEP]

    def __init__(self, model: LoadedModel, judge: Judge) -> None:
        self.model = model
        self.context = model.context
        self.judge = judge
        self.books = SlotBooks(model.config, [instance.name for instance in model.queues.instances])
        (self.reaper,) = (thread for thread in model.scheduler.threads if thread.bound_to is None)
        self.batchers = tuple((each.bound_to.name, each) for each in model.scheduler.threads if each.bound_to)
        self.since_start, self.last_in_seat, self.running = {}, {}, {}
        self._forget_step()

    def before_step(self, thread: Thread, action: Action | None) -> None:
        if thread is self.reaper:
            self.due_rejected, self.handed_over = self.books.reap(self.context.now)
        elif action is Action.CHOOSE and not self.books.oldest:
            instance = next(name for name, batcher in self.batchers if batcher is thread)
            self.due_batch = self.books.direct_batch(instance, self.context.now)

    def arrived(self, model: str, request: Inference) -> None:
        self._seat_arrival()
        self.arriving = request

    def started(self, thread: Thread, requests: list[Inference]) -> None:
        due_seats = {request: seat for seat, request in self.books.out.items()}
        for request in requests:
            seat, waiting = Seat(thread.name, request.slot), self.since_start.get(request.sequence, ())
            overtaken = waiting[: waiting.index(request)] if request in waiting else ()
            beside = tuple([each for each in requests if each.slot == request.slot and each is not request])
            last = self.last_in_seat.pop(seat, 0)
            self.judge(seen.SequenceStart(request, seat, last, overtaken, beside, due_seats.get(request)))
            self._waits_no_longer(request)
            if request not in due_seats:
                self.books.strike(request)
            if not request.end:
                self.last_in_seat[seat] = request.sequence
        self.running[thread.name] = tuple([due_seats[request] for request in requests if request in due_seats])

    def finished(self, thread: Thread) -> None:
        self._seat_arrival()
        if self.books.oldest:
            self.handed_over += self.books.free_again(self.running.pop(thread.name, ()))

    def answered(self, model: str, request: Inference, outcome: Outcome) -> None:
        if request is self.arriving:
            self._seat_arrival(refused=outcome is Outcome.REFUSED)
        if outcome is Outcome.TIMEOUT:
            self.rejected += (request,)
        if outcome is not Outcome.OK and request not in self.due_rejected:
            self.books.strike(request)
        self._waits_no_longer(request)

    def after_step(self, thread: Thread | None) -> None:
        books, now = self.books, self.context.now
        self._seat_arrival()
        if isinstance(thread, Worker) and thread.payload is None and thread.name in self.running:
            books.free_again(self.running.pop(thread.name))
        self.judge(seen.Reaping(self.reaper.name, self.rejected, self.due_rejected))
        self.judge(seen.Sleeping(self.reaper.name, now, self.reaper.sleep_ends, books.reaper_due(now)))
        if books.oldest:
            queued = tuple([request for _, batcher in self.batchers for request in batcher.queued()])
            self.judge(seen.HandingOver(self.model.name, now, queued, tuple(books.out.values()), self.handed_over))
        else:
            self._look_at_direct(thread)
        self._forget_step()

    def _look_at_direct(self, stepped: Thread | None) -> None:
        taken = {seat.instance for seat in self.books.lines}
        for instance, batcher in self.batchers:
            if batcher is stepped and self.due_batch is not None:
                payload = batcher.unpushed
                requests = tuple(payload.requests) if payload else ()
                # The scheduler goes by the payload's tally, and the backend by what is in it.
                for size in sorted({payload.size, len(requests) + payload.null_requests}) if payload else [0]:
                    self.judge(seen.DirectChoice(batcher.name, DirectBatch(requests, size), self.due_batch))
            if instance in taken and batcher.asleep:
                due = self.books.direct_due(instance)
                self.judge(seen.Sleeping(batcher.name, self.context.now, batcher.sleep_ends, due))

    def _seat_arrival(self, refused: bool = False) -> None:
        """Only once the scheduler has dealt with a request does it show which of the equal free slots it took."""
        request, self.arriving = self.arriving, None
        if request is None:
            return
        instance, refusal_due = self.model.scheduler.instance_for(request), self.books.refuses(request)
        seats = self.books.seats_for(request)
        self.judge(seen.Seating(request, refused, instance, refusal_due, seats))
        if not refusal_due:
            seat = next((each for each in seats if each.instance == instance), seats[0] if seats else None)
            self.handed_over += self.books.admit(request, seat, self.context.now)
        if not refused:
            earlier = () if request.start else self.since_start.get(request.sequence, ())
            self.since_start[request.sequence] = (*earlier, request)

    def _waits_no_longer(self, request: Inference) -> None:
        if rest := tuple([each for each in self.since_start.pop(request.sequence, ()) if each is not request]):
            self.since_start[request.sequence] = rest

    def _forget_step(self) -> None:
        self.arriving, self.due_batch = None, None
        self.rejected, self.handed_over, self.due_rejected = (), (), ()
