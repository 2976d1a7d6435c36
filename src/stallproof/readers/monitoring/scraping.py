"""How often Triton is scraped, and how often Grafana believes that it is."""

import re
from collections.abc import Iterator
from typing import Any

from stallproof.readers.monitoring.documents import items, mapping, text
from stallproof.readers.monitoring.files import MONITOR_KINDS
from stallproof.spec.inputs.monitoring import IntervalSetting, Monitor, Monitoring, seconds_of

_PROMETHEUS_SCRAPE = "1m"  # where `prometheus.yml` gives none
_MONITOR_KEY = re.compile("(service|pod)_?monitor", re.IGNORECASE)
_MONITOR_TEMPLATE = re.compile(rf"^kind: *(?:{'|'.join(MONITOR_KINDS)})\b", re.MULTILINE)
_INTERVAL_LINE = re.compile(r"""^[ -]*interval: *["']?([^\s"']*)""", re.MULTILINE)
_INCLUDED = re.compile(r"toYaml[^}\n]*(?:[mM]onitor|[eE]ndpoints)\w* *[|}]|endpoints:\s*\{\{")


def read_intervals(node: dict[str, Any], keys: tuple[str, ...], file: str, found: Monitoring) -> None:
    """Adds what this one mapping says. `keys` lead to it."""
    found.monitors += _monitors(node, keys, file)
    if text(node, "kind") in ("Prometheus", "PrometheusAgent") or keys[-1:] == ("prometheusSpec",):
        found.operator_intervals += _setting(text(node, "spec", "scrapeInterval") or text(node, "scrapeInterval"), file)
    found.grafana_steps += _setting(text(node, "jsonData", "timeInterval"), file)
    if keys[-2:] == ("sidecar", "datasources"):  # kube-prometheus-stack
        found.grafana_steps += _setting(text(node, "defaultDatasourceScrapeInterval"), file)


def _setting(interval: str, file: str) -> list[IntervalSetting]:
    seconds = seconds_of(interval)
    return [IntervalSetting(file, seconds)] if seconds else []


def _monitors(node: dict[str, Any], keys: tuple[str, ...], file: str) -> Iterator[Monitor]:
    if text(node, "kind") in MONITOR_KINDS:
        identity = f"{text(node, 'metadata', 'name')} {mapping(node, 'spec', 'selector')}"
        endpoints = [*items(node, "spec", "endpoints"), *items(node, "spec", "podMetricsEndpoints")]
        for endpoint in filter(mapping, endpoints):
            yield from _monitor(text(endpoint, "interval") or None, f"{identity} {endpoint}", file)
    elif keys and _MONITOR_KEY.search(keys[-1]) and text(node, "enabled") != "false":  # a chart's values
        for holder in [node, *items(node, "endpoints")]:
            if interval := text(holder, "interval") or text(holder, "scrapeInterval"):
                yield from _monitor(interval, f"{file} {keys} {node}", file)
    for job in items(node, "scrape_configs"):
        # Among a chart's values, `global` stands under other keys than the jobs, so its absence here says nothing.
        usual = text(node, "global", "scrape_interval") or ("" if keys else _PROMETHEUS_SCRAPE)
        if (of_job := text(job, "scrape_interval") or usual) and text(job, "job_name") != "prometheus":
            yield from _monitor(of_job, str(job), file)
    if not items(node, "scrape_configs") and (interval := text(node, "global", "scrape_interval")):
        yield from _monitor(interval, "", file)
    for job in items(node, "additionalScrapeConfigs"):
        yield from _monitor(text(job, "scrape_interval") or None, str(job), file)


def monitors_in_template(source: str, file: str) -> Iterator[Monitor]:
    """Where the template takes the interval from the values, those say it."""
    for document in filter(_MONITOR_TEMPLATE.search, source.split("\n---")):
        intervals = _INTERVAL_LINE.findall(document)
        for interval in intervals:
            yield from _monitor(interval, document, file)
        if not intervals and not _INCLUDED.search(document):
            yield from _monitor(None, document, file)


def _monitor(interval: str | None, identity: str, file: str) -> Iterator[Monitor]:
    names_triton = bool(re.search(r"triton|\b8002\b", identity, re.IGNORECASE))
    seconds = None if interval is None else seconds_of(interval)
    if (interval is None or seconds) and (names_triton or "exporter" not in identity):
        yield Monitor(file, seconds, names_triton)
