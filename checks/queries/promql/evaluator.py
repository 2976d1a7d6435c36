"""Evaluates PromQL at one moment, as Prometheus 2 does. The tests hold it to promtool."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stallproof.checks.queries.promql import vectors
from stallproof.checks.queries.promql.functions import NAN, OPERATORS, OVER_WINDOW, POINTWISE, Window, quantile
from stallproof.checks.queries.promql.syntax import (
    NAME,
    SET_OPERATORS,
    Aggregate,
    Binary,
    Expr,
    FunctionCall,
    Number,
    Selector,
    Subquery,
    Text,
    UnsupportedError,
    regex,
)
from stallproof.checks.queries.promql.vectors import Labels, Vector, labels_of, unnamed, vector_of

LOOKBACK_MS = 300_000
MAX_WORK = 300_000  # samples and subquery steps in one evaluation


@dataclass(frozen=True)
class Series:
    labels: Labels
    times: Sequence[int]  # in milliseconds, rising
    value: Callable[[int], float]  # by index in `times`; only the samples that a query reads are ever computed


def evaluate(expr: Expr, series: Sequence[Series], at_ms: int) -> Vector:
    """A scalar result is one series with no labels."""
    result = _Evaluator(series).value(expr, at_ms)
    return result if isinstance(result, dict) else {(): result}


def constant(expr: Expr) -> float | None:
    """The value of arithmetic on numbers alone."""
    if isinstance(expr, Binary) and expr.op in OPERATORS:
        left, right = constant(expr.left), constant(expr.right)
        return None if left is None or right is None else float(OPERATORS[expr.op](left, right))
    return expr.value if isinstance(expr, Number) else None


def expand_groups(template: str, found: re.Match[str]) -> str:
    """Fills `$1` and `${name}` as Go's regular expressions do."""
    groups = {str(index): text for index, text in enumerate((found[0], *found.groups("")))} | found.groupdict("")
    groups["$"] = "$"
    return re.sub(r"\$(?:\{(\w+)\}|(\w+|\$))", lambda ref: groups.get(ref[1] or ref[2], ""), template)


def selects(selector: Selector, labels: Labels) -> bool:
    values = dict(labels)
    return selector.reads(values[NAME]) and all(m.accepts(values.get(m.label, "")) for m in selector.matchers)


class _Evaluator:
    def __init__(self, series: Sequence[Series]) -> None:
        self._series = series
        self._selected: dict[Selector, list[Series]] = {}
        self._work = 0

    def value(self, expr: Expr, at: int) -> Vector | float:
        match expr:
            case Number():
                return float(expr.value)
            case Selector(window=None):
                return self._latest(expr, at - expr.offset)
            case FunctionCall():
                return self._call(expr, at)
            case Aggregate():
                parameter = NAN if isinstance(expr.parameter, Text | None) else self._scalar(expr.parameter, at)
                return vectors.aggregate(expr, self._vector(expr.inner, at), parameter)
            case Binary():
                return self._binary(expr, at)
        raise UnsupportedError("it gives a range or a string, not a number")

    def _vector(self, expr: Expr, at: int) -> Vector:
        result = self.value(expr, at)
        assert isinstance(result, dict), "the parser checks types"
        return result

    def _scalar(self, expr: Expr, at: int) -> float:
        result = self.value(expr, at)
        assert not isinstance(result, dict), "the parser checks types"
        return result

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise UnsupportedError(f"one evaluation reads over {MAX_WORK:,} samples")

    def _select(self, selector: Selector) -> list[Series]:
        if selector not in self._selected:
            self._selected[selector] = [series for series in self._series if selects(selector, series.labels)]
        return self._selected[selector]

    def _latest(self, selector: Selector, at: int) -> Vector:
        latest = ((series, bisect_right(series.times, at) - 1) for series in self._select(selector))
        return {s.labels: float(s.value(i)) for s, i in latest if i >= 0 and s.times[i] >= at - LOOKBACK_MS}

    def _windows(self, expr: Expr, at: int) -> dict[Labels, Window]:
        assert isinstance(expr, Selector | Subquery), "the parser checks types"
        end = at - expr.offset
        start = end - (expr.window or 0)
        samples: defaultdict[Labels, dict[float, float]] = defaultdict(dict)
        if isinstance(expr, Subquery):
            steps = range(start + -start % expr.step, end + 1, expr.step)
            self._spend(len(steps))
            for step in steps:
                for labels, value in self._vector(expr.inner, step).items():
                    samples[labels][step / 1000] = value
        else:
            for series in self._select(expr):
                inside = range(bisect_left(series.times, start), bisect_right(series.times, end))
                self._spend(len(inside))
                for index in inside:
                    samples[series.labels][series.times[index] / 1000] = series.value(index)
        return {key: Window(start / 1000, end / 1000, [*found], [*found.values()]) for key, found in samples.items()}

    def _binary(self, node: Binary, at: int) -> Vector | float:
        left, right = self.value(node.left, at), self.value(node.right, at)
        if isinstance(left, dict):
            if not isinstance(right, dict):
                return vectors.with_scalar(node, left, right, scalar_first=False)
            return (vectors.set_operation if node.op in SET_OPERATORS else vectors.paired)(node, left, right)
        if isinstance(right, dict):
            return vectors.with_scalar(node, right, left, scalar_first=True)
        return float(OPERATORS[node.op](left, right))

    def _call(self, call: FunctionCall, at: int) -> Vector | float:
        name, args = call.function, call.args
        if name in OVER_WINDOW:
            results = {labels: OVER_WINDOW[name](window) for labels, window in self._windows(args[0], at).items()}
            named = name == "last_over_time"
            return vector_of((k if named else unnamed(k), v) for k, v in results.items() if v is not None)
        if name in POINTWISE:
            more = [self._scalar(arg, at) for arg in args[1:]]
            vector = self._vector(args[0], at)
            if name == "clamp" and more[0] > more[1]:
                return {}
            return vector_of((unnamed(labels), POINTWISE[name](value, *more)) for labels, value in vector.items())
        match name:
            case "quantile_over_time":
                q, windows = self._scalar(args[0], at), self._windows(args[1], at)
                return vector_of((unnamed(labels), quantile(q, window.values)) for labels, window in windows.items())
            case "label_replace" | "label_join":
                texts = [arg.value for arg in args if isinstance(arg, Text)]
                relabel = _replaced if name == "label_replace" else _joined
                return vector_of((relabel(dict(key), *texts), v) for key, v in self._vector(args[0], at).items())
            case "sort" | "sort_desc":
                return self._vector(args[0], at)
            case "vector":
                return {(): self._scalar(args[0], at)}
            case "scalar":
                values = list(self._vector(args[0], at).values())
                return values[0] if len(values) == 1 else NAN
            case "absent":
                return {} if self._vector(args[0], at) else {_absent_labels(args[0]): 1.0}
        raise UnsupportedError(f"the evaluator does not support {name}()")


def _replaced(labels: dict[str, str], target: str, template: str, source: str, pattern: str) -> Labels:
    found = regex(pattern).fullmatch(labels.get(source, ""))
    return labels_of(labels | ({target: expand_groups(template, found)} if found else {}))


def _joined(labels: dict[str, str], target: str, separator: str, *sources: str) -> Labels:
    return labels_of(labels | {target: separator.join(labels.get(source, "") for source in sources)})


def _absent_labels(expr: Expr) -> Labels:
    matchers = expr.matchers if isinstance(expr, Selector) else ()
    names = [matcher.label for matcher in matchers]
    return labels_of({m.label: m.value for m in matchers if m.op == "=" and names.count(m.label) == 1})
