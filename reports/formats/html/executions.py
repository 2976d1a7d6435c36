"""Lays out what each instance ran, against time. Widths are percentages, so that it fits any screen."""

from collections.abc import Sequence
from dataclasses import dataclass

from stallproof.reports.document.words import figure, listed
from stallproof.reports.formats.html.timeline import LANE, Bar, in_lane_order
from stallproof.spec.results.run import Run

MOST_EXECUTIONS = 600
MOST_LANES = 40


@dataclass(frozen=True)
class Gantt:
    lanes: Sequence[str]
    bars: Sequence[Bar]
    end_ms: float
    left_out: int


def gantt(run: Run) -> Gantt:
    executions = run.executions[:MOST_EXECUTIONS]
    lanes = in_lane_order(execution.thread for execution in executions)[:MOST_LANES]
    middles = {thread: LANE * number + LANE // 2 for number, thread in enumerate(lanes)}
    executions = tuple(execution for execution in executions if execution.thread in middles)
    ends = [run.scenario.until_ms if execution.end_ms is None else execution.end_ms for execution in executions]
    end_ms = max(ends, default=0) or 1
    stuck = {wait.waiter for wait in run.waits}
    bars = []
    for execution, end in zip(executions, ends, strict=True):
        until = "no end" if execution.end_ms is None else f"{figure(end)} ms"
        title = (
            f"{listed(execution.requests, 8)}: batch {execution.batch_size}, {figure(execution.start_ms)} ms to {until}"
        )
        x, width = 99.5 * execution.start_ms / end_ms, 99.5 * (end - execution.start_ms) / end_ms
        hung = execution.end_ms is None and execution.thread in stuck
        bars.append(Bar(round(x, 2), middles[execution.thread], round(max(width, 0.5), 2), title, hung))
    return Gantt(lanes, bars, end_ms, len(run.executions) - len(bars))
