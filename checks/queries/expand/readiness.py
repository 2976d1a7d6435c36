"""Triton exports no gauge of readiness. A model's series are there while it is loaded, and that can stand for one."""

import re
from dataclasses import replace

from stallproof.checks.queries.expand.metrics import kind_of
from stallproof.checks.queries.promql.syntax import Aggregate, Binary, Expr, FunctionCall, Grouping, Number, Selector
from stallproof.spec.inputs.monitoring import SUCCESSES

HOUR_MS = 3_600_000
_READINESS = re.compile(
    r"nv_((inference|triton|server|models?|is)_)*(up|ready|readiness|a?live|liveness|healthy?|loaded|available|status)"
)
_MEANS_DOWN = (("==", Number(0)), ("<=", Number(0)), ("<", Number(1)), ("!=", Number(1)))


def as_missing_series(alert: Expr) -> Expr | None:
    """For an alert that such a gauge reads 0: one that the series are gone."""
    if not isinstance(alert, Binary) or alert.as_bool or (alert.op, alert.right) not in _MEANS_DOWN:
        return None
    gauge = alert.left
    if isinstance(gauge, Aggregate) and gauge.op in ("min", "max", "sum", "avg"):
        gauge = gauge.inner
    if not isinstance(gauge, Selector) or not _READINESS.fullmatch(gauge.name):
        return None
    matchers = tuple(
        replace(each, label="model") if kind_of(each.label) == "model" else each for each in gauge.matchers
    )
    series = Selector(SUCCESSES, matchers)
    if "model" not in gauge.name or any((each.label, each.op) == ("model", "=") for each in matchers):
        return FunctionCall("absent", (series,))
    by_model = Grouping(("model",))
    lately = FunctionCall("max_over_time", (replace(series, window=HOUR_MS),))
    return Binary("unless", Aggregate("count", lately, by_model), Aggregate("count", series, by_model))
