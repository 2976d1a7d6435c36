"""What a running Triton shows of itself, over a few seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class ModelKey(NamedTuple):
    """Each served version of a model has its own instances, queue and counters."""

    name: str
    version: str


class Executions(NamedTuple):
    """All that have ended of one batch size."""

    number: int
    ns: int  # input, inference and output together

    @property
    def mean_s(self) -> float:
        return self.ns / self.number / 1e9


class Totals(NamedTuple):
    """A model's counters since it loaded. They move only when an execution ends, or a request fails."""

    successes: int
    failures: int
    queue_ns: int  # summed over the successes, as is the next
    compute_ns: int
    executions: int
    items: int  # the executions' batch sizes, summed
    busy_ns: int  # the executions' times, summed


@dataclass(frozen=True)
class ModelStats:
    """One entry of `/v2/models/stats`."""

    totals: Totals
    success_ns: int  # from arrival to answer, summed over the successes
    by_batch_size: Mapping[int, Executions]  # only sizes that have run


class ModelMetrics(NamedTuple):
    """A model's series in `/metrics`, summed over GPUs."""

    pending: int  # requests that wait and have not started
    successes: int
    rejected: int  # timed out in the queue. Triton does not count those that a full queue refuses.
    cancelled: int


@dataclass(frozen=True)
class ServerSample:
    at_s: float  # since the first sample
    totals: Mapping[ModelKey, Totals]
    metrics: Mapping[ModelKey, ModelMetrics]  # empty where they could not be read


@dataclass(frozen=True)
class ServerWatch:
    """All that `diagnose` read. A report follows from it alone, so a recording gives the same one."""

    url: str  # without credentials
    version: str  # as the server gives it, such as 2.51.0
    started: str  # in ISO 8601
    samples: tuple[ServerSample, ...]
    last_stats: Mapping[ModelKey, ModelStats]
    configs: Mapping[str, Mapping[str, Any]]  # those in force, as Triton's JSON, without what may be secret
    reconfigured: tuple[str, ...] = ()  # models whose config was another at the end than at the start
    unread_configs: Mapping[str, str] = field(default_factory=dict)  # model -> why
    metrics_problem: str | None = None  # why some samples, or all, have no metrics
    interruption: str | None = None  # why the server's statistics could not be read throughout

    @property
    def seconds(self) -> float:
        return self.samples[-1].at_s
