"""Autoscalers and what feeds them: HPAs, KEDA triggers and prometheus-adapter rules."""

import math
import re
from collections.abc import Iterator
from typing import Any

from stallproof.readers.monitoring.documents import items, mapping, text
from stallproof.spec.inputs.monitoring import AdapterRule, Autoscaler, Consumer, Query, Target

_KEDA_MAX_REPLICAS = 100
_SUFFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
_LABEL_TEMPLATE = re.compile(r"<<\s*\.Resource\s*>>")


def _quantity(written: str) -> float | None:
    """A positive Kubernetes quantity, such as `50`, `500m` or `2k`."""
    number = written.rstrip("numkMGKi")
    try:
        value = float(number) * (_SUFFIXES[written[len(number) :]] if number != written else 1)
    except (ValueError, KeyError):
        return None
    return value if 0 < value < math.inf else None


def _target(value: str, least: str, most: str, shared: bool) -> Target | None:
    aim, low, high = _quantity(value), _quantity(least), _quantity(most)
    return Target(aim, math.ceil(low or 1), math.ceil(high) if high else None, shared) if aim else None


def autoscalers(spec: dict[str, Any], namespace: str | None, file: str) -> Iterator[Autoscaler]:
    """From an HPA's `spec`, or from Helm values of the same shape."""
    for entry in items(spec, "metrics"):
        for kind in ("pods", "object", "external"):
            source = mapping(entry, kind)
            if name := text(source, "metric", "name") or text(source, "metricName"):
                average = text(source, "target", "averageValue") or text(source, "targetAverageValue")
                value = average or text(source, "target", "value") or text(source, "targetValue")
                bounds = text(spec, "minReplicas"), text(spec, "maxReplicas")
                target = _target(value, *bounds, shared=bool(average) and kind != "pods")
                resource = text(source, "describedObject", "kind").lower() or "pod"
                yield Autoscaler(file, str(name), namespace, target, resource, tuple(_requirements(source)))


def _requirements(source: dict[str, Any]) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """The metric's label selector, from autoscaling/v2 or v2beta1."""
    selector = mapping(source, "metric", "selector") or mapping(source, "selector") or mapping(source, "metricSelector")
    for label in mapping(selector, "matchLabels"):
        yield str(label), "In", (str(text(selector, "matchLabels", label)),)
    for entry in items(selector, "matchExpressions"):
        values = tuple(str(text({"value": value}, "value")) for value in items(entry, "values"))
        yield str(text(entry, "key")), str(text(entry, "operator")), values


def keda_queries(spec: dict[str, Any], name: str, file: str) -> Iterator[Query]:
    formula = text(spec, "advanced", "scalingModifiers", "formula")  # combines the triggers, and has its own target
    for trigger in items(spec, "triggers"):
        query = text(trigger, "metadata", "query")
        if query and text(trigger, "type") == "prometheus":
            bounds = text(spec, "minReplicaCount"), text(spec, "maxReplicaCount") or str(_KEDA_MAX_REPLICAS)
            shared = text(trigger, "metricType") != "Value"
            target = None if formula else _target(text(trigger, "metadata", "threshold"), *bounds, shared)
            own_name = text(trigger, "name") or text(trigger, "metadata", "metricName") or name or "prometheus"
            yield Query(Consumer.KEDA, str(own_name), str(query), file, query.line, not formula, target)


def adapter_rule(rule: dict[str, Any], external: bool, file: str) -> AdapterRule:
    template = text(rule, "resources", "template")
    resources = {kind: _LABEL_TEMPLATE.sub(kind, template) for kind in ("pod", "namespace", "service") if template}
    for label, override in mapping(rule, "resources", "overrides").items():
        resources[text(override, "resource").lower().removesuffix("s")] = str(label)
    filters = tuple(
        (str(pattern), key == "is")
        for entry in items(rule, "seriesFilters")
        for key in ("is", "isNot")
        if (pattern := text(entry, key))
    )
    series, metrics = text(rule, "seriesQuery"), text(rule, "metricsQuery")
    matches, name_as = str(text(rule, "name", "matches")), str(text(rule, "name", "as"))
    return AdapterRule(
        file, str(series), series.line, str(metrics), metrics.line, matches, name_as, filters, resources, external
    )
