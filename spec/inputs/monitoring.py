"""What a deployment's charts, rule files and dashboards say, and the metrics that Triton gives them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from itertools import takewhile
from pathlib import PurePath
from typing import Protocol, TypeVar

TRITON_PREFIX = "nv_"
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
# The metrics of each model's requests, for which traffic can be generated.
EXPORTED = (
    *(SUCCESSES, FAILURES, ITEMS, EXECUTIONS, PENDING),
    *(f"{PREFIX}{stage}_{kind}_us" for stage in _STAGES for kind in ("duration", "summary")),
    *SUMMARY_TWINS,
    *(f"{PREFIX}first_response_histogram_ms_{part}" for part in ("bucket", "sum", "count")),
)

GAUGES = (
    PENDING,
    "nv_model_load_duration_secs",
    *(f"nv_gpu_{name}" for name in ("utilization", "power_usage", "power_limit")),
    "nv_cpu_utilization",
    *(f"nv_{pool}_{part}_bytes" for pool in ("gpu_memory", "cpu_memory") for part in ("total", "used")),
    *(f"nv_pinned_memory_pool_{part}_bytes" for part in ("total", "used")),
    *(f"nv_trt_llm_{name}_metrics" for name in ("request", "runtime_memory", "kv_cache_block")),
)
ALL_METRICS = (
    *dict.fromkeys((*EXPORTED, *GAUGES)),
    "nv_energy_consumption",
    *(f"nv_cache_{name}_per_model" for name in ("num_hits", "num_misses", "hit_duration", "miss_duration")),
    *(f"nv_cache_{kind}_summary_per_model{part}" for kind in ("hit", "miss") for part in ("", "_sum", "_count")),
)
BACKEND_PREFIXES = ("nv_trt_llm_", "nv_llm_")  # TensorRT-LLM's backend names these, and adds to them

DEFAULT_SCRAPE_S = 15.0
OPERATOR_SCRAPE_S = 30.0  # prometheus-operator's, for a monitor that gives no interval
GRAFANA_STEP_S = 15.0  # what a data source takes the scrape interval to be, unless it is told

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = r"(\d{1,6})(ms|s|m|h)"


def seconds_of(duration: str) -> float | None:
    """A positive duration as Prometheus writes it, such as `1m30s`."""
    if not re.fullmatch(f"(?:{_DURATION_PART})+", duration):
        return None
    return sum(int(count) * _UNIT_SECONDS[unit] for count, unit in re.findall(_DURATION_PART, duration)) or None


class Consumer(StrEnum):
    """What reads a query. The values are the words that messages use."""

    ADAPTER = "adapter metric"
    EXTERNAL = "external metric"
    KEDA = "KEDA trigger"
    ALERT = "alert"
    RECORD = "recording rule"
    PANEL = "panel"
    # Under keys that no known tool defines, as in a chart's values. The keys' names tell the two apart.
    VALUE = "query at"
    SCALING_VALUE = "autoscaling query at"

    @property
    def scales(self) -> bool:
        return self in (Consumer.ADAPTER, Consumer.EXTERNAL, Consumer.KEDA, Consumer.SCALING_VALUE)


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
    min_step: str | None = None  # a panel's, as written: a duration or a variable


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
    selector: tuple[tuple[str, str, tuple[str, ...]], ...] = ()  # each label, Kubernetes operator and values


@dataclass(frozen=True)
class Monitor:
    """One scrape interval: of a ServiceMonitor, a PodMonitor, a job in `prometheus.yml`, or a chart's values."""

    file: str
    interval_s: float | None  # None for a monitor that gives none, and so takes the operator's
    names_triton: bool


@dataclass(frozen=True)
class IntervalSetting:
    """The operator's scrape interval, or the one that a Grafana data source is told."""

    file: str
    seconds: float


class Obstacle(Enum):
    HELM_TEMPLATE = auto()
    OTHER_LANGUAGE = auto()  # Jsonnet, Terraform, Jinja
    BROKEN = auto()


@dataclass(frozen=True)
class Unread:
    """A file that has a query over Triton's metrics, and that cannot be read."""

    file: str
    line: int | None
    obstacle: Obstacle
    problem: str = ""  # what is broken


@dataclass
class Monitoring:
    queries: list[Query] = field(default_factory=list)
    adapter_rules: list[AdapterRule] = field(default_factory=list)
    autoscalers: list[Autoscaler] = field(default_factory=list)
    monitors: list[Monitor] = field(default_factory=list)
    operator_intervals: list[IntervalSetting] = field(default_factory=list)
    grafana_steps: list[IntervalSetting] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    passed_over: int = 0  # queries in files that never name Triton's metrics, counted without parsing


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
