"""Lays out a line plot. Positions are percentages from the top left, so that it fits any screen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from stallproof.reports.document.blocks import Curve, LinePlot
from stallproof.reports.document.plots import is_number
from stallproof.reports.document.words import figure

MOST_POINTS = 500
MOST_DOTS = 40
OVERHANG = 0.02  # of a step: a watch of 10.01 s needs no tick at 12
CURVE_STYLES = 6  # page.css has this many


@dataclass(frozen=True)
class Axis:
    ticks: Sequence[float]  # the first and the last are its ends
    logarithmic: bool = False

    def percent(self, value: float) -> float:
        first, last = self.ticks[0], self.ticks[-1]
        if self.logarithmic:
            first, last, value = (math.log(max(each, first)) for each in (first, last, value))
        return round(100 * (value / 2 - first / 2) / (last / 2 - first / 2), 2)  # halves cannot overflow


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    title: str


@dataclass(frozen=True)
class DrawnCurve:
    label: str
    style: int
    path: str
    dots: Sequence[Dot]


@dataclass(frozen=True)
class DrawnPlot:
    x: Axis
    y: Axis
    curves: Sequence[DrawnCurve]


def chart(plot: LinePlot) -> DrawnPlot:
    points = [point for curve in plot.curves for point in curve.points]
    xs = [x for x, _ in points] + ([plot.x_reference.value] if plot.x_reference else [])
    ys = [y for _, y in points if y is not None] + ([plot.reference.value] if plot.reference else [])
    xs, ys = ([value for value in values if is_number(value)] for values in (xs, ys))
    x_axis = _even_axis(min(xs, default=0), max(xs, default=1))
    positive = [y for y in ys if y > 0]
    y_axis = (
        _log_axis(min(positive), max(positive)) if plot.log_y and positive else _even_axis(min([0, *ys]), max([0, *ys]))
    )
    return DrawnPlot(
        x_axis, y_axis, [_drawn(curve, number, x_axis, y_axis) for number, curve in enumerate(plot.curves)]
    )


def tick_text(value: float) -> str:
    """Short enough for the margin."""
    if not 1e-3 <= abs(value) < 1e12:
        return f"{value:.2g}"
    for least, size, suffix in ((1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if abs(value) >= least:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.5g}"


def _even_axis(lowest: float, highest: float) -> Axis:
    """About five ticks, a round step apart."""
    rough = max(highest / 5 - lowest / 5, abs(highest) * 1e-9) or 0.2
    power = 10.0 ** max(math.floor(math.log10(rough)), -300)
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    first = math.floor(lowest / step)
    return Axis([number * step for number in range(first, max(math.ceil(highest / step - OVERHANG), first + 1) + 1)])


def _log_axis(lowest: float, highest: float) -> Axis:
    first = math.floor(math.log10(lowest))
    last = max(math.ceil(math.log10(highest)), first + 1)
    step = math.ceil((last - first) / 6)
    return Axis([10.0**power for power in range(first, last + step, step)], logarithmic=True)


def _drawn(curve: Curve, number: int, x_axis: Axis, y_axis: Axis) -> DrawnCurve:
    points = curve.points[:: len(curve.points) // MOST_POINTS + 1]
    stretches = [
        [
            Dot(x_axis.percent(x), 100 - y_axis.percent(y or 0), f"{curve.label}: {figure(y)} at {figure(x)}")
            for x, y in run
        ]
        for known, run in groupby(points, lambda point: all(map(is_number, point)))
        if known
    ]
    path = " ".join("M" + " L".join(f"{dot.x:.2f},{dot.y:.2f}" for dot in dots) for dots in stretches)
    dots = [dot for dots in stretches if len(points) <= MOST_DOTS or len(dots) == 1 for dot in dots]
    return DrawnCurve(curve.label if stretches else f"{curve.label}: no value", number % CURVE_STYLES, path, dots)
