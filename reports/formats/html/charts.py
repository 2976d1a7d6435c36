"""Lays out what is drawn against time or against a true value. Widths are percentages, so that it fits any screen."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from stallproof.reports.document.words import figure, listed
from stallproof.reports.formats.html.timeline import LANE, Bar, in_lane_order
from stallproof.spec.results.query_counterexample import QueryCounterexample
from stallproof.spec.results.run import Reading, Run

MOST_EXECUTIONS = 600
MOST_LANES = 40
MOST_POINTS = 500
MOST_SERIES = 6
SAME_SCALE = 30  # values within this factor of each other are taken to share a unit


@dataclass(frozen=True)
class Gantt:
    lanes: Sequence[str]
    bars: Sequence[Bar]
    end_ms: float
    left_out: int


@dataclass(frozen=True)
class Measure:
    label: str
    text: str
    percent: float
    style: str


@dataclass(frozen=True)
class PlottedLine:
    label: str
    style: str
    path: str


@dataclass(frozen=True)
class Panel:
    series: Sequence[PlottedLine]
    lowest: float
    highest: float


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


def measures(example: QueryCounterexample) -> list[Measure]:
    reported = example.reported[:MOST_SERIES]
    longest = max((abs(value) for value in (example.true_wait, *reported) if math.isfinite(value)), default=0) or 1

    def measure(label: str, value: float, style: str) -> Measure:
        if not math.isfinite(value):
            return Measure(label, figure(value), 0, style)
        return Measure(label, f"{figure(value)} {example.unit}", round(100 * max(value, 0) / longest, 2), style)

    read = [measure("query gives", value, "count") for value in reported]
    return [
        measure("true wait", example.true_wait, "idle"),
        *(read or [Measure("query gives", "no sample", 0, "count")]),
    ]


def panels(readings: Sequence[Reading]) -> Iterator[Panel]:
    readings = readings[:: len(readings) // MOST_POINTS + 1]
    times = [reading.at_ms for reading in readings]
    true = ("true mean wait (us)", "idle", [_finite(reading.true_wait_us) for reading in readings])
    reported = ("query gives", "count", [_finite(reading.reported) for reading in readings])
    peaks = [max((abs(value) for value in values if value), default=0) for *_, values in (true, reported)]
    if min(peaks) == 0 or max(peaks) < SAME_SCALE * min(peaks):
        yield _panel(times, [true, reported])
    else:
        yield from (_panel(times, [true]), _panel(times, [reported]))
    yield _panel(times, [("pending requests", "pending", [reading.pending for reading in readings])])


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _panel(times: Sequence[float], lines: Sequence[tuple[str, str, Sequence[float | None]]]) -> Panel:
    known = [value for *_, values in lines for value in values if value is not None]
    lowest, highest = min([0, *known]), max([0, *known])
    series = []
    for label, style, values in lines:
        strokes = []
        for missing, points in groupby(zip(times, values, strict=True), lambda point: point[1] is None):
            if not missing:
                xs = (
                    (
                        100 * (at - times[0]) / (times[-1] - times[0] or 1),
                        ((value or 0) - lowest) / (highest - lowest or 1),
                    )
                    for at, value in points
                )
                strokes.append("M" + " L".join(f"{x:.2f},{100 - 100 * y:.2f}" for x, y in xs) + " h0.01")
        series.append(PlottedLine(label if strokes else f"{label}: no value at any time", style, " ".join(strokes)))
    return Panel(series, lowest, highest)
