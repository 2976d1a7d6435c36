"""One model's samples, and what happened between two of them."""

from dataclasses import dataclass
from functools import cached_property

from stallproof.spec.inputs.live import ModelKey, ModelMetrics, ServerWatch, Totals


@dataclass(frozen=True)
class ModelSample:
    at_s: float
    totals: Totals
    metrics: ModelMetrics | None


def samples_since_loading(watch: ServerWatch, key: ModelKey) -> list[ModelSample]:
    """The last stretch in which the model was there and no counter fell, as one does at a restart or a full reload."""
    stretch: list[ModelSample] = []
    for sample in watch.samples:
        totals = sample.totals.get(key)
        if totals is None or (
            stretch and any(now < then for now, then in zip(totals, stretch[-1].totals, strict=True))
        ):
            stretch = []
        if totals is not None:
            stretch.append(ModelSample(sample.at_s, totals, sample.metrics.get(key)))
    return stretch


@dataclass(frozen=True)
class Stretch:
    """What happened between two samples."""

    first: ModelSample
    last: ModelSample

    @property
    def seconds(self) -> float:
        return self.last.at_s - self.first.at_s

    @cached_property
    def growth(self) -> Totals:
        return Totals(*(now - then for now, then in zip(self.last.totals, self.first.totals, strict=True)))

    @property
    def busy(self) -> float:
        return self.growth.busy_ns / 1e9 / self.seconds if self.seconds else 0

    @property
    def mean_batch(self) -> float | None:
        return self.growth.items / self.growth.executions if self.growth.executions else None

    @property
    def wait_s(self) -> float | None:
        return self.growth.queue_ns / 1e9 / self.growth.successes if self.growth.successes else None

    @property
    def wait_ms(self) -> float | None:
        return None if self.wait_s is None else 1000 * self.wait_s
