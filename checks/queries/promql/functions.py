"""PromQL's arithmetic, as Prometheus 2 does it: nothing raises, and what is undefined is NaN."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

NAN = math.nan
Values = Sequence[float]


@dataclass(frozen=True)
class Window:
    """The samples of one series between two moments, in seconds. It holds at least one."""

    start: float
    end: float
    times: Values
    values: Values


def divide(a: float, b: float) -> float:
    if b:
        return a / b
    return NAN if a == 0 or math.isnan(a) else math.copysign(math.inf, a) * math.copysign(1, b)


def _power(a: float, b: float) -> float:
    try:
        return math.pow(a, b)
    except (OverflowError, ValueError):
        if a < 0 and b % 1:
            return NAN
        return math.copysign(math.inf, a) if b % 2 == 1 else math.inf


def _floor(x: float) -> float:
    return float(math.floor(x)) if x and math.isfinite(x) else x  # a zero keeps its sign, which a division shows


def _round(x: float, nearest: float = 1) -> float:
    inverse = divide(1, nearest)
    return divide(_floor(x * inverse + 0.5), inverse)


def _logarithm(log: Callable[[float], float]) -> Callable[[float], float]:
    return lambda x: log(x) if x > 0 else -math.inf if x == 0 else NAN


def _extreme(pick: Callable[[Values], float]) -> Callable[[Values], float]:
    return lambda values: pick([value for value in values if not math.isnan(value)] or [NAN])


def _clamp(x: float, low: float, high: float) -> float:
    return NAN if math.isnan(x) or math.isnan(low) or math.isnan(high) else max(low, min(high, x))


def _mean(values: Values) -> float:
    return sum(values) / len(values) if len(values) > 1 else values[0]


def _variance(values: Values) -> float:
    mean = _mean(values)
    return _mean([(value - mean) * (value - mean) for value in values])


def quantile(q: float, values: Values) -> float:
    if not 0 <= q <= 1:
        return q * math.inf
    ordered = sorted(values, key=lambda value: (not math.isnan(value), value))
    rank = q * (len(ordered) - 1)
    below, weight = int(rank), rank % 1
    return ordered[below] * (1 - weight) + ordered[min(below + 1, len(ordered) - 1)] * weight


def _extrapolated(window: Window, counter: bool) -> float | None:
    """The change between the first and last sample, stretched towards the window's edges."""
    times, values = window.times, window.values
    if len(values) < 2:
        return None
    change = values[-1] - values[0]
    if counter:
        change += sum(before for before, after in pairwise(values) if after < before)
    sampled = times[-1] - times[0]
    to_start, to_end = times[0] - window.start, window.end - times[-1]
    if counter and change > 0 and values[0] >= 0:
        to_start = min(to_start, sampled * (values[0] / change))  # a counter was never below zero
    spacing = sampled / (len(values) - 1)
    gaps = (gap if gap < spacing * 1.1 else spacing / 2 for gap in (to_start, to_end))
    return change * (sum(gaps, sampled) / sampled)


def _rate(window: Window) -> float | None:
    increase = _extrapolated(window, counter=True)
    return None if increase is None else increase / (window.end - window.start)


def _irate(window: Window) -> float | None:
    if len(window.values) < 2:
        return None
    before, after = window.values[-2:]
    return (after if after < before else after - before) / (window.times[-1] - window.times[-2])


def _deriv(window: Window) -> float | None:
    if len(window.values) < 2:
        return None
    times = [time - window.times[0] for time in window.times]
    values = [value - window.values[0] for value in window.values]
    middle = _mean(times)
    covariance = sum((time - middle) * value for time, value in zip(times, values, strict=True))
    return covariance / len(times) / _variance(times)


def _changes(values: Values) -> float:
    return sum(a != b and not (math.isnan(a) and math.isnan(b)) for a, b in pairwise(values))


def _over_time(reduce: Callable[[Values], float]) -> Callable[[Window], float]:
    return lambda window: reduce(window.values)


OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "%": lambda a, b: math.fmod(a, b) if b and math.isfinite(a) else NAN,
    "^": _power,
    "atan2": math.atan2,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    ">=": operator.ge,
    "<=": operator.le,
}

REDUCERS: dict[str, Callable[[Values], float]] = {
    "sum": lambda values: sum(values, -0.0),
    "avg": _mean,
    "min": _extreme(min),
    "max": _extreme(max),
    "count": len,
    "stdvar": _variance,
    "stddev": lambda values: math.sqrt(_variance(values)),
}

# Functions of each sample's value, and of any scalar arguments after it.
POINTWISE: dict[str, Callable[..., float]] = {
    "abs": abs,
    "ceil": lambda x: -_floor(-x),
    "floor": _floor,
    "round": _round,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else NAN,
    "exp": lambda x: _power(math.e, x),
    "ln": _logarithm(math.log),
    "log2": _logarithm(math.log2),
    "log10": _logarithm(math.log10),
    "sgn": lambda x: 1 if x > 0 else -1 if x < 0 else x,
    "clamp": _clamp,
    "clamp_min": lambda x, low: _clamp(x, low, math.inf),
    "clamp_max": lambda x, high: _clamp(x, -math.inf, high),
}

DIFFERENCES: dict[str, Callable[[Window], float | None]] = {
    "rate": _rate,
    "increase": lambda window: _extrapolated(window, counter=True),
    "delta": lambda window: _extrapolated(window, counter=False),
    "irate": _irate,
    "idelta": lambda window: window.values[-1] - window.values[-2] if len(window.values) > 1 else None,
    "deriv": _deriv,
}

OVER_WINDOW: dict[str, Callable[[Window], float | None]] = {
    **DIFFERENCES,
    **{f"{name}_over_time": _over_time(reduce) for name, reduce in REDUCERS.items()},
    "last_over_time": lambda window: window.values[-1],
    "present_over_time": lambda _: 1,
    "resets": lambda window: sum(after < before for before, after in pairwise(window.values)),
    "changes": _over_time(_changes),
}
