"""The dynamic batcher: a thread that moves requests from its queue into payloads.

It fills one payload at a time, and goes on adding to it after submitting it, until it closes the payload or an instance
takes it. Before each choice it waits at its *gate*, which keeps it from running far ahead of the instances. A batcher
that *prefetches* may queue two payloads for each instance. One that does not, because its config has a queue policy to
enforce, may queue one only while the consumer count shows an idle instance.
"""

from collections.abc import Iterator
from itertools import islice
from math import ceil, inf

from stallproof.impl import locks
from stallproof.impl.context import Context, Inference, ids
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import LimitedModel
from stallproof.impl.schedulers.dynamic.batch_choice import BatchRules, Scan
from stallproof.impl.schedulers.dynamic.request_queue import RequestQueue
from stallproof.impl.schedulers.interface import LONGEST_SLEEP, SchedulerThread, Waiting
from stallproof.spec import events
from stallproof.spec.events import Event, Found, Ids
from stallproof.spec.inputs.scenario import Action, Outcome
from stallproof.spec.properties import Situation
from stallproof.spec.triton.behaviour import Patch
from stallproof.spec.triton.config import Batching, ModelConfig
from stallproof.spec.triton.releases import ReleaseTrait


class Batcher(SchedulerThread):
    def __init__(
        self,
        context: Context,
        name: str,
        model_name: str,
        config: ModelConfig,
        batching: Batching,
        model: LimitedModel,
        bound_to: ModelInstance | None = None,
    ) -> None:
        self.context = context
        self.name = name
        self.model_name = model_name
        self.bound_to = bound_to  # where it serves one instance alone
        self.model = model
        self.lock = context.lock(locks.BATCHER)
        self.rules = BatchRules(config)
        self.prefetching = not batching.prefetch_blockers or not ReleaseTrait.CONSUMER_GATE.is_in(context.release)
        self.variable_shape = config.variable_shape
        self.queue = RequestQueue(context, batching)
        self.payload = Payload(context, bound_to=bound_to)
        self.closed = False
        self.queued_size = 0
        self.target = 0
        self.standing_scan: Scan | None = None
        self.next = Action.TIME_OUT
        self.waiting = Waiting.FOR_REQUESTS
        self.sleep_ends = context.now + LONGEST_SLEEP
        self.wake_kept = False

    # Called from other threads.

    def enqueue(self, request: Inference) -> bool:
        """False if the queue is full."""
        with self.lock:
            self.queued_size += request.batch  # and so it stays, even if the request is refused
            if not self.queue.add(request):
                return False
            with self.payload.lock:
                worth_waking = self.arrivals_matter
            worth_waking = self.gate_is_open() and worth_waking
        if worth_waking:
            self.wake()
        return True

    def wake(self) -> None:
        if self.asleep:
            self._end_sleep()
            self.context.observer.signalled(self)
        elif self.next is Action.SLEEP and Patch.WAKE_AFTER_IDLE in self.context.patches:
            self.wake_kept = True

    def queued(self) -> Iterator[Inference]:
        return (request for request, _ in self.queue)

    @property
    def unpushed(self) -> Payload | None:
        return self.payload if self.next is Action.PUSH else None

    @property
    def open_payload(self) -> Payload | None:
        return None if self.closed or self.payload.taken else self.payload

    @property
    def arrivals_matter(self) -> bool:
        return self.variable_shape or self.closed or self.payload.taken or self.queued_size >= self.target

    def gate_is_open(self) -> bool:
        queues = self.model.queues
        if self.prefetching:
            with queues.lock:
                return len(queues.shared.payloads) < 2 * len(queues.instances)
        with queues.shared.count_lock:
            return queues.shared.consumer_count > 0

    @property
    def timer_matters(self) -> bool:
        if self.waiting is Waiting.AT_GATE:
            return self.gate_is_open() or (
                self.queue.may_reject and ReleaseTrait.TIMEOUT_SWEEP.is_in(self.context.release)
            )
        if self.waiting is Waiting.TO_FILL:
            # With no scan standing, it waits only for its payload to be taken, or for the next request to expire.
            return self.standing_scan is not None or next(iter(self.queue))[1] < inf
        return bool(self.queue)

    def skip_sleeps(self, until: int) -> None:
        if until > self.sleep_ends and self.waiting is not Waiting.TO_FILL:
            self.sleep_ends += ceil((until - self.sleep_ends) / LONGEST_SLEEP) * LONGEST_SLEEP

    @property
    def next_useful_timer(self) -> float:
        """At a closed gate, the sweeps before the next rejection find nothing. A timeout may be years long."""
        if self.waiting is not Waiting.AT_GATE or self.gate_is_open():
            return self.sleep_ends
        return self.sleep_ends + max(0, self.queue.next_rejection - self.sleep_ends) // LONGEST_SLEEP * LONGEST_SLEEP

    # The thread's own steps.

    def step(self) -> Event:
        match self.next:
            case Action.CHECK_GATE:
                return self.check_gate()
            case Action.SLEEP:
                return self.sleep_at_gate()
            case Action.TIME_OUT:
                return self.time_out()
            case Action.CHOOSE:
                return self.choose()
            case _:
                return self.push()

    def check_gate(self) -> Event:
        rejected = self._answer_rejected()  # what a scan rejects is answered only after the sleep that follows it
        if self.waiting is not Waiting.AT_GATE:
            with self.lock:
                with self.payload.lock:
                    if self.closed or self.payload.taken:
                        self._start_payload()
                if not self.queue:
                    self._sleep(Waiting.FOR_REQUESTS, self.context.now + LONGEST_SLEEP)
                    return events.CheckedGate(Found.NO_REQUESTS, rejected)
            self.waiting, self.sleep_ends = Waiting.AT_GATE, self.context.now + LONGEST_SLEEP
        if self.gate_is_open():
            self.next, self.waiting, self.sleep_ends = Action.CHOOSE, None, inf
            return events.CheckedGate(Found.OPEN_GATE, rejected)
        self.next = Action.SLEEP
        return events.CheckedGate(Found.CLOSED_GATE, rejected)

    def sleep_at_gate(self) -> Event:
        """A step of its own: no lock joins the test to the sleep, so a wake-up can fall between them."""
        self.context.observer.met(Situation.CLOSED_GATE)
        if self.wake_kept:
            self.next, self.wake_kept = Action.CHECK_GATE, False
            return events.KeptAwake()
        self.next = Action.TIME_OUT
        return events.SleptAtGate()

    def time_out(self) -> Event:
        self._end_sleep()
        if self.waiting is Waiting.AT_GATE and not self.gate_is_open():
            self.sleep_ends = self.context.now + LONGEST_SLEEP
            if ReleaseTrait.TIMEOUT_SWEEP.is_in(self.context.release):
                with self.lock:
                    self.queue.sweep()
                return events.SleepEnded(self._answer_rejected())
        return events.SleepEnded()

    def choose(self) -> Event:
        self.next = Action.CHECK_GATE
        payload, now = self.payload, self.context.now
        with self.lock, payload.lock:
            if payload.taken:
                return events.FoundPayloadTaken()
            resumed = self._resume_scan()
            if not (payload.requests or resumed):
                payload.knows_shape = True  # it learns it from the first request of a scan, and only then
            scan = self.rules.scan(self.queue.scan(), payload, resumed)
            choice = self.rules.decide(scan, payload, now)
            chosen = [self.queue.pop() for _ in range(choice.take)]
            payload.add(chosen)
            payload.cut_short |= scan.shape_changed
            for request in chosen + self.queue.rejected:
                self.queued_size -= request.batch
            self.closed |= choice.close
            self.target = self.target if choice.target is None else choice.target
        if choice.sleep_until is not None:
            self.standing_scan = scan
            self._sleep(Waiting.TO_FILL, choice.sleep_until)
            return events.HeldBack(ids(scan.requests), choice.sleep_until)
        if not chosen:
            if scan.shape_changed and not self.closed and not self.queue.rejected:
                # Triton spins here until the payload is taken. Taking it wakes the batcher, so a sleep does the same.
                self._sleep(Waiting.TO_FILL, min(now + LONGEST_SLEEP, next(iter(self.queue))[1]))
            return events.ChoseNothing(choice.close)
        if payload.submitted:
            return events.GrewPayload(ids(chosen))
        payload.batcher = self
        self.model.claim(payload)
        self.next = Action.PUSH
        return events.Claimed(ids(chosen))

    def push(self) -> Event:
        self.next = Action.CHECK_GATE
        return events.Pushed(self.payload.size, self.model.push(self.payload))

    def _start_payload(self) -> None:
        self.payload, self.closed, self.target = Payload(self.context, bound_to=self.bound_to), False, 0
        if Patch.RESCAN_NEW_PAYLOAD in self.context.patches:
            self.standing_scan = None
        # As released, a scan that stands goes on into this payload, past the request that would give it its shape.
        self.payload.knows_shape = self.standing_scan is None

    def _resume_scan(self) -> int:
        """How many requests the scan before its sleep has dealt with. It stands only if one of them has a timeout
        that is still to come, and no request has got in ahead of any of them.
        """
        scan, self.standing_scan = self.standing_scan, None
        if scan is None or not self.context.now < scan.nearest_timeout < inf:
            return 0
        return len(scan.requests) if scan.requests == list(islice(self.queued(), len(scan.requests))) else 0

    def _sleep(self, waiting: Waiting, until: float) -> None:
        self.next, self.waiting, self.sleep_ends = Action.TIME_OUT, waiting, until

    def _end_sleep(self) -> None:
        """A wait at the gate keeps its timer, since the batcher goes back to it if the gate is still closed."""
        self.next = Action.CHECK_GATE
        if self.waiting is not Waiting.AT_GATE:
            self.waiting, self.sleep_ends = None, inf

    def _answer_rejected(self) -> Ids:
        if not self.queue.rejected:
            return ()
        rejected, self.queue.rejected = self.queue.rejected, []
        for request in rejected:
            self.context.answer(request, Outcome.TIMEOUT)
        return ids(rejected)
