"""The true mean wait of generated traffic, and whether a result gives it.

A result series *covers* the streams whose pod, model and namespace its labels name, or all of them where it names
none. It is right if it is within 1% of one of the *right means* of the busy streams that it covers: their pooled mean,
or the worst of their means by pod, by model, or by both. A result misses if one series is wrong, or if none covers a
busy stream.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from stallproof.checks.queries.expand.metrics import kind_of
from stallproof.checks.queries.promql.vectors import Labels, Vector
from stallproof.checks.queries.trials.runner import Trial
from stallproof.checks.queries.trials.traffic import Source

TOLERANCE = 0.01


@dataclass(frozen=True)
class Miss:
    value: float | None  # None where no series covers a busy model
    true: float


def close(a: float, b: float, tolerance: float = TOLERANCE) -> bool:
    return math.isfinite(a) and math.isfinite(b) and abs(a - b) <= tolerance * abs(b)


def pooled(sources: Sequence[Source]) -> float:
    busy = [source for source in sources if source.count and source.stream.counted]
    return sum(source.count * source.wait_us for source in busy) / sum(source.count for source in busy)


def _means(busy: Sequence[Source], by_pod: bool, by_model: bool) -> list[float]:
    groups = defaultdict(list)
    for source in busy:
        groups[source.stream.pod if by_pod else None, source.stream.model if by_model else None].append(source)
    return [pooled(group) for group in groups.values()]


def _covered(labels: Labels, sources: Sequence[Source]) -> list[Source]:
    """The sources that a result series speaks of. It goes by values, since a query may rename labels."""
    values = {value for _, value in labels}
    covered = list(sources)
    for kind in ("pod", "model", "namespace"):
        named = [s for s in covered if any(v in values for name, v in s.labels.items() if kind_of(name) == kind)]
        covered = named or covered
    return covered


@dataclass(frozen=True)
class TrueWait:
    """Holds results to the truth."""

    scale: float  # what the query gives for a wait of 1 us
    group_label: str = ""  # the adapter serves only the series that have it
    sums_pods: bool = False  # the reader divides by the replicas, so the sum of the pods' means is right too

    def served(self, trial: Trial) -> Vector:
        result = trial.result
        if self.group_label:
            return {labels: value for labels, value in result.items() if self.group_label in dict(labels)}
        # `or vector(0)` puts a bare zero beside labelled series.
        return {labels: value for labels, value in result.items() if labels or value or len(result) == 1}

    def miss(self, trial: Trial) -> Miss | None:
        scopes = {labels: _covered(labels, trial.sources) for labels in self.served(trial)}
        answered = False
        for labels, scope in scopes.items():
            busy = [source for source in scope if source.count and source.stream.counted]
            value = trial.result[labels]
            # Series that share a scope are told apart by labels that we cannot trace, and one may be an idle model's.
            shared = sum(other == scope for other in scopes.values()) > 1
            if not busy or (shared and len(busy) < len(scope) and not value > self.scale * pooled(busy) / 100):
                continue
            if not any(close(value, self.scale * mean) for mean in self._right_means(busy, shared)):
                return Miss(value, self.scale * pooled(busy))
            answered = True
        return None if answered else Miss(None, self.scale * pooled(trial.sources))

    def _right_means(self, busy: Sequence[Source], any_group: bool) -> list[float]:
        groupings = [_means(busy, by_pod, by_model) for by_pod in (False, True) for by_model in (False, True)]
        right = [mean for means in groupings for mean in (means if any_group else [max(means)])]
        if self.sums_pods:
            pods = [[source for source in busy if source.stream.pod == pod] for pod in {s.stream.pod for s in busy}]
            right += [sum(map(pooled, pods)), sum(max(source.wait_us for source in pod) for pod in pods)]
        return right
