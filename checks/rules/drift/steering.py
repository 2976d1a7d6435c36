"""Steers one model's threads into a merge, and measures what it costs.

A merge needs two overdue payloads in the shared queue at once, so the instances must be slow to wake while the batcher
queues both. A *cue* lets one kind of thread run while the others stand still, and a *plan* is a list of cues and
arrivals. A few known plans cover the usual configs. Failing those, plans are drawn at random, and the first that merges
is shortened. Whichever it is, the merge is seen on the reference scheduler, never inferred.
"""

import random
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from stallproof.checks.harness.shrink import prune
from stallproof.checks.harness.stepped import Driver, Move, Send, Setup, Tick
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.properties import Situation

RANDOM_PLANS = 400
_ENDLESS = 200  # steps of the batcher, past which it is taken to be going round in circles


class Cue(Enum):
    WAIT = auto()  # the delay runs out
    BATCH = auto()  # the batcher runs until it blocks, while the instances are slow to wake
    BATCH_ONE = auto()  # or only until it has queued a payload
    TAKE = auto()  # one instance takes a payload
    FINISH = auto()  # the running instances finish and park


# A number is a request of that batch size.
Plan = Sequence[Cue | int]


class Steering:
    def __init__(self, setup: Setup) -> None:
        self.driver = Driver(setup)
        (self.model,) = self.driver.scheduler.models.values()
        (self.batcher,) = self.model.scheduler.threads
        self.moves: list[Move] = []

    def merges(self, plan: Plan) -> bool:
        """Follows the plan, and stops at its first merge."""
        self.driver.history.seen.clear()
        for cue in plan:
            self._follow(cue)
            if Situation.MERGE in self.driver.history.seen:
                return True
        return False

    def play(self, *steps: Cue | Move) -> None:
        for step in steps:
            if isinstance(step, Cue):
                self._follow(step)
            else:
                self._move(step)

    def usable_threads(self) -> int:
        """How many long requests run at once, after all earlier work is done."""
        for _ in range(len(self.driver.context.unanswered) + 1):
            for cue in (Cue.FINISH, Cue.BATCH, Cue.WAIT, Cue.BATCH, Cue.TAKE, Cue.FINISH):
                self._follow(cue)
        for _ in self.model.workers:
            for cue_or_size in (max(1, self.model.config.max_batch_size), Cue.BATCH, Cue.TAKE):
                self._follow(cue_or_size)
        return sum(worker.executing for worker in self.model.workers)

    def _follow(self, cue: Cue | int) -> None:
        match cue:
            case int():
                self._move(Send(self.model.name, cue))
            case Cue.WAIT:
                self._move(Tick(self.model.config.delay_us + 1))
            case Cue.BATCH | Cue.BATCH_ONE:
                for _ in range(_ENDLESS):
                    action = self.batcher.offer()
                    if action:
                        self._move(self.batcher.name)
                    if action is None or (action is Action.PUSH and cue is Cue.BATCH_ONE):
                        break
            case Cue.TAKE:
                taker = next((each for each in self.model.workers if each.offer() is Action.TAKE), None)
                if taker:
                    self._move(taker.name)
                    if Situation.MERGE not in self.driver.history.seen:
                        self._move(taker.name)  # its wake-up to the batcher
            case Cue.FINISH:
                for worker in self.model.workers:
                    while worker.offer() not in (None, Action.TAKE):
                        self._move(worker.name)

    def _move(self, move: Move) -> None:
        self.driver.apply(move)
        self.moves.append(move)


def merge_plan(setup: Setup) -> Plan | None:
    """A way to a merge: a known one, or else one found at random."""
    (config,) = setup.system.models.values()
    full = max(1, config.max_batch_size)
    for plan in _known_plans(max(config.preferred_sizes, default=1), full):
        if Steering(setup).merges(plan):
            return plan
    draw = random.Random(0)
    cues: list[Cue | int] = [*Cue, Cue.BATCH, Cue.BATCH_ONE, 1, full, *config.preferred_sizes[:2]]
    for _ in range(RANDOM_PLANS):
        plan = draw.choices(cues, k=40)
        if Steering(setup).merges(plan):
            return prune(plan, lambda shorter: Steering(setup).merges(shorter))
    return None


def _known_plans(largest_preferred: int, full: int) -> Iterator[Plan]:
    """The batcher starts a second payload only once the first is closed or taken, and the two must fit together."""
    late = (Cue.WAIT, Cue.BATCH_ONE)
    # A preferred size below the maximum closes a payload that has room left.
    yield (largest_preferred, *late, 1, *late, Cue.TAKE)
    # A payload that did not fit into an earlier merge is marked taken, though it still waits.
    marked = (full, Cue.BATCH, 1, Cue.BATCH, *late, Cue.TAKE)
    yield (*marked, 1, Cue.BATCH, *late, Cue.TAKE)
    yield (*marked, Cue.FINISH, 1, Cue.BATCH, *late, Cue.TAKE)
    # Under a timeout below the delay: a large request closes a small payload, and then expires.
    closed_early = (1, full, Cue.BATCH_ONE, Cue.WAIT)
    yield (*closed_early, Cue.BATCH, *closed_early, Cue.TAKE)
