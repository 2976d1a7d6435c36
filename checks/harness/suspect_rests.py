"""Picks the rests of a long run at which an invariant could be broken. Judging one costs a look at every instance.

Some faults last: a wrong consumer count stays wrong. For those it is enough to judge now and then, as seldom as keeps
the cost of a rest the same for any number of instances, and after the first merge, which is the likeliest cause.
Other faults pass, and so every rest at which one is possible is judged:

- A batcher can oversleep only if it holds requests, has no timer running for them, and a thread is parked.
- The rate limiter can err only if it has resources to give or a payload waits for it. Its state is judged once for each
  set of running and staged instances.
"""

from collections.abc import Iterable

from stallproof.checks.harness.snapshots import gate_is_open
from stallproof.impl.model import LoadedModel
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.schedulers.interface import Waiting
from stallproof.spec.inputs.scenario import Action, Scenario

FEWEST_RESTS_BETWEEN = 200
MOST_STATES_KEPT = 100_000


class SuspectRests:
    def __init__(self, scheduler: Scheduler, scenario: Scenario) -> None:
        self._limiter = scheduler.limiter
        instances = sum(len(config.instances) for config in scenario.system.models.values())
        self._interval = self._rests_left = max(FEWEST_RESTS_BETWEEN, instances)
        self._merged = False
        self._limiter_states: set[int] = set()
        self._with_bound_payloads = {request.model for request in scenario.requests if request.instance is not None}

    def merged(self) -> None:
        if not self._merged:
            self._merged, self._rests_left = True, 0

    def reloaded(self) -> None:
        self._limiter_states.clear()
        self._rests_left = 0

    def all_are_due(self) -> bool:
        """Called once a rest. Whether it is time to look for lasting faults, in every model."""
        self._rests_left -= 1
        if self._rests_left > 0:
            return False
        self._rests_left = self._interval
        return True

    def is_suspect(self, touched: Iterable[LoadedModel]) -> bool:
        for model in touched:
            if model.scheduler.threads and model.queues.parked:
                for batcher in model.scheduler.threads:
                    oversleeps = batcher.next is Action.TIME_OUT and batcher.waiting is not Waiting.TO_FILL
                    if oversleeps and any(batcher.queued()) and (not model.config.batching or gate_is_open(model)):
                        return True
        return self._limiter is not None and self._limiter_is_suspect(self._limiter, touched)

    def _limiter_is_suspect(self, limiter: RateLimiter, touched: Iterable[LoadedModel]) -> bool:
        if any(map(self._may_overlook, touched)):
            return True
        if not (limiter.staged or limiter.pools.totals):
            return False
        state = hash((frozenset(limiter.allocated), frozenset(limiter.staged)))
        if state in self._limiter_states:
            return False
        if len(self._limiter_states) < MOST_STATES_KEPT:
            self._limiter_states.add(state)
        return True

    def _may_overlook(self, model: LoadedModel) -> bool:
        """Whether a payload may wait in the limiter beside an instance that has no work."""
        if not (model.queues.parked or model.config.device_blocking):
            return False
        if model.config.sequences or model.leaving or model.name in self._with_bound_payloads:
            return bool(model.limited.waiting) or any(each.waiting for each in model.queues.instances)
        return bool(model.limited.waiting)
