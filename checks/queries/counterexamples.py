"""Shrinks the traffic on which a query misleads, and writes it down."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from stallproof.checks.queries.diagnosis import Symptom, Use, crowded, sparse
from stallproof.checks.queries.promql.syntax import Expr, Selector
from stallproof.checks.queries.promql.vectors import Vector
from stallproof.checks.queries.trials.calibration import unit_name
from stallproof.checks.queries.trials.promtool import promtool_test, share_of_truth
from stallproof.checks.queries.trials.replicas import replicas_for
from stallproof.checks.queries.trials.traffic import HEAVY, Stream, Traffic
from stallproof.checks.queries.trials.trial import Bench, Trial
from stallproof.checks.queries.trials.truth import Judge, close, pooled
from stallproof.spec.catalogue.query_rules import QueryRule
from stallproof.spec.inputs.monitoring import QUEUE_TIME, Consumer, Target
from stallproof.spec.results.query_counterexample import Flow, QueryCounterexample, Replicas

_MULTIPLES_OF_TARGET = (2, 3, 1.2, 5, 0.8)


@dataclass(frozen=True)
class Exhibit:
    """A query under judgement, with what a counterexample needs to know of it."""

    text: str  # as evaluated
    use: Use
    judge: Judge
    target: Target | None
    cure: Expr | None = None

    def counterexample(self, symptom: Symptom) -> QueryCounterexample:
        bench = symptom.bench
        trial = bench.run(self._near_target(symptom, self._smallest(symptom)))
        true = self._true(trial)
        # With the counters that the cure reads, the same file passes once the cure is pasted in.
        series = {s.labels: s for b in (bench, bench.running(self.cure or bench.expr)) for s in b.series(trial.sources)}
        name = f"With {symptom.about}, the true mean wait is {true:.6g} {unit_name(self.judge.scale)}. 1 means right."
        return QueryCounterexample(
            query=self.text,
            about=symptom.about,
            window_s=bench.timing.window / 1000,
            traffic=flows(bench, trial),
            unit=unit_name(self.judge.scale),
            true_wait=true,
            reported=tuple(self._served(trial).values()),
            replicas=self._replicas(trial),
            promtool_test=promtool_test(name, list(series.values()), bench.timing, self._assertion(symptom, trial)),
        )

    def _true(self, trial: Trial) -> float:
        miss = self.judge.miss(trial)
        return float(f"{miss.true if miss else self.judge.scale * pooled(trial.sources):.12g}")

    def _served(self, trial: Trial) -> Vector:
        return trial.result if self.use.consumer is Consumer.KEDA else self.judge.served(trial)

    def _shows(self, symptom: Symptom, traffic: Traffic) -> bool:
        """Whether this traffic shows the fault, that fault alone, and to the cure's credit."""
        bench, trial = symptom.bench, symptom.bench.run(traffic)
        if not (crowded(trial, self.use) if symptom.rule is QueryRule.MULTIPLE_SERIES else self.judge.miss(trial)):
            return False
        if symptom.whole or symptom.rule is QueryRule.MULTIPLE_SERIES:
            return True
        cured = self.cure is None or not self.judge.miss(bench.running(self.cure).run(traffic))
        return cured and not self.judge.miss(bench.run(replace(traffic, streams=(Stream(),), uneven=False)))

    def _smallest(self, symptom: Symptom) -> Traffic:
        return next((t for t in _ever_more(symptom) if self._shows(symptom, t)), symptom.traffic)

    def _near_target(self, symptom: Symptom, traffic: Traffic) -> Traffic:
        """The same traffic with a wait at which the autoscaler chooses wrongly, if there is one."""
        if self.target is None:
            return traffic
        at_target = self.target.value / self.judge.scale * (self.target.min_replicas if self.target.shared else 1)
        waits = [float(f"{at_target * multiple:.4g}") for multiple in _MULTIPLES_OF_TARGET]
        shown = [t for wait in waits if 1 <= wait <= 1e10 and self._shows(symptom, t := replace(traffic, wait_us=wait))]
        wrong = (t for t in shown if (r := self._replicas(symptom.bench.run(t))) and r.chosen != r.needed)
        return next(wrong, shown[0] if shown else traffic)

    def _replicas(self, trial: Trial) -> Replicas | None:
        if self.target is None:
            return None
        pods = len({source.stream.pod for source in trial.sources})
        true = self.judge.scale * pooled(trial.sources)
        return replicas_for(self.target, self.use.consumer, self.use.group_label, self._served(trial), true, pods)

    def _assertion(self, symptom: Symptom, trial: Trial) -> str:
        pod = self.use.group_label
        if symptom.rule is QueryRule.MULTIPLE_SERIES:
            return f"max(count by ({pod}) ({self.text}))" if pod else f"count({self.text})"
        true, values = self._true(trial), trial.result.values()
        if pod and trial.result and not self.judge.served(trial):
            return share_of_truth(f"({self.text}) and on ({pod}) {Selector(QUEUE_TIME)}", true)
        highest_is_right = any(close(v, true) for v in values) and not any(
            v > true and not close(v, true) for v in values
        )
        return share_of_truth(self.text, true, "min" if highest_is_right else "max")


def _ever_more(symptom: Symptom) -> Iterator[Traffic]:
    """The symptom's traffic from the fewest requests up."""
    traffic, timing = symptom.traffic, symptom.bench.timing
    if traffic.count < HEAVY:
        return
    if not symptom.whole and not any(stream.surge > 1 for stream in traffic.streams):
        yield replace(traffic, count=1, period=sparse(symptom.bench).period)
    scrapes = max(1, timing.window // timing.scrape)
    for requests in (1, 10, 100, 1000, 10_000, 100_000, 1_000_000):
        yield replace(traffic, count=-(-requests // scrapes))


def flows(bench: Bench, trial: Trial) -> tuple[Flow, ...]:
    pod = bench.labelling.names_of("pod")[0]
    return tuple(
        Flow(
            s.labels[pod],
            s.labels["model"],
            s.requests_in_window(bench.timing),
            s.wait_us * bool(s.count),
            s.stream.note,
        )
        for s in trial.sources
    )
