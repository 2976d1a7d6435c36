"""Writes the mean wait in a query's own labels, window and unit."""

from dataclasses import replace

from stallproof.checks.queries.expand.metrics import queue_selectors
from stallproof.checks.queries.expand.prepared import QueryUse
from stallproof.checks.queries.expand.recording_rules import made_labels
from stallproof.checks.queries.promql.syntax import (
    NAME,
    Aggregate,
    Binary,
    Expr,
    FunctionCall,
    Grouping,
    Matcher,
    Number,
    Selector,
    literal_pattern,
    union,
    walk,
)
from stallproof.checks.queries.trials.labels import Labelling
from stallproof.checks.queries.trials.timing import USUAL_SCRAPES_A_WINDOW, windows_of
from stallproof.spec.inputs.monitoring import QUEUE_SUMMARY_COUNT, QUEUE_SUMMARY_SUM, QUEUE_TIME, SUCCESSES, Consumer


def mean_wait(expr: Expr, use: QueryUse, scale: float, worst_model: bool) -> Expr:
    window = min(windows_of(expr), default=0)
    if window < 2 * use.scrape:
        window = USUAL_SCRAPES_A_WINDOW * use.scrape
    grouping = _grouping(expr, use)
    chosen = queue_selectors(expr)
    summary = chosen[0].name == QUEUE_SUMMARY_SUM
    selections = [tuple(m for m in selector.matchers if m.label != NAME) for selector in chosen]
    pools_models = grouping is not None and not grouping.keeps("model") and not worst_model
    if pools_models and use.ensembles:
        labelling = Labelling(expr)
        if ensembles := [name for name in use.ensembles if labelling.covers("model", name)]:
            pattern = "|".join(map(literal_pattern, ensembles))
            selections = [(*matchers, Matcher("model", "!~", pattern)) for matchers in selections]

    def increase(name: str) -> Expr:
        lag = min(selector.offset for selector in chosen)
        parts = [
            FunctionCall("increase", (Selector(name, matchers, window, lag),)) for matchers in dict.fromkeys(selections)
        ]
        return union(parts) if grouping is None or worst_model else Aggregate("sum", union(parts), grouping)

    requests = FunctionCall("clamp_min", (increase(QUEUE_SUMMARY_COUNT if summary else SUCCESSES), Number(1)))
    mean: Expr = Binary("/", increase(QUEUE_SUMMARY_SUM if summary else QUEUE_TIME), requests)
    if worst_model and grouping is not None:
        mean = Aggregate("max", mean, grouping)
    if scale == 1:
        return mean
    return Binary("*", mean, Number(scale)) if scale > 1 else Binary("/", mean, Number(float(f"{1 / scale:.5g}")))


def _grouping(expr: Expr, use: QueryUse) -> Grouping | None:
    """The labels of the result. None keeps Triton's own series apart."""
    if use.consumer is Consumer.KEDA:
        return Grouping()
    if use.consumer is Consumer.ADAPTER:
        return Grouping((use.group_label,))
    sums = (
        n for n in walk(expr) if isinstance(n, Aggregate) and n.op not in ("topk", "bottomk") and queue_selectors(n)
    )
    outermost = next(sums, None)
    if outermost is None:
        return None
    made = made_labels(expr)
    labels = (source for label in outermost.grouping.labels if label != "le" for source in made.get(label, (label,)))
    return replace(outermost.grouping, labels=tuple(dict.fromkeys(labels)))
