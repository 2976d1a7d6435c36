"""Runs one query on generated traffic."""

import re
from dataclasses import dataclass, replace

from stallproof.checks.queries.expand.label_values import values_for
from stallproof.checks.queries.expand.metrics import is_unknown
from stallproof.checks.queries.expand.recording_rules import made_labels
from stallproof.checks.queries.promql.evaluator import Series, evaluate, selects
from stallproof.checks.queries.promql.syntax import (
    NAME,
    Expr,
    FunctionCall,
    Selector,
    Subquery,
    UnsupportedError,
    selectors,
    walk,
)
from stallproof.checks.queries.promql.vectors import Labels, RefusedError, Vector, labels_of
from stallproof.checks.queries.trials.labels import Labelling
from stallproof.checks.queries.trials.timing import Timing
from stallproof.checks.queries.trials.traffic import Source, Traffic
from stallproof.spec.inputs.monitoring import EXPORTED

# Series that are 1 for every running pod, and are joined in for their labels.
_POD_INFO = re.compile(r"up|kube_pod_(\w*info|labels|annotations|owner|status_ready|status_phase)")
_DEVICE_METRIC = re.compile(r"nv_(gpu|cpu|energy|pinned)_\w+")


@dataclass(frozen=True)
class Trial:
    """What a query gave on some traffic."""

    traffic: Traffic
    sources: tuple[Source, ...]
    result: Vector
    refusal: str | None = None  # Prometheus's reason, where it gives an error


class TrialRunner:
    """Generates the series that one query reads, for any traffic, and evaluates the query on them."""

    def __init__(self, expr: Expr, timing: Timing, labelling: Labelling | None = None) -> None:
        self.expr = expr
        self.timing = timing
        self.labelling = labelling or Labelling(expr)
        self._selectors = list(dict.fromkeys(selectors(expr)))
        self._metrics = [name for name in EXPORTED if any(selector.reads(name) for selector in self._selectors)]
        self._others = [s for s in self._selectors if not any(map(s.reads, EXPORTED)) and not is_unknown(s.name)]
        self._made = made_labels(expr)

    def running(self, expr: Expr) -> "TrialRunner":
        """Another query on the same pods, models and scrapes."""
        return TrialRunner(expr, self.timing, self.labelling)

    def sources(self, traffic: Traffic) -> tuple[Source, ...]:
        found: dict[Labels, Source] = {}
        for stream in traffic.streams:
            for part in range(self.labelling.parts):
                labels = self.labelling.labels(part, stream.pod, stream.model) | dict(stream.labels)
                count = traffic.count * stream.count * (1 + 2 * part if traffic.uneven else 1)
                source = Source(stream, labels, count, traffic.period, traffic.wait_us * stream.wait)
                found.setdefault(labels_of(labels), source)
        return tuple(found.values())

    def series(self, sources: tuple[Source, ...]) -> list[Series]:
        times = range(0, self.timing.last * self.timing.scrape + 1, self.timing.scrape)
        found = {}
        for source in sources:
            for metric in self._metrics:
                labels = labels_of(source.labels | self.labelling.own_labels(metric) | {NAME: metric})
                found[labels] = Series(labels, times, source.sampler(metric, self.timing))
            for selector in self._others:
                series = self._per_pod(selector, source, times)
                found[series.labels] = series
        return list(found.values())

    def _per_pod(self, selector: Selector, source: Source, times: range) -> Series:
        if _POD_INFO.fullmatch(selector.name):
            value = 1.0
        elif _DEVICE_METRIC.fullmatch(selector.name):
            value = source.stream.compute_us / 10_000  # moves with the compute time, which marks another signal
        else:
            raise UnsupportedError(f"it reads {replace(selector, window=None, offset=0)}, whose values are not known")
        labels = {name: text for name, text in source.labels.items() if name not in ("model", "version")}
        labels |= {name: "triton" for name in self._made if name not in labels}
        for matcher in selector.matchers:
            if not matcher.accepts(labels.get(matcher.label, "")):
                labels[matcher.label] = next(iter(values_for(matcher.label, selector.matchers)), "")
        return Series(labels_of(labels | {NAME: selector.name}), times, lambda _: value)

    def run(self, traffic: Traffic) -> Trial:
        sources = self.sources(traffic)
        try:
            return Trial(traffic, sources, evaluate(self.expr, self.series(sources), self.timing.asked_at))
        except RefusedError as error:
            return Trial(traffic, sources, {}, str(error))

    def sparsest_traffic(self) -> Traffic:
        """The least traffic at which every window sees a request complete between two of its samples."""
        timing, nodes = self.timing, list(walk(self.expr))
        if any(isinstance(node, FunctionCall) and node.function in ("irate", "idelta") for node in nodes):
            return Traffic(count=1)  # these read only the last two samples
        steps = [node.step for node in nodes if isinstance(node, Subquery) and node.window == timing.window]
        spacing = max([timing.scrape, *steps])
        return Traffic(count=1, period=max(1, (timing.window // spacing - 1) * spacing // timing.scrape))

    def feeds_every_selector(self) -> bool:
        """Whether an empty result is the query's own doing."""
        series = self.series(self.sources(Traffic()))
        return not self._others and all(any(selects(s, one.labels) for one in series) for s in self._selectors)
