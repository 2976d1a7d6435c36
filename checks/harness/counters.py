"""The counters that Triton would export during a run of the reference scheduler."""

from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate

from stallproof.spec.inputs.monitoring import (
    COMPUTE_TIME,
    EXECUTIONS,
    FAILURES,
    ITEMS,
    PENDING,
    QUEUE_TIME,
    REQUEST_TIME,
    SUCCESSES,
)
from stallproof.spec.inputs.scenario import Outcome
from stallproof.spec.results.run import Run

_US_A_MS = 1000


class Counters:
    """Each model's metrics at any moment. A request adds its wait only when it succeeds, so a stall adds nothing."""

    def __init__(self, run: Run) -> None:
        changes: defaultdict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
        for request in run.log:
            model, arrived, start, answered = request.model, request.arrived_ms, request.start_ms, request.answered_ms
            changes[PENDING, model].append((arrived, 1))
            if (left_queue := answered if start is None else start) is not None:
                changes[PENDING, model].append((left_queue, -1))
            if answered is None:
                continue
            if request.outcome is not Outcome.OK or start is None:
                changes[FAILURES, model].append((answered, 1))
                continue
            gains = {
                SUCCESSES: 1,
                ITEMS: request.batch,
                QUEUE_TIME: (start - arrived) * _US_A_MS,
                COMPUTE_TIME: (answered - start) * _US_A_MS,
                REQUEST_TIME: (answered - arrived) * _US_A_MS,
            }
            for metric, gain in gains.items():
                changes[metric, model].append((answered, gain))
        for execution in run.executions:
            if execution.end_ms is not None:
                changes[EXECUTIONS, execution.model].append((execution.end_ms, 1))
        for steps in changes.values():
            steps.sort()
        self._times = {key: [at for at, _ in steps] for key, steps in changes.items()}
        self._totals = {key: [0.0, *accumulate(gain for _, gain in steps)] for key, steps in changes.items()}

    def value(self, metric: str, model: str, at_ms: float) -> float:
        key = metric, model
        return float(self._totals[key][bisect_right(self._times[key], at_ms)]) if key in self._times else 0.0
