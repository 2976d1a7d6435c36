"""A query whose kind and unit are known, and the trials that several rules share.

A *trial* is one evaluation of a query on generated traffic. The *plain* trial is heavy, steady traffic to one model on
one pod: no constant in a denominator shows there, and no way of combining models can matter. A query that measures a
mean reads it right by definition, since its unit is taken from it. Every other trial changes one thing about the plain
one, so a *miss* (a result over 1% from the true mean wait) has that one thing as its cause, and names the fault.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from stallproof.checks.queries.expand.metrics import queue_selectors
from stallproof.checks.queries.expand.prepared import QueryUse
from stallproof.checks.queries.expand.recording_rules import ON_MARK
from stallproof.checks.queries.promql.syntax import COMPARISONS, Aggregate, Binary, Expr, Number, UnsupportedError, walk
from stallproof.checks.queries.trials.calibration import Measures, calibrate, single_value
from stallproof.checks.queries.trials.correction import mean_wait
from stallproof.checks.queries.trials.replicas import HPA_TOLERANCE
from stallproof.checks.queries.trials.runner import Trial, TrialRunner
from stallproof.checks.queries.trials.timing import USUAL_SCRAPES_A_WINDOW, Timing, windows_of
from stallproof.checks.queries.trials.traffic import (
    BUSY,
    HEAVY,
    SLOWED,
    USUAL_WAIT_US,
    Stream,
    Traffic,
    beside_a_quiet,
)
from stallproof.checks.queries.trials.truth import TrueWait, close
from stallproof.spec.results.findings import Level


@dataclass(frozen=True)
class Misreading:
    """Traffic on which a query goes wrong."""

    about: str  # the traffic, in words that follow "With"
    traffic: Traffic
    cause: str
    runner: TrialRunner
    truth: TrueWait
    cures: tuple[Expr, ...]  # candidates, the best first
    level: Level = Level.ERROR  # for an autoscaler; an alert or a panel gets a warning at most
    on_plain_traffic: bool = False  # one steady model is enough to show it, so shrinking need not keep that right
    too_many_series: bool = False  # what is wrong is their number, not their values


@dataclass(frozen=True)
class MixtureMiss:
    """A miss on traffic to two models, or to two pods."""

    about: str
    traffic: Traffic
    refused: bool  # by Prometheus
    undefined: bool  # the busy one gets NaN, or no series
    unequal_pods: bool

    @property
    def only_weighs_pods_alike(self) -> bool:
        return self.unequal_pods and not self.refused and not self.undefined


@dataclass(frozen=True)
class ScarcityMiss:
    """A miss on the fewest requests that a window can see."""

    traffic: Traffic
    floored: bool  # by a floor on the denominator, and not by a constant added to it
    level: Level


@dataclass(frozen=True)
class MeasuredWait:
    expr: Expr
    use: QueryUse
    measures: Measures
    truth: TrueWait
    runner: TrialRunner  # scrapes often enough for the query's window, so that a short window hides no other fault
    as_scraped: TrialRunner  # scrapes at the real interval

    def misreading(self, about: str, traffic: Traffic, cause: str, level: Level = Level.ERROR) -> Misreading:
        """Its cure is the mean wait, in the query's own labels, window and unit."""
        if refusal := self.runner.run(traffic).refusal:
            cause = f"Prometheus refuses the query: {refusal}."
        return Misreading(about, traffic, cause, self.runner, self.truth, self.cures(self._takes_worst_model), level)

    def plain_misreading(self, cause: str) -> Misreading:
        return replace(self.misreading("one busy model", Traffic(), cause), on_plain_traffic=True)

    def first_misreading(
        self, trials: Iterable[tuple[str, Traffic]], cause: str, level: Level = Level.ERROR
    ) -> Misreading | None:
        missed = (self.misreading(about, traffic, cause, level) for about, traffic in trials if self.misses(traffic))
        return next(missed, None)

    def misses(self, traffic: Traffic) -> bool:
        trial = self.runner.run(traffic)
        return not trial.refusal and self.truth.miss(trial) is not None

    def cures(self, worst_model: bool) -> tuple[Expr, ...]:
        return (mean_wait(self.expr, self.use, self.truth.scale, worst_model),) if queue_selectors(self.expr) else ()

    def second_streams(self) -> Iterator[tuple[str, Stream]]:
        """A second model and a second pod, where the query's matchers admit one."""
        if self.runner.labelling.has_two("model"):
            yield "model", Stream(model=1)
        if self.runner.labelling.has_two("pod"):
            yield "pod", Stream(pod=1)

    @cached_property
    def mixture_misses(self) -> tuple[MixtureMiss, ...]:
        ranks = any(isinstance(n, Aggregate) and n.op in ("min", "bottomk", "quantile") for n in walk(self.expr))
        if ranks and not self.use.consumer.scales:
            return ()  # the best model, or a quantile of models, is shown on purpose
        found = []
        for kind, second in self.second_streams():
            mixtures = {
                f"one busy {kind} and one idle": Traffic((BUSY, replace(second, count=0))),
                f"two busy {kind}s": Traffic((BUSY, second)),
                f"one busy {kind} and a quiet one that waits less": beside_a_quiet(second, wait=0.2),
                f"one busy {kind} and a quiet one that waits more": beside_a_quiet(second, wait=2),
            }
            for about, traffic in mixtures.items():
                trial = self.runner.run(traffic)
                if miss := self.truth.miss(trial):
                    undefined = miss.value is None or math.isnan(miss.value)
                    unequal_pods = kind == "pod" and traffic.streams[0].count != traffic.streams[1].count
                    found.append(MixtureMiss(about, traffic, bool(trial.refusal), undefined, unequal_pods))
        return tuple(found)

    @cached_property
    def scarcity_miss(self) -> ScarcityMiss | None:
        least = self.runner.sparsest_traffic()
        if self.truth.miss(self.runner.run(replace(least, count=HEAVY))):
            least = replace(least, period=1)  # it misreads bursts of any size, which is another fault
        miss = self.truth.miss(self.runner.run(least))
        if miss is None:
            return None
        # Under a floor the value doubles with the traffic, until it is right. With an offset it does neither exactly.
        doubled = single_value(self.runner, replace(least, count=2)) or 0
        value = miss.value or 0
        floored = not value or math.isnan(value) or close(doubled, 2 * value, 1e-9) or close(doubled, miss.true, 1e-9)
        # Ordinary traffic has at least one request between two scrapes.
        ordinary = single_value(self.runner, Traffic(count=1)) or 0
        tolerated = close(ordinary, self.truth.scale * USUAL_WAIT_US, HPA_TOLERANCE)
        return ScarcityMiss(least, floored, Level.WARNING if tolerated else Level.ERROR)

    def scarcity_misreading(self, miss: ScarcityMiss, cause: str) -> Misreading:
        return replace(self.misreading("few requests", miss.traffic, cause, miss.level), on_plain_traffic=True)

    @cached_property
    def remembers_old_waits(self) -> bool:
        """Whether waits from long before its window move it, with no restart."""
        return self.misses(Traffic((SLOWED,)))

    @cached_property
    def _takes_worst_model(self) -> bool:
        """Whether, of two models, it gives one series that follows the one that waits longer."""
        if self.measures is Measures.NOTHING or not self.runner.labelling.has_two("model"):
            return False
        alone = single_value(self.runner, Traffic((Stream(count=3),)))
        values = list(self.runner.run(beside_a_quiet(Stream(model=1), wait=0.2)).result.values())
        return bool(alone) and len(values) == 1 and close(values[0], alone or 0)


