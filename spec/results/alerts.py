"""What `alerts` writes."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class AlertRule:
    name: str
    models: tuple[str, ...]
    expr: str
    pending_for: str  # a Prometheus duration
    labels: Mapping[str, str]
    annotations: Mapping[str, str]


@dataclass(frozen=True)
class BlindSpot:
    """A fault that the alerts cannot show."""

    rule: str
    reason: str
    models: tuple[str, ...] = ()  # those here that it concerns


@dataclass(frozen=True)
class AlertsReport:
    models: tuple[str, ...]
    rules: tuple[AlertRule, ...]
    tests: tuple[Mapping[str, object], ...]  # for `promtool test rules`
    blind_spots: tuple[BlindSpot, ...]
    notes: tuple[str, ...]  # what was assumed
