"""Lays out a trace: a lane for each thread, and under the lanes the consumer count beside the idle instances."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from stallproof.reports.document.trace_rows import TraceRows
from stallproof.spec.inputs.scenario import CLIENT, Action
from stallproof.spec.results.run import TraceStep

NARROW_COLUMN = 30
WIDE_COLUMN = 60  # has room for the name of its step
MOST_WIDE_COLUMNS = 24
LANE = 26  # page.css gives a lane's label the same height
PLOT = 104  # and the plot's label this one
PLOT_MARGIN = 20
MOST_COLUMNS = 200
FEW_LANES = 10
FEW_STEPS = 14
SHORT_NAMES = {
    Action.CHECK_GATE: "gate",
    Action.WAKE_BATCHER: "wake",
    Action.TIME_OUT: "timer",
    Action.ALLOCATE: "attempt",
}


@dataclass(frozen=True)
class Column:
    index: int
    step: TraceStep
    x: int
    y: int
    marked: bool
    in_loop: bool

    @property
    def name(self) -> str:
        return SHORT_NAMES.get(self.step.action, self.step.action)


@dataclass(frozen=True)
class Bar:
    x: float
    y: float
    width: float
    title: str = ""
    style: str = ""  # a class of page.css: "stuck", "wait" or "rejected"


@dataclass(frozen=True)
class CountPoint:
    """The idle instances at one column, and the count. Where the count is not at fault, the batches that wait."""

    x: int
    idle: int
    count: int
    idle_y: float
    count_y: float
    changed: bool


@dataclass(frozen=True)
class Timeline:
    lanes: Sequence[str]
    columns: Sequence[Column]
    bars: Sequence[Bar]
    stagings: Sequence[Bar]
    model: str  # whose count is plotted
    levels: Sequence[CountPoint]
    left_out: int
    pitch: int  # the width of a column
    legend: tuple[str, str]  # of the plot's lines; with no second name there is one line
    shows_count: bool

    @property
    def width(self) -> int:
        return self.pitch * len(self.columns)

    @property
    def lanes_height(self) -> int:
        return LANE * (len(self.lanes) + 1)

    @property
    def height(self) -> int:
        return self.lanes_height + (PLOT if self.levels else 0)


def timeline(told: TraceRows) -> Timeline:
    trace = told.run.trace
    indices = _chosen(told)
    waiting = [name for wait in told.waits[:MOST_COLUMNS] for name in (wait.waiter, wait.holder)]
    staged = [name for index in indices for name in trace[index].staged[:FEW_LANES]]
    threads = {*(trace[index].thread for index in indices), *waiting, *staged}
    models = told.run.scenario.system.models
    idle = {f"{name}/{n}" for name in {trace[i].model for i in indices} for n in range(len(models[name].instances))}
    lanes = in_lane_order(threads | idle if len(threads | idle) <= FEW_LANES else threads)
    middles = {thread: LANE * (number + 1) + LANE // 2 for number, thread in enumerate(lanes)}
    pitch = WIDE_COLUMN if len(indices) <= MOST_WIDE_COLUMNS else NARROW_COLUMN
    columns = [
        Column(i, trace[i], pitch * n + pitch // 2, middles[trace[i].thread], i == told.marked, told.in_loop(i))
        for n, i in enumerate(indices)
    ]
    batching = (trace[index].model for index in indices if trace[index].batcher)
    model = trace[told.marked].model if told.marked is not None else next(batching, "")
    plotted = told.shows_idle and model and columns
    levels = _levels(told, columns, model, LANE * (len(lanes) + 1)) if plotted else []
    if told.shows_count:
        legend = "should be" if told.overclaimed else "idle", "count"
    else:
        legend = "idle", "backlog" if told.overclaimed else ""
    bars = list(_executions(told, columns, middles, pitch * len(columns)))
    waits = list(_stagings(columns, middles, pitch))
    return Timeline(
        lanes, columns, bars, waits, model, levels, told.run.steps - len(columns), pitch, legend, told.shows_count
    )


def in_lane_order(threads: Iterable[str]) -> list[str]:
    """The client, then the threads of each model's scheduler, and its instances."""

    def key(thread: str) -> tuple[bool, str, int, str]:
        model, _, part = thread.rpartition("/")
        return thread != CLIENT, model, int(part) if re.fullmatch("[0-9]{1,9}", part) else -1, part

    return sorted(set(threads), key=key)


def _chosen(told: TraceRows) -> list[int]:
    """Routine steps are left out only where there are many. Of a long trace, the part about the violation is kept."""
    if len(told.run.trace) <= FEW_STEPS:
        return list(range(len(told.run.trace)))
    indices = told.telling()
    focus = 0 if told.marked is None else indices.index(told.marked)
    start = max(0, min(focus - MOST_COLUMNS * 3 // 4, len(indices) - MOST_COLUMNS))
    return indices[start : start + MOST_COLUMNS]


def _executions(told: TraceRows, columns: Sequence[Column], middles: dict[str, int], width: int) -> Iterator[Bar]:
    """A bar from each step that takes a payload to the step that finishes it."""
    if not columns:
        return
    x_of = {column.index: column.x for column in columns}
    began: dict[str, int] = {}
    x = 0
    for index, step in enumerate(told.run.trace[: columns[-1].index + 1]):
        x = x_of.get(index, x)
        if step.thread not in middles:
            continue
        if step.action is Action.TAKE:
            began[step.thread] = x
        elif step.action is Action.FINISH:
            start = began.pop(step.thread, 0)
            yield Bar(start, middles[step.thread], x - start)
    stuck = {wait.waiter for wait in told.waits}
    for thread, start in began.items():
        yield Bar(start, middles[thread], width - start, style="stuck" if thread in stuck else "")


def _stagings(columns: Sequence[Column], middles: dict[str, int], pitch: int) -> Iterator[Bar]:
    """A bar for each stretch that an instance spends staged."""
    for name, middle in middles.items():
        for staged, stretch in groupby(((name in column.step.staged, column.x) for column in columns), itemgetter(0)):
            if staged:
                xs = [x for _, x in stretch]
                yield Bar(xs[0], middle, len(xs) * pitch)


def _levels(told: TraceRows, columns: Sequence[Column], model: str, top: int) -> list[CountPoint]:
    """A step of another model leaves this model's figures as they were."""
    trace = told.run.trace
    latest = next(step for step in trace if step.model == model)
    wanted, values = {column.index for column in columns}, []
    for index, step in enumerate(trace[: columns[-1].index + 1]):
        latest = step if step.model == model else latest
        if index in wanted:
            idle = latest.idle
            values.append((idle, latest.count) if told.shows_count else (max(idle, 0), max(-idle, 0)))
    # The scale starts at the lowest value, or a loss of 1 in 12 would hardly show. Each value is printed.
    lowest = min(map(min, values))
    highest = max(lowest + 1, *map(max, values))

    def y_of(value: int) -> float:
        return round(top + PLOT_MARGIN + (PLOT - 2 * PLOT_MARGIN) * (highest - value) / (highest - lowest), 1)

    return [
        CountPoint(columns[n].x, idle, count, y_of(idle), y_of(count), n == 0 or values[n - 1] != (idle, count))
        for n, (idle, count) in enumerate(values)
    ]
