"""A query's counterexample: traffic on which it misleads."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Flow:
    """One model on one pod, within the query's window."""

    pod: str
    model: str
    requests: float
    wait_us: float
    note: str = ""  # "restarts 20 s ago", "8 requests a batch"


@dataclass(frozen=True)
class Replicas:
    current: int
    chosen: int
    needed: int
    target: float


@dataclass(frozen=True)
class QueryCounterexample:
    query: str  # as evaluated, templates and recording rules expanded
    about: str
    window_s: float
    traffic: tuple[Flow, ...]
    unit: str  # of `true_wait` and `reported`: "us", "ms", "s", or another such as "x 50000 us"
    true_wait: float
    reported: tuple[float, ...]  # one value a series, NaN included; empty for no sample
    replicas: Replicas | None
    promtool_test: Mapping[str, object]  # a `promtool test rules` document that fails on the query
    corrected: str = ""  # the query to paste in, in the file's own template syntax
