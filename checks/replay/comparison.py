"""When a real outcome counts as the simulated one, and when a scenario has only one outcome to expect.

Two runs *agree* if each request has the same outcome and batch size, and its times are within the tolerance. A real
server adds a little to each execution, which adds up along a queue, so the tolerance for lateness grows with the
executions that came before. A *nearby* run is the simulation with every arrival and execution a few milliseconds late,
at random. A scenario *hangs on timing* if a nearby run disagrees with it: no real run of it can then refute the model.
"""

import random
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

from stallproof.checks.harness.simulator import simulate
from stallproof.spec.inputs.scenario import Observation, Reload
from stallproof.spec.results.run import Run

TOLERANCE_MS = 25.0
OVERHEAD_MS = 2.0  # what the server may add to each execution and each call; it adds up along a queue
SLOW_OVERHEAD_MS = 8.0
JITTER_MS = 4.0
JITTER_TRIALS = 24


def differing(
    run: Run, observed: Mapping[str, Observation], tolerance_ms: float = TOLERANCE_MS, overhead_ms: float = OVERHEAD_MS
) -> tuple[str, ...]:
    """The requests whose outcome, batch size or times are not those of `run`."""
    ends = [execution.end_ms for execution in run.executions if execution.end_ms is not None]
    ends += [call.answered_ms for call in run.log if call.id not in run.observed and call.answered_ms is not None]
    ends.sort()

    def alike(ours: Observation, theirs: Observation) -> bool:
        if (ours.outcome, ours.batch_size) != (theirs.outcome, theirs.batch_size):
            return False
        times = ((ours.start_ms, theirs.start_ms), (ours.end_ms, theirs.end_ms))
        return all(
            -tolerance_ms <= real - due <= max(tolerance_ms, overhead_ms * bisect_right(ends, due))
            for due, real in times
            if due is not None and real is not None
        )

    return tuple(name for name, ours in run.observed.items() if not alike(ours, observed[name]))


def hangs_on_timing(run: Run) -> bool:
    """Whether errors of a few milliseconds, which any real run has, change the outcome."""
    return any(differing(run, near.observed, overhead_ms=JITTER_MS) for near in _nearby(run, JITTER_MS, JITTER_TRIALS))


def slowness_explains(run: Run, observed: Mapping[str, Observation], tolerance_ms: float) -> bool:
    """Whether the simulation gives `observed` once each step takes as long as it may on a slow machine."""
    slower = chain([run], _nearby(run, SLOW_OVERHEAD_MS, 4 * JITTER_TRIALS))
    return any(not differing(near, observed, tolerance_ms, SLOW_OVERHEAD_MS) for near in slower)


def reloads_at_rest(run: Run) -> list[Reload]:
    """Those with no request in the server. Only for them can the clock stop while real instances start and exit."""
    return [
        reload
        for reload in run.scenario.reloads
        if not any(
            entry.arrived_ms <= reload.at_ms and (entry.answered_ms is None or entry.answered_ms >= reload.at_ms)
            for entry in run.log
        )
    ]


def _nearby(run: Run, jitter_ms: float, count: int) -> Iterator[Run]:
    """Runs in which arrivals and executions are a little late. A call's lateness is added to its caller's."""
    draws, scenario = random.Random(0), run.scenario
    calls = scenario.system.calls

    def late(steps: int = 1) -> float:
        return draws.uniform(0, steps * jitter_ms)

    for _ in range(count):
        requests = []
        for request in scenario.requests:
            steps = 1 + sum(1 + len(calls.get(callee, ())) for callee in calls.get(request.model, ()))
            requests.append(replace(request, at_ms=request.at_ms + late(), run_ms=request.run_ms + late(steps)))
        reloads = tuple(replace(reload, at_ms=reload.at_ms + jitter_ms / 2) for reload in scenario.reloads)
        until_ms = max(0, scenario.until_ms + late(2) - jitter_ms)
        yield simulate(replace(scenario, requests=tuple(requests), reloads=reloads, until_ms=until_ms))
