"""Plots. A page draws them. Text and Markdown give their figures as a table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stallproof.reports.document.blocks import BarPlot, Block, Cell, LinePlot, Paragraph, Tone, table
from stallproof.reports.document.words import figure

MOST_ROWS = 10
LONGEST_BAR = 24


@dataclass(frozen=True)
class BarLength:
    share: float  # of the longest, from 0 to 1
    text: str


def is_number(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def bar_scale(plot: BarPlot) -> float:
    values = [bar.value for bar in plot.bars] + ([plot.reference.value] if plot.reference else [])
    return max((value for value in values if value is not None and is_number(value)), default=0) or 1


def bar_lengths(plot: BarPlot) -> list[BarLength]:
    scale = bar_scale(plot)
    return [
        BarLength(max(bar.value / scale, 0), f"{figure(_rounded(bar.value))} {plot.unit}".rstrip())
        if bar.value is not None and is_number(bar.value)
        else BarLength(0, "no value" if bar.value is None else figure(bar.value))
        for bar in plot.bars
    ]


def plot_in_words(plot: LinePlot | BarPlot) -> Iterator[Block]:
    if plot.drawn_only:
        return
    if isinstance(plot, LinePlot):
        yield Paragraph(plot.y_label, plot.title)
        yield _points(plot)
    else:
        yield Paragraph("", plot.title)
        rows = [
            [Cell(bar.label), Cell(length.text, bar.tone), Cell("#" * math.ceil(LONGEST_BAR * length.share), bar.tone)]
            for bar, length in zip(plot.bars, bar_lengths(plot), strict=True)
        ]
        yield table(("", "", ""), rows, (1,))
    if plot.reference:
        yield Paragraph(figure(plot.reference.value), plot.reference.label, Tone.QUIET)


def _points(plot: LinePlot) -> Block:
    curves = [dict(curve.points) for curve in plot.curves]
    rows = [[figure(x), *(figure(curve.get(x)) for curve in curves)] for x in _spread(sorted(set().union(*curves)))]
    return table((plot.x_label, *(curve.label for curve in plot.curves)), rows, range(len(curves) + 1))


def _spread(xs: Sequence[float]) -> Sequence[float]:
    """A few of them, with the first and the last."""
    if len(xs) <= MOST_ROWS:
        return xs
    return [xs[round(row * (len(xs) - 1) / (MOST_ROWS - 1))] for row in range(MOST_ROWS)]


def _rounded(value: float) -> float:
    return round(value) if abs(value) >= 100 else float(f"{value:.3g}")
