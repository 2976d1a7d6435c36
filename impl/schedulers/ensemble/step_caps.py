"""`max_inflight_requests`: how many unanswered requests each step may have, over all of the ensemble's requests."""

from math import inf
from typing import Annotated, NamedTuple

from stallproof.impl import locks
from stallproof.impl.context import US, Context
from stallproof.impl.schedulers.ensemble.carriers import Carrier, Carriers
from stallproof.impl.schedulers.interface import SchedulerThread, Waiting
from stallproof.spec.events import Event, LeftCap
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.situations import Situation
from stallproof.spec.state_marks import Deadline
from stallproof.spec.triton.config import LONGEST_BLOCK_US


class BlockedOffer(NamedTuple):
    carrier: Carrier
    step: int
    gives_up_at: int


class StepCaps(SchedulerThread):
    """As a thread, it stands for all those that are blocked at this ensemble's caps."""

    blocked: Annotated[list[BlockedOffer], Deadline("its patience has run out, or it has not")]

    def __init__(self, context: Context, name: str, cap: int, steps: int, carriers: Carriers) -> None:
        self.context = context
        self.name = f"{name}/offers"
        self.model_name = name
        self.cap = cap
        self.carriers = carriers
        self.lock = context.lock(locks.STEP_CAP)
        self.in_flight = [0] * steps
        self.blocked = []
        self.next = Action.TIME_OUT
        self.waiting = Waiting.TO_FILL
        self.sleep_ends = inf

    def has_room(self, step: int) -> bool:
        return self.in_flight[step] < self.cap

    def count(self, step: int, change: int) -> None:
        with self.lock:
            self.in_flight[step] += change
        self.wake()

    def block(self, carrier: Carrier, step: int) -> None:
        self.context.observer.met(Situation.STEP_CAP)
        self.blocked.append(BlockedOffer(carrier, step, self.context.now + LONGEST_BLOCK_US * US))
        self.wake()

    def wake(self) -> None:
        self.next = Action.OFFER if any(self.has_room(each.step) for each in self.blocked) else Action.TIME_OUT
        self.sleep_ends = self.blocked[0].gives_up_at if self.blocked else inf
        self.context.observer.signalled(self)

    def step(self) -> Event:
        first = next(each for each in self.blocked if self.has_room(each.step) or each.gives_up_at <= self.context.now)
        self.blocked.remove(first)
        return LeftCap(not self.has_room(first.step), self.carriers.resume(first.carrier))
