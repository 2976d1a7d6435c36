"""What a deployment's charts, rule files and dashboards say, and the metrics that Triton gives them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import takewhile
from pathlib import PurePath
from typing import Protocol, TypeVar

PREFIX = "nv_inference_"
QUEUE_TIME = "nv_inference_queue_duration_us"
SUCCESSES = "nv_inference_request_success"
FAILURES = "nv_inference_request_failure"
ITEMS = "nv_inference_count"
EXECUTIONS = "nv_inference_exec_count"
PENDING = "nv_inference_pending_request_count"
REQUEST_TIME = "nv_inference_request_duration_us"
COMPUTE_TIME = "nv_inference_compute_infer_duration_us"
QUEUE_SUMMARY_SUM = "nv_inference_queue_summary_us_sum"
QUEUE_SUMMARY_COUNT = "nv_inference_queue_summary_us_count"

_STAGES = ("request", "queue", "compute_input", "compute_infer", "compute_output")
# The optional summaries' sums and counts, each with the counter that it equals.
SUMMARY_TWINS = {
    **{f"{PREFIX}{stage}_summary_us_sum": f"{PREFIX}{stage}_duration_us" for stage in _STAGES},
    **{f"{PREFIX}{stage}_summary_us_count": SUCCESSES for stage in _STAGES},
}
QUEUE_COUNTERS = (QUEUE_TIME, QUEUE_SUMMARY_SUM)
EXPORTED = (
    *(SUCCESSES, FAILURES, ITEMS, EXECUTIONS, PENDING),
    *(f"{PREFIX}{stage}_{kind}_us" for stage in _STAGES for kind in ("duration", "summary")),
    *SUMMARY_TWINS,
    *(f"{PREFIX}first_response_histogram_ms_{part}" for part in ("bucket", "sum", "count")),
)

DEFAULT_SCRAPE_S = 15.0


class Consumer(StrEnum):
    """What reads a query. The values are the words that messages use."""

    ADAPTER = "adapter metric"
    EXTERNAL = "external metric"
    KEDA = "KEDA trigger"
    ALERT = "alert"
    RECORD = "recording rule"
    PANEL = "panel"

    @property
    def scales(self) -> bool:
        return self in (Consumer.ADAPTER, Consumer.EXTERNAL, Consumer.KEDA)


@dataclass(frozen=True)
class Target:
    """What an autoscaler aims for, in the query's unit."""

    value: float
    min_replicas: int = 1
    max_replicas: int | None = None
    shared: bool = False  # the value is divided among the replicas: `AverageValue` on a metric that is not a pod's


@dataclass(frozen=True)
class Variable:
    """A dashboard variable."""

    value: str
    every: str | None = None  # the regular expression for all its values, where several can be chosen


@dataclass(frozen=True)
class Query:
    consumer: Consumer
    name: str
    text: str  # as written
    file: str
    line: int
    called_a_wait: bool = True  # false for a building block, and where its title names another quantity
    target: Target | None = None
    variables: Mapping[str, Variable] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)  # those that a recording rule adds


@dataclass(frozen=True)
class AdapterRule:
    """One rule of prometheus-adapter."""

    file: str
    series_query: str
    series_line: int
    metrics_query: str
    metrics_line: int
    name_matches: str
    name_as: str
    filters: tuple[tuple[str, bool], ...]  # each pattern, and whether a series' name must match it
    resources: Mapping[str, str]  # Kubernetes resource -> label
    external: bool


@dataclass(frozen=True)
class Autoscaler:
    """One metric of an HPA."""

    file: str
    metric: str
    namespace: str | None
    target: Target | None
    resource: str = "pod"  # the kind of object that the metric describes


@dataclass(frozen=True)
class Monitor:
    """One scrape interval of a ServiceMonitor or PodMonitor."""

    file: str
    interval_s: float
    names_triton: bool


@dataclass(frozen=True)
class Unread:
    """A file that names the queue counters, and whose queries cannot be read."""

    file: str
    line: int | None
    problem: str | None  # None for an unrendered Helm template


@dataclass
class Monitoring:
    queries: list[Query] = field(default_factory=list)
    adapter_rules: list[AdapterRule] = field(default_factory=list)
    autoscalers: list[Autoscaler] = field(default_factory=list)
    monitors: list[Monitor] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    passed_over: int = 0  # queries in files that never name Triton's metrics, counted without parsing

    def monitor_for(self, file: str) -> Monitor | None:
        """Of several candidates the fastest counts, so that another service's monitor raises no alarm."""
        candidates = [monitor for monitor in self.monitors if monitor.names_triton] or self.monitors
        return min(nearest(candidates, file), key=lambda monitor: monitor.interval_s, default=None)


class _InFile(Protocol):
    @property
    def file(self) -> str: ...


_Item = TypeVar("_Item", bound=_InFile)


def nearest(items: Iterable[_Item], file: str) -> list[_Item]:
    """Those that share the most folders with `file`. A tree may hold several charts, or one for each cluster."""
    folder = PurePath(file).parent.parts
    scored = [(_shared_length(folder, PurePath(item.file).parent.parts), item) for item in items]
    best = max((score for score, _ in scored), default=0)
    return [item for score, item in scored if score == best]


def _shared_length(a: tuple[str, ...], b: tuple[str, ...]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False))))
