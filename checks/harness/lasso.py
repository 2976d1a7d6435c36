"""Tells whether a stretch of a schedule can repeat for ever, fairly, while an instance stays staged."""

from itertools import pairwise

from stallproof.checks.harness.snapshots import shared_claims
from stallproof.impl.scheduler import Scheduler


class Lasso:
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.instances = [each for model in scheduler.models.values() for each in model.queues.instances]
        self.ranks = [instance.rank for instance in self.instances]
        self.start = self._standing()
        self.staged = {instance: instance.staged_for for instance in self.instances if instance.staged_for}
        self.neglected = {thread.name for thread in scheduler.threads() if thread.offer()}

    def saw(self, stepped: str) -> None:
        self.neglected &= {thread.name for thread in self.scheduler.threads() if thread.offer()} - {stepped}

    def starved(self) -> str | None:
        gains = [(rank, each.rank - rank) for rank, each in zip(self.ranks, self.instances, strict=True)]
        # If a better instance gains faster, the two change places at last, and the loop with them.
        order_lasts = all(gain <= next_gain for (_, gain), (_, next_gain) in pairwise(sorted(gains)))
        if self.neglected or not order_lasts or self._standing() != self.start:
            return None
        return next((each.name for each, payload in self.staged.items() if each.staged_for is payload), None)

    def _standing(self) -> object:
        return (
            [thread.offer() for thread in self.scheduler.threads()],
            [shared_claims(model) for model in self.scheduler.models.values()],
            [instance.staged_for is not None for instance in self.instances],
            len(self.scheduler.context.unanswered),
        )
