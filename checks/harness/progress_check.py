"""Tells a run whose threads will go on for ever, to no purpose, from one that is only long."""

from collections.abc import Hashable

from stallproof.checks.harness.durations import durations_us
from stallproof.impl.context import US
from stallproof.spec.inputs.scenario import Scenario

STEPS_BETWEEN_LOOKS = 5_000
LONGEST_BUILT_IN_WAIT_US = 300_000_000  # that of an ensemble at its cap


class NeverRests(Exception):
    """It names a thread."""


class ProgressCheck:
    """A run never rests if it takes thousands of steps at one moment and gets nothing done, or if its timers go on
    long after every delay and timeout has run out.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        instances = sum(len(config.instances) for config in scenario.system.models.values())
        self.next_look = self.interval = STEPS_BETWEEN_LOOKS + 20 * instances
        self.done: Hashable = None
        self.done_at = self.last_look_at = 0

    def look(self, thread: str, steps: int, now: int, done: Hashable, busy_until: float) -> None:
        """`done` changes with each arrival and answer. An execution or a client has a say until `busy_until`."""
        if done != self.done or self.last_look_at < min(now, busy_until):
            self.done, self.done_at = done, now
        elif now == self.last_look_at or now - self.done_at > 2 * self._longest_wait_us() * US:
            raise NeverRests(thread)
        self.next_look, self.last_look_at = steps + self.interval, now

    def _longest_wait_us(self) -> int:
        own = (request.timeout_us for request in self.scenario.requests)
        return max(LONGEST_BUILT_IN_WAIT_US, *durations_us(self.scenario.system), *own)
