"""Finds the part of a query that stands for the wait: the side of a threshold, without rounding or a cap."""

from collections.abc import Callable
from dataclasses import dataclass

from stallproof.checks.queries.promql.evaluator import constant
from stallproof.checks.queries.promql.syntax import COMPARISONS, Binary, Expr, FunctionCall, children, selectors, walk
from stallproof.spec.inputs.monitoring import QUEUE_COUNTERS

Touches = Callable[[Expr], bool]
_COSMETIC = ("round", "ceil", "floor", "clamp_max", "clamp_min", "clamp", "sort", "sort_desc")


@dataclass(frozen=True)
class Side:
    expr: Expr
    as_wait: bool = True  # false where it is only tested for zero, or compared with another signal


def sides_of(expr: Expr, touches: Touches, alert: bool) -> list[Side]:
    if not touches(expr) or (isinstance(expr, FunctionCall) and expr.function in ("absent", "absent_over_time")):
        return []
    if isinstance(expr, Binary) and alert and expr.op in ("and", "or", "unless"):
        return sides_of(expr.left, touches, alert) + sides_of(expr.right, touches, alert)
    if isinstance(expr, Binary) and expr.op in COMPARISONS and (alert or _is_threshold(expr, touches)):
        return _compared(expr, touches)
    if any(_is_threshold(node, touches) for node in walk(expr)):
        return [side for child in children(expr) for side in sides_of(child, touches, alert)]
    return [Side(expr)]


def _compared(comparison: Binary, touches: Touches) -> list[Side]:
    found = []
    for side, other in ((comparison.left, comparison.right), (comparison.right, comparison.left)):
        limit = constant(other)
        signal = any(selector.name.startswith("nv_") for selector in selectors(other)) or touches(other)
        as_wait = limit != 0 and not signal
        found += [Side(inner.expr, inner.as_wait and as_wait) for inner in sides_of(side, touches, alert=False)]
    return found


def _is_threshold(expr: Expr, touches: Touches) -> bool:
    """Whether it keeps the long waits. `wait > 0` and `wait < 1e12` only guard against a division by zero."""
    if not isinstance(expr, Binary) or expr.op not in (">", ">=", "<", "<="):
        return False
    greater, lesser = (expr.left, expr.right) if ">" in expr.op else (expr.right, expr.left)
    return (constant(lesser) or 0) > 0 and touches(greater)


def unadorned(expr: Expr) -> Expr:
    """Without the rounding and limits that are applied to a finished mean. Those are the user's choice."""
    if isinstance(expr, FunctionCall) and expr.function in _COSMETIC and _is_ratio(expr.args[0]):
        return unadorned(expr.args[0])
    if isinstance(expr, Binary) and expr.op in ("*", "/", "or") and not selectors(expr.right):
        inner = unadorned(expr.left)
        return expr if inner is expr.left else inner
    return expr


def _is_ratio(expr: Expr) -> bool:
    return any(selector.name not in QUEUE_COUNTERS for selector in selectors(expr))
