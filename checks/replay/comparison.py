"""When a real outcome counts as the simulated one, and when a scenario has only one outcome to expect."""

import random
from collections.abc import Mapping
from dataclasses import replace

from stallproof.impl.simulator import simulate
from stallproof.spec.run import Run
from stallproof.spec.scenario import Observation, Reload, Scenario

TOLERANCE_MS = 25.0
OVERHEAD_MS = 2.0  # what the server may add to each execution; it adds up along a queue
JITTER_MS = 2.0
JITTER_TRIALS = 24


def differing(run: Run, observed: Mapping[str, Observation], tolerance_ms: float = TOLERANCE_MS) -> tuple[str, ...]:
    """The requests whose outcome, batch size or times are not those of `run`."""
    ends = [execution.end_ms for execution in run.executions if execution.end_ms is not None]

    def alike(ours: Observation, theirs: Observation) -> bool:
        if (ours.outcome, ours.batch_size) != (theirs.outcome, theirs.batch_size):
            return False
        times = ((ours.start_ms, theirs.start_ms), (ours.end_ms, theirs.end_ms))
        return all(
            -tolerance_ms <= real - due <= max(tolerance_ms, OVERHEAD_MS * sum(end <= due for end in ends))
            for due, real in times
            if due is not None and real is not None
        )

    return tuple(name for name, ours in run.observed.items() if not alike(ours, observed[name]))


def hangs_on_timing(run: Run, trials: int = JITTER_TRIALS) -> bool:
    """Whether errors of a millisecond or two, which any real run has, change the outcome."""
    draws = random.Random(0)
    return any(differing(run, simulate(_jittered(run.scenario, draws)).observed) for _ in range(trials))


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


def _jittered(scenario: Scenario, draws: random.Random) -> Scenario:
    def late() -> float:
        return draws.uniform(0, JITTER_MS)

    requests = [replace(r, at_ms=r.at_ms + late(), run_ms=r.run_ms + late()) for r in scenario.requests]
    return replace(
        scenario,
        requests=tuple(sorted(requests, key=lambda request: request.at_ms)),
        reloads=tuple(replace(reload, at_ms=reload.at_ms + JITTER_MS / 2) for reload in scenario.reloads),
        until_ms=max(0, scenario.until_ms + draws.uniform(-JITTER_MS, JITTER_MS)),
    )
