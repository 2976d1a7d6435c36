"""Tells whether a stretch of a schedule can repeat for ever, fairly, and what then waits for ever."""

from collections.abc import Iterator
from itertools import pairwise

from stallproof.checks.harness.snapshots import LiveSnapshot, shared_claims
from stallproof.impl.scheduler import Scheduler
from stallproof.spec.properties import PROPERTIES, Property
from stallproof.spec.triton.allocator_memory import frozen


class Lasso:
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.instances = [each for model in scheduler.models.values() for each in model.queues.instances]
        self.ranks = [instance.rank for instance in self.instances]
        self.start = self._standing()
        self.waits = [(each, each.wait) for each in PROPERTIES.values() if each.wait and not each.wait.clients_stop]
        self.waiting = {each: wait.waiting(LiveSnapshot(scheduler)) for each, wait in self.waits}
        self.neglected = {thread.name for thread in scheduler.threads() if thread.offer()}

    def saw(self, stepped: str) -> None:
        self.neglected &= {thread.name for thread in self.scheduler.threads() if thread.offer()} - {stepped}
        for each, wait in self.waits:
            still = wait.waiting(LiveSnapshot(self.scheduler))
            self.waiting[each] = tuple(name for name in self.waiting[each] if name in still)

    def endless_waits(self) -> Iterator[tuple[Property, str]]:
        before = dict(zip(self.instances, self.ranks, strict=True))
        busy = {each.thread.model_name for each in self.instances if each.staged_for or each.rank != before[each]}
        gains = [(rank, each.rank - rank) for each, rank in before.items() if each.thread.model_name in busy]
        # If a better instance gains faster, the two change places at last, and the loop with them.
        order_lasts = all(gain <= next_gain for (_, gain), (_, next_gain) in pairwise(sorted(gains)))
        if not self.neglected and order_lasts and self._standing() == self.start:
            yield from ((each, wait.message(self.waiting[each])) for each, wait in self.waits if self.waiting[each])

    def _standing(self) -> object:
        return (
            [thread.offer() for thread in self.scheduler.threads()],
            [shared_claims(model) for model in self.scheduler.models.values()],
            [instance.staged_for is not None for instance in self.instances],
            len(self.scheduler.context.unanswered),
            self.scheduler.limiter and frozen(self.scheduler.limiter.memory),
        )