def measure(expr: Expr, use: QueryUse) -> MeasuredWait | None:
    """None for a query that measures something other than the wait."""
    runner = as_scraped = TrialRunner(expr, Timing.of(expr, use.scrape))
    if min(windows_of(expr), default=math.inf) < 2 * use.scrape:
        runner = TrialRunner(expr, Timing.of(expr, max(1, as_scraped.timing.window // USUAL_SCRAPES_A_WINDOW)))
    calibration = calibrate(runner)
    measures = calibration.measures
    if measures is Measures.OTHER_SIGNAL or (measures is Measures.TOTAL and not use.as_wait):
        return None
    truth, plain = TrueWait(calibration.scale, use.group_label, use.sums_pods), runner.run(Traffic())
    if measures is Measures.NOTHING and not _empty_by_its_own_fault(runner, plain):
        raise UnsupportedError("it gives no number on steady traffic to one model")
    return MeasuredWait(expr, use, measures if truth.served(plain) else Measures.NOTHING, truth, runner, as_scraped)


def _empty_by_its_own_fault(runner: TrialRunner, plain: Trial) -> bool:
    """An empty result is a fault only where nothing but the pairing of labels, or a window, can be its cause."""
    filters = any(isinstance(node, Binary) and _may_filter(node) for node in walk(runner.expr))
    return not plain.result and runner.feeds_every_selector() and (bool(plain.refusal) or not filters)


def _may_filter(node: Binary) -> bool:
    guards_a_division = node.op in (">", ">=", "!=") and node.right == Number(0)
    return node.op in (*COMPARISONS, "and", "unless") and not guards_a_division and node.matching != ON_MARK
