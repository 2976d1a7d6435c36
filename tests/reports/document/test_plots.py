import math
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallproof.reports.document.blocks import BarPlot, Curve, LinePlot, Outline, PlottedValue, ReferenceLine
from stallproof.reports.document.view import View
from stallproof.reports.formats.html.charts import chart

OBJECTIVE = ReferenceLine("objective", 40)
LINES = LinePlot("Latency", "load", "ms", [Curve("p99", [(x, x / 2) for x in range(101)])], OBJECTIVE)
BARS = BarPlot("Batches", [PlottedValue("one", 80), PlottedValue("two", 20), PlottedValue("three", None)], "%")


@dataclass
class Plots(View):
    command = "plots"

    def outline(self, limits):
        return Outline("Plots", [LINES, BARS])

    def fields(self):
        return {}


def test_text_gives_the_figures(shown):
    lines = [" ".join(line.split()) for line in shown(Plots()).splitlines()]
    assert {"load p99", "0 0", "100 50", "objective: 40", f"one 80 % {'#' * 24}", f"two 20 % {'#' * 6}"} <= set(lines)
    assert "three no value" in lines
    assert len(lines) < 20


def test_markdown_gives_them_as_tables(shown):
    assert "| 100 | 50 |" in shown(Plots(), "markdown")


def test_a_page_draws_them_to_scale(page):
    shown = page(Plots())
    box = "document.querySelector('{}').getBoundingClientRect().toJSON()"
    area, reference = (shown.value(box.format(name)) for name in (".area", ".area .reference"))
    assert (area["bottom"] - reference["top"]) / area["height"] == pytest.approx(40 / 50, abs=0.02)


NUMBERS = st.floats(-1e300, 1e300) | st.sampled_from([math.nan, math.inf])


@given(st.lists(st.tuples(NUMBERS, NUMBERS | st.none()), max_size=5), st.booleans())
def test_every_point_lies_within_its_plot(points, log_y):
    drawn = chart(LinePlot("", "", "", [Curve("", points)], log_y=log_y))
    assert all(-2.1 <= place <= 102.1 for dot in drawn.curves[0].dots for place in (dot.x, dot.y))
    assert max(len(drawn.x.ticks), len(drawn.y.ticks)) <= 9
