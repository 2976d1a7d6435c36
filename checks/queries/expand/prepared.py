"""A query with all that is needed to evaluate it, and the parts of it that stand for the wait."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from stallproof.checks.queries.expand.recording_rules import RecordingRules
from stallproof.checks.queries.expand.templates import Template
from stallproof.checks.queries.expand.thresholds import sides_of, unadorned
from stallproof.checks.queries.promql.syntax import Expr, selectors, substitute
from stallproof.spec.inputs.monitoring import Consumer, Query


@dataclass(frozen=True)
class QueryUse:
    """How a query's result is read, and on what kind of server."""

    consumer: Consumer
    scrape: int  # the interval, in milliseconds
    as_wait: bool = True  # false where its title, or what it is compared with, points to another quantity
    group_label: str = ""  # the adapter serves one value for each value of this label
    sums_pods: bool = False  # the reader divides the value by the replicas
    ensembles: tuple[str, ...] | None = ()  # None where no model repository was given


@dataclass(frozen=True)
class WaitExpression:
    """An expression that stands for the wait, and its place in the whole query."""

    expr: Expr
    use: QueryUse
    whole: Expr
    side: Expr  # the side of a threshold that holds it, as the file has it
    expanded_side: Expr  # that side with its recording rules put in, of which `expr` is a part

    @property
    def is_what_the_reader_gets(self) -> bool:
        return (self.side, self.expanded_side) == (self.whole, self.expr)

    def whole_with(self, replacement: Expr) -> Expr:
        return substitute(self.whole, self.side, substitute(self.expanded_side, self.expr, replacement))


@dataclass(frozen=True)
class PreparedQuery:
    query: Query
    template: Template
    use: QueryUse
    records: RecordingRules

    @property
    def filled(self) -> str:
        return self.template.fill(self.query.text)

    def as_written(self) -> Expr:
        """For a look at its names and functions. Recording rules are not put in, and it is not for evaluation."""
        return self.template.parse(self.query.text, any_moment=True)

    def waits(self) -> Iterator[WaitExpression]:
        """An alert may compare several waits, and a recording rule that it reads may hold a threshold of its own."""
        if not self.records.touches_queue_time(self.filled):
            return
        whole = self.template.parse(self.query.text)
        alert = self.query.consumer is Consumer.ALERT
        for outer in dict.fromkeys(sides_of(whole, self._touches_queue_time, alert)):
            expanded = self.records.expand(outer.expr)
            for inner in dict.fromkeys(sides_of(expanded, self._touches_queue_time, alert=False)):
                use = replace(self.use, as_wait=self.use.as_wait and outer.as_wait and inner.as_wait)
                if (outer.expr, inner.expr) != (whole, expanded):  # an autoscaler never sees this part's series
                    use = replace(use, consumer=Consumer.ALERT, group_label="", sums_pods=False)
                yield WaitExpression(unadorned(inner.expr), use, whole, outer.expr, expanded)

    def _touches_queue_time(self, expr: Expr) -> bool:
        without_labels = (replace(selector, matchers=()) if selector.name else selector for selector in selectors(expr))
        return any(self.records.touches_queue_time(str(selector)) for selector in without_labels)
