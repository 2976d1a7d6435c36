"""What `forecast` reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from stallproof.spec.inputs.load import Load
from stallproof.spec.triton.config import ModelConfig


class BatchCause(StrEnum):
    """What kept a batch from being any larger."""

    NO_BATCHER = "no-batcher"
    FULL = "max-batch-size"
    PREFERRED_SIZE = "preferred-size"
    UNLIKE_SHAPES = "unlike-shapes"
    FEW_SENDERS = "few-senders"
    DELAY = "delay"
    FREE_INSTANCE = "free-instance"


@dataclass(frozen=True)
class ModelLoad:
    """What one model on the path did under the load."""

    instances: int
    busy: float  # the share of its instances' time that went to executions, with their calls
    saturation: float  # its work, as a share of what its instances could do with their most efficient batches
    mean_wait_ms: float
    mean_run_ms: float
    batches: Mapping[int, int]  # executions by batch size
    causes: Mapping[BatchCause, int]  # executions by what kept them from being larger
    senders: int | None  # the most requests that its clients and callers can have under way; None for any number
    beyond_measured: float  # the share of its executions whose time is an extrapolation

    @property
    def mean_batch(self) -> float:
        executions = sum(self.batches.values())
        return sum(size * count for size, count in self.batches.items()) / executions if executions else 0.0

    @property
    def main_cause(self) -> BatchCause | None:
        return max(self.causes, key=self.causes.__getitem__, default=None)


@dataclass(frozen=True)
class Forecast:
    """One load on one configuration. Latencies are of the requests that succeed."""

    throughput: float  # requests served a second
    rejected: float  # the share that is refused, times out or fails
    p50_ms: float | None  # each is None where waits grow without end
    p95_ms: float | None
    p99_ms: float | None
    models: Mapping[str, ModelLoad]  # a caller stands before its callees
    limited_by: str  # the model that is nearest to the most that it can do
    requests: int  # how many the figures are taken from
    settled: bool = False
    hangs: bool = False
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # 95%, by the figure's name

    @property
    def mean_batch(self) -> float:
        return self.models[self.limited_by].mean_batch

    @property
    def busy(self) -> float:
        return self.models[self.limited_by].busy

    def meets(self, p99_ms: float) -> bool:
        """A request that is rejected counts as too slow."""
        return self.p99_ms is not None and self.p99_ms <= p99_ms and self.rejected <= 0.01

    def surely_meets(self, p99_ms: float) -> bool:
        return self.meets(p99_ms) and self.intervals["p99_ms"][1] <= p99_ms


@dataclass(frozen=True)
class SizingOption:
    """Settings that meet the objective."""

    model: str  # the one that was tuned last: the model asked about, or the step that limits its path
    configs: Mapping[str, ModelConfig]  # that model's, and those of the others that must change with it
    texts: Mapping[str, str]  # the same, each as the scheduling part of a `config.pbtxt`
    instances: int  # on the whole path
    forecast: Forecast

    @property
    def config(self) -> str:
        return self.texts[self.model]


@dataclass(frozen=True)
class SizingSearch:
    options: tuple[SizingOption, ...]  # the cheapest first
    tried: int
    faulted_by: tuple[str, ...] = ()  # the rules of `check` that ruled out settings which were fast enough
    best_p99_ms: float | None = None  # with instances to spare


@dataclass(frozen=True)
class ForecastReport:
    model: str
    load: Load
    seed: int
    configs: Mapping[str, ModelConfig]  # of the models on its path
    forecast: Forecast
    capacity: float  # the most requests a second that it can serve
    curve: tuple[tuple[float, Forecast], ...]  # shorter runs at other loads; made only for a page, which plots them
    reason: str
    assumed: tuple[str, ...]
    objective_ms: float | None = None
    search: SizingSearch | None = None

    @property
    def options(self) -> tuple[SizingOption, ...]:
        return self.search.options if self.search else ()

    @property
    def missed(self) -> bool:
        return self.objective_ms is not None and not self.forecast.meets(self.objective_ms)

    @property
    def exit_code(self) -> int:
        return 1 if self.missed or self.forecast.hangs else 0
