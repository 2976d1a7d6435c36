"""Makes a real server's threads take the order that a schedule gives them, as a busy machine does by chance.

There are two ways to hold a thread back. A *late take* is a batch that the schedule leaves in the queue for a while
although an instance is free: the instances' threads are paused for that while. Any other race is between an instance
and the batcher that it has just woken, and the batcher wins it once the instances' threads have the lowest priority.
"""

import time
from collections.abc import Iterator

from stallproof.checks.replay.client import Pause
from stallproof.checks.replay.comparison import differing
from stallproof.checks.replay.server import Server
from stallproof.checks.replay.threads import put_last, tell_apart
from stallproof.spec.inputs.scenario import Action, Scenario
from stallproof.spec.results.run import Run

SHORTEST_PAUSE_MS = 2.0  # a shorter one cannot be timed
PAUSING_SECONDS = 0.05


def hold_threads_back(server: Server, scenario: Scenario, attempt: int) -> list[Pause]:
    """Prepares a fresh server, and gives the pauses to make during the run. Every second attempt is left to chance."""
    late_takes = list(_late_takes(scenario))
    if not late_takes and attempt % 2:
        return []
    instances = tuple(tell_apart(server).silent)
    if not late_takes:
        put_last(instances)
    pauses = []
    for queued_ms, taken_ms in late_takes:
        if queued_ms < SHORTEST_PAUSE_MS:
            server.pause(instances)
            time.sleep(PAUSING_SECONDS)
        else:
            pauses.append(Pause(queued_ms - SHORTEST_PAUSE_MS, instances))
        pauses.append(Pause(taken_ms, ()))
    return pauses


def _late_takes(scenario: Scenario) -> Iterator[tuple[float, float]]:
    """When a batch is queued, and when the next one is taken."""
    queued_ms = None
    for step in scenario.schedule:
        if step.action is Action.PUSH and queued_ms is None:
            queued_ms = step.at_ms
        elif step.action is Action.TAKE and queued_ms is not None:
            if step.at_ms - queued_ms >= SHORTEST_PAUSE_MS:
                yield queued_ms, step.at_ms
            queued_ms = None


def after_the_race(scheduled: Run, unscheduled: Run, tolerance_ms: float) -> set[str]:
    """The requests that start after the first that shows the race. It can strike them again, so they prove nothing."""
    showing = differing(scheduled, unscheduled.observed, tolerance_ms)
    starts = {name: seen.start_ms for name, seen in scheduled.observed.items() if seen.start_ms is not None}
    first = min((starts[name] for name in showing if name in starts), default=None)
    return {name for name, start in starts.items() if first is not None and start > first}
