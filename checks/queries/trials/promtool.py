"""A counterexample as a document for `promtool test rules`."""

from collections.abc import Sequence
from itertools import groupby, pairwise

from stallproof.checks.queries.promql.evaluator import Series
from stallproof.checks.queries.promql.syntax import NAME, Matcher, Number, Selector, duration
from stallproof.checks.queries.trials.timing import Timing
from stallproof.checks.queries.trials.truth import TOLERANCE


def share_of_truth(query: str, true: float, pick: str = "max") -> str:
    """An expression that is 1 where the query is right. promtool compares exactly, so it rounds to the tolerance."""
    return f"round({pick}({query}) / {Number(true)}, {2 * TOLERANCE})"


def promtool_test(name: str, series: Sequence[Series], timing: Timing, should_be_one: str) -> dict[str, object]:
    check = {
        "expr": should_be_one,
        "eval_time": duration(timing.asked_at),
        "exp_samples": [{"labels": "{}", "value": 1}],
    }
    test = {
        "name": name,
        "interval": duration(timing.scrape),
        "input_series": [input_series(one) for one in series],
        "promql_expr_test": [check],
    }
    # promtool loads samples only up to the last whole evaluation interval, so a longer one would hide the last scrape.
    return {"evaluation_interval": duration(timing.scrape), "tests": [test]}


def input_series(series: Series) -> dict[str, str]:
    matchers = tuple(Matcher(label, "=", value) for label, value in series.labels if label != NAME)
    values = [series.value(index) for index in range(len(series.times))]
    return {"series": str(Selector(dict(series.labels)[NAME], matchers)), "values": _compact(values)}


def _compact(values: Sequence[float]) -> str:
    """In promtool's notation, where `a+bxn` is a and n more values, each b above the last."""
    words, index = [_plain(values[0])], 1
    for step, run in groupby(round(after - before, 6) for before, after in pairwise(values)):
        length = len(list(run))
        more = f"{'-' if step < 0 else '+'}{_plain(abs(step))}x{length - 1}" if length > 1 else ""
        words.append(_plain(values[index]) + more)
        index += length
    return " ".join(words)


def _plain(value: float) -> str:
    return f"{value:.6f}".rstrip("0").removesuffix(".")
