"""Learns what a query measures, and in which unit, from heavy traffic to one model.

It changes one quantity at a time and sees how the result moves. A mean wait doubles with the wait, and stays as it is
when the compute time, the backlog, the traffic or the uptime changes. A result that does not follow the wait, or
follows the compute time or the backlog, is another signal. One that grows with traffic or uptime is a total. One that
falls with them, or moves with the window, divides by the wrong thing. A mean's *scale* is its result for 1 us.
"""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

from stallproof.checks.queries.expand.metrics import queue_selectors
from stallproof.checks.queries.promql.evaluator import constant
from stallproof.checks.queries.promql.syntax import Binary, Expr, children, map_selectors
from stallproof.checks.queries.trials.runner import TrialRunner
from stallproof.checks.queries.trials.timing import Timing, windows_of
from stallproof.checks.queries.trials.traffic import HEAVY, USUAL_WAIT_US, Traffic
from stallproof.checks.queries.trials.truth import close

UNITS = {1e3: "ns", 1.0: "us", 1e-3: "ms", 1e-6: "s"}


class Measures(Enum):
    MEAN = auto()
    TOTAL = auto()  # grows with the traffic or the uptime
    ODD_RATIO = auto()  # queue time over something that is no count of its requests
    OTHER_SIGNAL = auto()
    NOTHING = auto()  # its reader gets no number


@dataclass(frozen=True)
class Calibration:
    measures: Measures
    scale: float  # what the query gives for a wait of 1 us; where it is no mean, what its constants suggest


def unit_name(scale: float) -> str:
    return UNITS.get(scale) or f"x {1 / scale:.6g} us"


def single_value(runner: TrialRunner, traffic: Traffic) -> float | None:
    """The one figure that a result comes to."""
    return max(filter(math.isfinite, runner.run(traffic).result.values()), key=abs, default=None)


def calibrate(runner: TrialRunner) -> Calibration:
    def moved(changed: Traffic, on: TrialRunner = runner) -> float:
        return (single_value(on, changed) or 0) / base if base else 0

    def no_mean(measures: Measures) -> Calibration:
        return Calibration(measures, written_scale(runner.expr))

    plain = Traffic()
    base = single_value(runner, plain)
    if base is None and single_value(runner, plain.with_first(failures=1)):
        return no_mean(Measures.ODD_RATIO)
    if base is None:
        return no_mean(Measures.NOTHING)
    follows_wait = close(moved(replace(plain, wait_us=2 * USUAL_WAIT_US)), 2)
    by_pending = moved(plain.with_first(pending=30))
    if not follows_wait or not close(moved(plain.with_first(compute_us=5000)), 1, 1e-4) or by_pending > 1.01:
        return no_mean(Measures.OTHER_SIGNAL)
    older = replace(
        runner.timing, last=2 * runner.timing.last, newest_read=runner.timing.last + runner.timing.newest_read
    )
    by_uptime = moved(plain, TrialRunner(runner.expr, older, runner.labelling))
    by_traffic = moved(replace(plain, count=2 * HEAVY))
    if min(by_pending, by_uptime, by_traffic) < 0.9:
        return no_mean(Measures.ODD_RATIO)
    if max(by_uptime, by_traffic) > 1.1:
        return no_mean(Measures.TOTAL)
    if unit := _unit_near(base / USUAL_WAIT_US):
        return Calibration(Measures.MEAN, unit)
    # Any constant factor is a unit, unless it comes from the windows, as in an increase over a rate.
    window = 2 * max(windows_of(runner.expr), default=0)
    stretched = map_selectors(runner.expr, lambda s: replace(s, window=window) if s.window else s)
    if not close(moved(plain, TrialRunner(stretched, Timing.of(stretched, runner.timing.scrape))), 1):
        return no_mean(Measures.ODD_RATIO)
    return (
        Calibration(Measures.MEAN, float(f"{base / USUAL_WAIT_US:.5g}")) if base > 0 else no_mean(Measures.OTHER_SIGNAL)
    )


def _unit_near(scale: float) -> float | None:
    return next((unit for unit in UNITS if close(scale, unit)), None)


def written_scale(expr: Expr) -> float:
    """The unit that the constants around the queue counter point to."""
    factor = _factor(expr)
    return _unit_near(factor) or _unit_near(factor * min(windows_of(expr), default=0) / 1000) or 1.0


def _factor(expr: Expr) -> float:
    inner = next((_factor(child) for child in children(expr) if queue_selectors(child)), 1.0)
    if isinstance(expr, Binary) and expr.op == "*":
        return inner * (constant(expr.left) or constant(expr.right) or 1)
    if isinstance(expr, Binary) and expr.op == "/":
        return inner / (constant(expr.right) or 1)
    return inner
