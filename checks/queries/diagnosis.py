"""Names a query's faults. Each trial changes one thing about traffic that the query reads right."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from stallproof.checks.queries.expand.recording_rules import ON_MARK
from stallproof.checks.queries.promql.syntax import (
    COMPARISONS,
    Aggregate,
    Binary,
    Call,
    Expr,
    Number,
    Subquery,
    UnsupportedError,
    walk,
)
from stallproof.checks.queries.trials.calibration import Measures, calibrate, level
from stallproof.checks.queries.trials.labels import Labelling
from stallproof.checks.queries.trials.timing import USUAL_SCRAPES_A_WINDOW, Timing, starved_subquery, windows_of
from stallproof.checks.queries.trials.traffic import HEAVY, Stream, Traffic
from stallproof.checks.queries.trials.trial import Bench, Trial
from stallproof.checks.queries.trials.truth import Judge, close
from stallproof.spec.catalogue.query_rules import QueryRule
from stallproof.spec.inputs.monitoring import Consumer

ENSEMBLE_WAIT = 0.002  # of its step's
_BUSY = Stream()
_SLOWED = Stream(earlier_wait=0.1, note="once waited a tenth of this")
_RESTARTED = replace(_SLOWED, restarts=True, note=f"restarts; {_SLOWED.note}")
_BATCHED = (
    Stream(count=2, batch=2, note="2 requests a batch"),
    Stream(items=2, note="2 items a request"),
    Stream(failures=1, note="as many more fail"),
)


@dataclass(frozen=True)
class Use:
    """How a query's result is read."""

    consumer: Consumer
    scrape: int
    as_wait: bool = True
    group_label: str = ""
    sums_pods: bool = False
    ensembles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Symptom:
    rule: QueryRule
    about: str  # the traffic, as it follows "With"
    traffic: Traffic
    bench: Bench
    whole: bool = False  # the fault shows on any traffic, so there is nothing to tell it apart from
    slight: bool = False  # it weighs pods alike, as an HPA does too


@dataclass(frozen=True)
class Diagnosis:
    judge: Judge
    symptoms: tuple[Symptom, ...]
    worst_model: bool = False  # it means to give the worst model's wait


