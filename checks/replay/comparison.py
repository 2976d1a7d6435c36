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
from stallproof.spec.inputs.scenario import Observation, Reload, StepObservation
from stallproof.spec.properties import NO_CRASH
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

    def in_time(due: float | None, real: float | None) -> bool:
        if due is None or real is None:
            return True
        return -tolerance_ms <= real - due <= max(tolerance_ms, overhead_ms * bisect_right(ends, due))

    def ran_alike(ours: Observation | StepObservation, theirs: Observation | StepObservation) -> bool:
        same = (ours.batch_size, len(ours.steps)) == (theirs.batch_size, len(theirs.steps))
        return same and in_time(ours.start_ms, theirs.start_ms) and all(map(ran_alike, ours.steps, theirs.steps))

    def alike(ours: Observation, theirs: Observation) -> bool:
        return ours.outcome is theirs.outcome and ran_alike(ours, theirs) and in_time(ours.end_ms, theirs.end_ms)

    return tuple(name for name, ours in run.observed.items() if not alike(ours, observed[name]))


def left_to_chance(run: Run) -> set[str]:
    """The requests that are in the server, or still to come, when it frees memory that is in use.

    A real server dies only when it next touches that memory, and may answer some of them first.
    """
    crash = run.violation(NO_CRASH.id)
    if crash is None:
        return set()
    answered = {entry.id for entry in run.log if entry.answered_ms is not None and entry.answered_ms < crash.at_ms}
    return run.observed.keys() - answered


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
    system, calls = scenario.system, scenario.system.calls

    def executions(model: str) -> int:
        """Its own, and roughly those that its calls bring."""
        runners = [each for callee in calls.get(model, ()) for each in system.step_models(callee)]
        return 1 + sum(1 + len(calls.get(each, ())) for each in runners)

    def late(steps: int = 1) -> float:
        return draws.uniform(0, steps * jitter_ms)

    for _ in range(count):
        requests = []
        for request in scenario.requests:
            own = dict(request.step_run_ms)
            runners = system.step_models(request.model) if system.models[request.model].ensemble else []
            by_step = tuple((name, own.get(name, request.run_ms) + late(executions(name))) for name in runners)
            run_ms = request.run_ms + late(executions(request.model))
            requests.append(replace(request, at_ms=request.at_ms + late(), run_ms=run_ms, step_run_ms=by_step))
        reloads = tuple(replace(reload, at_ms=reload.at_ms + jitter_ms / 2) for reload in scenario.reloads)
        until_ms = max(0, scenario.until_ms + late(2) - jitter_ms)
        yield simulate(replace(scenario, requests=tuple(requests), reloads=reloads, until_ms=until_ms))
