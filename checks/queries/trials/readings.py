"""What a query would have read during a run of the reference scheduler."""

import math
from dataclasses import replace

from stallproof.checks.harness.counters import Counters
from stallproof.checks.queries.expand.metrics import is_unknown, meant
from stallproof.checks.queries.expand.templates import Template, adapter_template, grafana_template
from stallproof.checks.queries.promql.evaluator import Series, evaluate
from stallproof.checks.queries.promql.syntax import NAME, Expr, Matcher, UnsupportedError, selectors
from stallproof.checks.queries.promql.vectors import RefusedError, labels_of
from stallproof.checks.queries.trials.labels import Labelling
from stallproof.checks.queries.trials.timing import Timing
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.monitoring import EXPORTED, PENDING, QUEUE_TIME, SUCCESSES, SUMMARY_TWINS
from stallproof.spec.results.run import Reading, Run

READINGS_DURING = 8
READINGS_AFTER = 4
_EARLIER_RUNS = 1000  # the counters start as after this many like runs, since correct queries misread young ones


def with_readings(run: Run, query: str, scrape_s: float) -> Run:
    """Each reading is the query's highest series just after a scrape.

    Most scenarios are shorter than one scrape interval, so each reading supposes that a scrape fell at its moment.
    """
    if not 0.001 <= scrape_s <= 86_400:
        raise InputError("the scrape interval must be between 0.001 and 86400 seconds")
    scrape = round(scrape_s * 1000)
    try:
        expr = _template(query, scrape).parse(query)
        meter = _Meter(run, expr, Timing.of(expr, scrape))
        return replace(run, query=query, readings=tuple(map(meter.read, _moments(run, meter.timing))))
    except (UnsupportedError, RefusedError) as error:
        raise InputError(f"the query cannot be evaluated: {error}") from None


def _template(query: str, scrape: int) -> Template:
    adapter = adapter_template(QUEUE_TIME, (Matcher("namespace", "!=", ""), Matcher("pod", "!=", "")), "pod")
    return Template({**grafana_template(query, {}, scrape, scrape).values, **adapter.values})


def _moments(run: Run, timing: Timing) -> list[float]:
    """Evenly through the traffic. Then, if nothing more can happen, on until the window has passed it."""
    events = (at for request in run.log for at in (request.arrived_ms, request.answered_ms) if at is not None)
    end = max(events, default=0)
    unfinished = any(request.answered_ms is None for request in run.log)
    moments = [end * step / READINGS_DURING for step in range(1, READINGS_DURING + 1)]
    if unfinished and not run.violation("deadlock-freedom"):
        moments.append(run.scenario.until_ms)
    else:
        scrapes = timing.window // timing.scrape + 1
        moments += [end + timing.scrape * math.ceil(scrapes * n / READINGS_AFTER) for n in range(1, READINGS_AFTER + 1)]
    return sorted(set(moments))


class _Meter:
    def __init__(self, run: Run, expr: Expr, timing: Timing) -> None:
        for selector in selectors(expr):
            if not any(map(selector.reads, EXPORTED)):
                hint = f" (the nearest is {meant(selector.name)})" if is_unknown(selector.name) else ""
                raise UnsupportedError(f"{selector.name or selector} is not one of the scheduler's metrics{hint}")
        self._expr, self.timing = expr, timing
        self._counters = Counters(run)
        self._labelling = Labelling(expr)
        self._metrics = [name for name in EXPORTED if any(selector.reads(name) for selector in selectors(expr))]
        self._models = [name for name in run.scenario.system.models if self._labelling.covers("model", name)]
        if not self._models:
            raise UnsupportedError(f"it selects none of the models {', '.join(run.scenario.system.models)}")

    def read(self, at_ms: float) -> Reading:
        series = [self._series(metric, model, at_ms) for metric in self._metrics for model in self._models]
        values = evaluate(self._expr, series, self.timing.last * self.timing.scrape).values()
        highest = max(values, key=lambda value: (not math.isnan(value), value), default=None)
        waited, requests = (
            self._total(metric, at_ms) - self._total(metric, at_ms - self.timing.window)
            for metric in (QUEUE_TIME, SUCCESSES)
        )
        return Reading(at_ms, highest, waited / requests if requests else None, round(self._total(PENDING, at_ms)))

    def _total(self, metric: str, at_ms: float) -> float:
        return sum(self._counters.value(metric, model, at_ms) for model in self._models)

    def _series(self, metric: str, model: str, at_ms: float) -> Series:
        """Its last scrape falls at `at_ms` of the run."""
        labelling, scrape, last = self._labelling, self.timing.scrape, self.timing.last
        labels = labelling.labels(0, 0, 0) | dict.fromkeys(labelling.names_of("model"), model)
        counter = SUMMARY_TWINS.get(metric, metric)
        start = 0 if metric == PENDING else _EARLIER_RUNS * self._counters.value(counter, model, math.inf)
        return Series(
            labels_of(labels | labelling.own_labels(metric) | {NAME: metric}),
            range(0, last * scrape + 1, scrape),
            lambda index: start + self._counters.value(counter, model, at_ms - (last - index) * scrape),
        )
