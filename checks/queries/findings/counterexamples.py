"""Shrinks the traffic on which a query misleads, and writes it down.

Trials use ten million requests a scrape, which nobody can check by hand. Shrinking tries the same streams with one
request a window, then with 1, 10, 100 and so on, and keeps the first that *shows* the fault: the query misses on it,
the query is right on as many requests to one steady model (so no second fault is at work), and the cure is right on
it. Where an autoscaler's target is known, the wait is then set near that target, so that the miss changes the replicas.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from stallproof.checks.queries.expand.prepared import QueryUse
from stallproof.checks.queries.promql.syntax import Expr, Selector
from stallproof.checks.queries.promql.vectors import Vector
from stallproof.checks.queries.trials.calibration import unit_name
from stallproof.checks.queries.trials.measured import Misreading
from stallproof.checks.queries.trials.promtool import promtool_test, share_of_truth
from stallproof.checks.queries.trials.replicas import gets_too_many_series, replicas_for
from stallproof.checks.queries.trials.runner import Trial, TrialRunner
from stallproof.checks.queries.trials.traffic import BUSY, HEAVY, Traffic
from stallproof.checks.queries.trials.truth import close, pooled
from stallproof.spec.inputs.monitoring import QUEUE_TIME, Consumer, Target
from stallproof.spec.results.query_counterexample import Flow, QueryCounterexample, Replicas

_MULTIPLES_OF_TARGET = (2, 3, 1.2, 5, 0.8)


@dataclass(frozen=True)
class CounterexampleWriter:
    misreading: Misreading
    query: str  # as evaluated
    use: QueryUse
    target: Target | None = None
    cure: Expr | None = None

    def counterexample(self) -> QueryCounterexample:
        runner, about = self.misreading.runner, self.misreading.about
        smallest = next(filter(self._shows, self._from_fewest_requests()), self.misreading.traffic)
        trial = runner.run(self._near_target(smallest))
        true, unit = self._true(trial), unit_name(self.misreading.truth.scale)
        # With the counters that the cure reads, the same file passes once the cure is pasted in.
        both = (runner, runner.running(self.cure or runner.expr))
        series = {one.labels: one for each in both for one in each.series(trial.sources)}
        name = f"With {about}, the true mean wait is {true:.6g} {unit}. 1 means right."
        return QueryCounterexample(
            query=self.query,
            about=about,
            window_s=runner.timing.window / 1000,
            traffic=_flows(runner, trial),
            unit=unit,
            true_wait=true,
            reported=tuple(self._served(trial).values()),
            replicas=self._replicas(trial),
            promtool_test=promtool_test(name, list(series.values()), runner.timing, self._assertion(trial)),
        )

    def _true(self, trial: Trial) -> float:
        truth = self.misreading.truth
        miss = truth.miss(trial)
        return float(f"{miss.true if miss else truth.scale * pooled(trial.sources):.12g}")

    def _served(self, trial: Trial) -> Vector:
        return trial.result if self.use.consumer is Consumer.KEDA else self.misreading.truth.served(trial)

    def _from_fewest_requests(self) -> Iterator[Traffic]:
        traffic, runner = self.misreading.traffic, self.misreading.runner
        if traffic.count < HEAVY:
            return
        if not self.misreading.on_plain_traffic and not any(stream.surge > 1 for stream in traffic.streams):
            yield replace(traffic, count=1, period=runner.sparsest_traffic().period)
        scrapes = max(1, runner.timing.window // runner.timing.scrape)
        for requests in (1, 10, 100, 1000, 10_000, 100_000, 1_000_000):
            yield replace(traffic, count=-(-requests // scrapes))

    def _shows(self, traffic: Traffic) -> bool:
        runner, truth = self.misreading.runner, self.misreading.truth
        if self.misreading.too_many_series:
            return gets_too_many_series(self.use, runner.run(traffic).result)
        if not truth.miss(runner.run(traffic)):
            return False
        if self.misreading.on_plain_traffic:
            return True
        cured = self.cure is None or not truth.miss(runner.running(self.cure).run(traffic))
        return cured and not truth.miss(runner.run(replace(traffic, streams=(BUSY,), uneven=False)))

    def _near_target(self, traffic: Traffic) -> Traffic:
        """The same traffic with a wait at which the autoscaler chooses wrongly, if there is one."""
        if self.target is None:
            return traffic
        replicas = self.target.min_replicas if self.target.shared else 1
        at_target = self.target.value / self.misreading.truth.scale * replicas
        waits = [float(f"{at_target * multiple:.4g}") for multiple in _MULTIPLES_OF_TARGET]
        showing = list(filter(self._shows, (replace(traffic, wait_us=wait) for wait in waits if 1 <= wait <= 1e10)))
        return next(filter(self._scales_wrongly, showing), showing[0] if showing else traffic)

    def _scales_wrongly(self, traffic: Traffic) -> bool:
        replicas = self._replicas(self.misreading.runner.run(traffic))
        return replicas is not None and replicas.chosen != replicas.needed

    def _replicas(self, trial: Trial) -> Replicas | None:
        if self.target is None:
            return None
        pods = len({source.stream.pod for source in trial.sources})
        true = self.misreading.truth.scale * pooled(trial.sources)
        return replicas_for(self.target, self.use.consumer, self.use.group_label, self._served(trial), true, pods)

    def _assertion(self, trial: Trial) -> str:
        """PromQL that is 1 where the query is right."""
        pod = self.use.group_label
        if self.misreading.too_many_series:
            return f"max(count by ({pod}) ({self.query}))" if pod else f"count({self.query})"
        true, values = self._true(trial), trial.result.values()
        if pod and trial.result and not self.misreading.truth.served(trial):
            return share_of_truth(f"({self.query}) and on ({pod}) {Selector(QUEUE_TIME)}", true)
        too_high = any(value > true and not close(value, true) for value in values)
        highest_is_right = not too_high and any(close(value, true) for value in values)
        return share_of_truth(self.query, true, "min" if highest_is_right else "max")


def nothing_discovered(
    expr: Expr, runner: TrialRunner, traffic: Traffic, about: str, scale: float = 1, target: Target | None = None
) -> QueryCounterexample:
    """For an adapter's selector that finds none of the series that `runner` generates."""
    trial, true = runner.running(expr).run(traffic), traffic.wait_us * scale
    series, found = runner.series(trial.sources), f"count({expr}) > bool 0"
    return QueryCounterexample(
        query=str(expr),
        about=about,
        window_s=runner.timing.window / 1000,
        traffic=_flows(runner, trial),
        unit=unit_name(scale),
        true_wait=true,
        reported=tuple(trial.result.values()),
        replicas=replicas_for(target, Consumer.ADAPTER, "", trial.result, true, pods=1) if target else None,
        promtool_test=promtool_test(f"With {about}, a series is found.", series, runner.timing, found),
    )


def _flows(runner: TrialRunner, trial: Trial) -> tuple[Flow, ...]:
    pod = runner.labelling.names_of("pod")[0]
    return tuple(
        Flow(
            pod=source.labels[pod],
            model=source.labels["model"],
            requests=source.requests_in_window(runner.timing),
            wait_us=source.wait_us if source.count else 0,
            note=source.stream.note,
        )
        for source in trial.sources
    )
