"""The intervals that hold for a query, from the nearest files that give them."""

from dataclasses import dataclass

from stallproof.checks.queries.expand.templates import Template
from stallproof.checks.queries.promql.syntax import duration
from stallproof.spec.inputs.monitoring import (
    DEFAULT_SCRAPE_S,
    GRAFANA_STEP_S,
    OPERATOR_SCRAPE_S,
    Monitor,
    Monitoring,
    Query,
    nearest,
    seconds_of,
)


@dataclass(frozen=True)
class Interval:
    ms: int
    source: str  # words that follow the interval: "as monitor.yaml says"

    @classmethod
    def of(cls, seconds: float, source: str) -> "Interval":
        return cls(round(1000 * seconds), source)

    def __str__(self) -> str:
        return f"{duration(self.ms)}, {self.source}"


def scrape_interval(monitoring: Monitoring, file: str) -> Interval:
    """Of several candidates the fastest counts, so that another service's monitor raises no alarm."""
    candidates = [monitor for monitor in monitoring.monitors if monitor.names_triton] or monitoring.monitors
    intervals = (_interval_of(monitor, monitoring) for monitor in nearest(candidates, file))
    assumed = Interval.of(DEFAULT_SCRAPE_S, "since no monitor and no prometheus.yml gives an interval")
    return min(intervals, key=lambda interval: interval.ms, default=assumed)


def _interval_of(monitor: Monitor, monitoring: Monitoring) -> Interval:
    if monitor.interval_s:
        return Interval.of(monitor.interval_s, f"as {monitor.file} says")
    if settings := nearest(monitoring.operator_intervals, monitor.file):
        fastest = min(settings, key=lambda setting: setting.seconds)
        return Interval.of(fastest.seconds, f"as {fastest.file} says")
    return Interval.of(OPERATOR_SCRAPE_S, f"prometheus-operator's default, since {monitor.file} gives no interval")


def grafana_step(query: Query, monitoring: Monitoring, scrape: Interval) -> Interval:
    """What Grafana takes the scrape interval to be. Of several data sources the slowest counts, to raise no alarm."""
    if query.min_step:
        written = Template({name: variable.value for name, variable in query.variables.items()}).fill(query.min_step)
        if seconds := seconds_of(written):
            return Interval.of(seconds, "the panel's minimum step")
        return Interval(scrape.ms, "taken to be the scrape interval, since the panel's minimum step is not known")
    if settings := nearest(monitoring.grafana_steps, query.file):
        slowest = max(settings, key=lambda setting: setting.seconds)
        return Interval.of(slowest.seconds, f"as the data source in {slowest.file} says")
    return Interval.of(GRAFANA_STEP_S, "the default, since no minimum step and no data source gives another")