def sparse(bench: Bench) -> Traffic:
    """The least traffic at which every window sees a request complete between two of its samples."""
    timing, nodes = bench.timing, list(walk(bench.expr))
    spacing = max(
        [timing.scrape, *(node.step for node in nodes if isinstance(node, Subquery) and node.window == timing.window)]
    )
    last_two = any(isinstance(node, Call) and node.function in ("irate", "idelta") for node in nodes)
    return Traffic(count=1, period=1 if last_two else max(1, (timing.window // spacing - 1) * spacing // timing.scrape))


def crowded(trial: Trial, use: Use) -> bool:
    """Whether an autoscaler gets more series than it takes."""
    if use.consumer is Consumer.ADAPTER:
        pods = Counter(dict(labels).get(use.group_label) for labels in trial.result)
        return any(count > 1 for pod, count in pods.items() if pod)
    return use.consumer is Consumer.KEDA and len(trial.result) > 1


@lru_cache(maxsize=256)
def diagnose(expr: Expr, use: Use) -> Diagnosis | None:
    """None for a query that measures something other than the wait."""
    bench = real = Bench(expr, Timing.of(expr, use.scrape))
    if min(windows_of(expr), default=math.inf) < 2 * use.scrape:
        bench = Bench(expr, Timing.of(expr, max(1, real.timing.window // USUAL_SCRAPES_A_WINDOW)))
    calibration = calibrate(bench)
    measures = calibration.measures
    if measures is Measures.OTHER_SIGNAL or (measures is Measures.TOTAL and not use.as_wait):
        return None
    trials = _Trials(bench, Judge(calibration.scale, use.group_label, use.sums_pods), use)
    plain = bench.run(Traffic())
    if measures is Measures.NOTHING:
        _require_unpaired(bench, plain)
    if measures is Measures.NOTHING or not trials.judge.served(plain):
        rule = QueryRule.WINDOW_TOO_SHORT if not plain.result and starved_subquery(expr) else QueryRule.NO_RESULT
        return Diagnosis(trials.judge, (Symptom(rule, "one busy model", Traffic(), bench, whole=True),))
    found = list(trials.of_a_mean() if measures is Measures.MEAN else trials.of_no_mean(measures))
    if bench is not real and not close(level(real, Traffic()) or 0, level(bench, Traffic()) or 0, 0.3):
        found.insert(0, Symptom(QueryRule.WINDOW_TOO_SHORT, "one busy model", Traffic(), real, whole=True))
    return Diagnosis(trials.judge, (*found, *trials.series_count()), trials.takes_worst())


def _require_unpaired(bench: Bench, plain: Trial) -> None:
    """An empty result is a fault only where nothing but the pairing of labels, or a window, can be its cause."""
    filters = any(isinstance(node, Binary) and _may_filter(node) for node in walk(bench.expr))
    if plain.result or not bench.feeds_every_selector() or (filters and not plain.refusal):
        raise UnsupportedError("it gives no number on steady traffic to one model")


def _may_filter(node: Binary) -> bool:
    positive = node.op in (">", ">=", "!=") and node.right == Number(0)
    return node.op in (*COMPARISONS, "and", "unless") and not positive and node.matching != ON_MARK


def _pairs(labelling: Labelling) -> Iterator[tuple[str, Stream]]:
    """A second stream of each kind that the query covers."""
    if labelling.has_two("model"):
        yield "model", Stream(model=1)
    if labelling.has_two("pod"):
        yield "pod", Stream(pod=1)


def _uneven(second: Stream) -> Traffic:
    return Traffic((Stream(count=3), replace(second, wait=0.2)))


@dataclass(frozen=True)
class _Trials:
    bench: Bench
    judge: Judge
    use: Use

    def _first_miss(self, rule: QueryRule, cases: Iterable[tuple[str, Traffic]]) -> list[Symptom]:
        for about, traffic in cases:
            trial = self.bench.run(traffic)
            if not trial.refusal and self.judge.miss(trial):
                return [Symptom(rule, about, traffic, self.bench)]
        return []

    def of_no_mean(self, measures: Measures) -> Iterator[Symptom]:
        rule = QueryRule.NOT_PER_REQUEST if measures is Measures.TOTAL else QueryRule.WRONG_DENOMINATOR
        yield Symptom(rule, "one busy model", Traffic(), self.bench, whole=True)
        restart = Traffic((_RESTARTED,))
        if (level(self.bench, restart) or 0) < 0 < (level(self.bench, Traffic()) or 0):
            yield Symptom(QueryRule.COUNTER_RESET, "a restart", restart, self.bench, whole=True)

    def of_a_mean(self) -> Iterator[Symptom]:
        mixing = self._mixing()
        yield from mixing
        yield from self._few_requests()
        yield from self._denominator()
        yield from self._history()
        if all(symptom.slight for symptom in mixing):
            yield from self._ensembles()

    def _mixing(self) -> list[Symptom]:
        ranks = any(isinstance(n, Aggregate) and n.op in ("min", "bottomk", "quantile") for n in walk(self.bench.expr))
        if ranks and not self.use.consumer.scales:
            return []  # the best model, or a quantile of models, is shown on purpose
        found: dict[QueryRule, Symptom] = {}
        for kind, second in _pairs(self.bench.labelling):
            cases = (
                (f"one busy {kind} and one idle", Traffic((_BUSY, replace(second, count=0)))),
                (f"two busy {kind}s", Traffic((_BUSY, second))),
                (f"one busy {kind} and a quiet one that waits less", _uneven(second)),
                (
                    f"one busy {kind} and a quiet one that waits more",
                    Traffic((Stream(count=3), replace(second, wait=2))),
                ),
            )
            for about, traffic in cases:
                trial = self.bench.run(traffic)
                if miss := self.judge.miss(trial):
                    undefined = miss.value is None or math.isnan(miss.value)
                    rule = QueryRule.IDLE_MODEL_NAN if undefined else QueryRule.IDLE_MODEL_DILUTION
                    rule = QueryRule.NO_RESULT if trial.refusal else rule
                    unequal_pods = kind == "pod" and traffic.streams[0].count != traffic.streams[1].count
                    slight = unequal_pods and rule is QueryRule.IDLE_MODEL_DILUTION
                    if rule not in found or found[rule].slight > slight:
                        found[rule] = Symptom(rule, about, traffic, self.bench, slight=slight)
        return list(found.values())

    def _few_requests(self) -> Iterator[Symptom]:
        least = sparse(self.bench)
        if self.judge.miss(self.bench.run(replace(least, count=HEAVY))):
            least = replace(least, period=1)  # it misreads bursts of any size, which is another fault
        miss = self.judge.miss(self.bench.run(least))
        if miss is None:
            return
        # Under a floor the value doubles with the traffic, until it is right. With an offset it does neither exactly.
        doubled = level(self.bench, replace(least, count=2)) or 0
        floored = not miss.value or close(doubled, 2 * miss.value, 1e-9) or close(doubled, miss.true, 1e-9)
        rule = QueryRule.LOW_TRAFFIC_CLAMP if floored or math.isnan(miss.value or 0) else QueryRule.DENOMINATOR_OFFSET
        yield Symptom(rule, "few requests", least, self.bench, whole=True)

    def _denominator(self) -> list[Symptom]:
        labelling = self.bench.labelling
        cases = [(f"one busy model, {stream.note}", Traffic((stream,))) for stream in _BATCHED]
        cases.append(("a surge of requests", Traffic((Stream(surge=5, note="most in the last scrape interval"),))))
        if labelling.parts > 1:
            cases.append(("unequal traffic to the series that it selects", Traffic(uneven=True)))
        for kind in ("model", "namespace"):
            for label in labelling.names_of(kind):
                if value := labelling.half_covered(label):
                    elsewhere = [(pod, "triton-z") for pod in labelling.names_of("pod") if kind == "namespace"]
                    outsider = Stream(labels=((label, value), *elsewhere), note="only some selectors match it")
                    cases.append((f"traffic to a second {kind}", Traffic((_BUSY, outsider))))
        return self._first_miss(QueryRule.WRONG_DENOMINATOR, cases)

    def _history(self) -> list[Symptom]:
        if lifetime := self._first_miss(QueryRule.LIFETIME_MEAN, [("waits that have grown", Traffic((_SLOWED,)))]):
            return lifetime if self.use.as_wait or self.use.consumer is not Consumer.PANEL else []
        cases = [("a restart", Traffic((_RESTARTED,)))]
        both = Traffic((_BUSY, Stream(pod=1)))
        if self.bench.labelling.has_two("pod") and not self.judge.miss(self.bench.run(both)):
            cases.append(("a restart of one of two pods", Traffic((_RESTARTED, replace(_SLOWED, pod=1)))))
        return self._first_miss(QueryRule.COUNTER_RESET, cases)

    def _ensembles(self) -> list[Symptom]:
        labelling = self.bench.labelling
        step = labelling.labels(0, 0, 0)["model"]
        name = next((name for name in self.use.ensembles if name != step and labelling.covers("model", name)), None)
        if name is None:
            return []
        labels = tuple((label, name) for label in labelling.names_of("model"))
        ensemble = Stream(wait=ENSEMBLE_WAIT, labels=labels, counted=False, note=f"an ensemble that calls {step}")
        return self._first_miss(QueryRule.ENSEMBLE_DILUTION, [("an ensemble of one step", Traffic((_BUSY, ensemble)))])

    def series_count(self) -> Iterator[Symptom]:
        cases = [("one busy model", Traffic())]
        cases += [(f"two busy {kind}s", _uneven(second)) for kind, second in _pairs(self.bench.labelling)]
        for about, traffic in cases:
            if crowded(self.bench.run(traffic), self.use):
                yield Symptom(QueryRule.MULTIPLE_SERIES, about, traffic, self.bench)
                return

    def takes_worst(self) -> bool:
        """Whether, of two models, it gives one series that follows the one that waits longer."""
        if not self.bench.labelling.has_two("model"):
            return False
        alone = level(self.bench, Traffic((Stream(count=3),)))
        values = list(self.bench.run(_uneven(Stream(model=1))).result.values())
        return bool(alone) and len(values) == 1 and close(values[0], alone or 0)
