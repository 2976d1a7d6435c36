"""What prometheus-adapter makes of a rule: which metrics it discovers, and the query that it sends for each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from stallproof.checks.queries.expand.label_values import values_for
from stallproof.checks.queries.expand.metrics import is_unknown, queue_selectors
from stallproof.checks.queries.expand.prepared import PreparedQuery, QueryUse
from stallproof.checks.queries.expand.recording_rules import RecordingRules
from stallproof.checks.queries.expand.templates import adapter_template
from stallproof.checks.queries.promql.evaluator import expand_groups
from stallproof.checks.queries.promql.parsing import parse
from stallproof.checks.queries.promql.syntax import Matcher, Selector, UnsupportedError, regex
from stallproof.spec.inputs.monitoring import ALL_METRICS, AdapterRule, Autoscaler, Consumer, Monitoring, Query, nearest


@dataclass(frozen=True)
class ServedMetrics:
    """An adapter rule, with those of its metrics that turned out to be waits."""

    rule: AdapterRule
    waits: tuple[PreparedQuery, ...]
    records: RecordingRules
    scrape: int
    monitoring: Monitoring


def series_selector(rule: AdapterRule) -> Selector:
    selector = parse(rule.series_query)
    if not isinstance(selector, Selector):
        raise UnsupportedError("its seriesQuery is not a selector")
    return selector


def _metrics(rule: AdapterRule, records: RecordingRules) -> Iterator[tuple[str, str]]:
    """Each series that the rule discovers, with the name under which the adapter serves it."""
    selector = series_selector(rule)
    if is_unknown(selector.name) and selector.name not in records.rules:
        return
    for series in [selector.name] if selector.name else filter(selector.reads, [*ALL_METRICS, *records.rules]):
        found = regex(rule.name_matches or ".*").search(series)
        if found and all(bool(regex(pattern).search(series)) == wanted for pattern, wanted in rule.filters):
            yield series, expand_groups(rule.name_as or ("$1" if found.re.groups else "$0"), found)


def readers_of(metric: str, file: str, monitoring: Monitoring) -> list[Autoscaler]:
    return nearest((autoscaler for autoscaler in monitoring.autoscalers if autoscaler.metric == metric), file)


def adapter_queries(
    rule: AdapterRule, monitoring: Monitoring, records: RecordingRules, use: QueryUse
) -> Iterator[PreparedQuery]:
    """One for each of Triton's metrics that the rule serves, and for each selector with which HPAs ask for it."""
    for series, name in _metrics(rule, records):
        if records.touches_triton(adapter_template(series, (), "").fill(rule.metrics_query)):
            by_selector = {reader.selector: reader for reader in reversed(readers_of(name, rule.file, monitoring))}
            readers: list[Autoscaler | None] = [*reversed(by_selector.values())]
            for reader in readers or [None]:
                yield _as_asked_by(reader, rule, series, name, records, use)


def _as_asked_by(
    reader: Autoscaler | None, rule: AdapterRule, series: str, name: str, records: RecordingRules, use: QueryUse
) -> PreparedQuery:
    first_resource = "pod" if "pod" in rule.resources else next(iter(rule.resources), "pod")
    resource = reader.resource if reader else first_resource
    group_label = "" if rule.external else rule.resources.get(resource, resource)
    matchers = (*_label_matchers(rule, series, group_label, reader, records), *_selected_by(reader))
    consumer = Consumer.EXTERNAL if rule.external else Consumer.ADAPTER
    target = reader.target if reader else None
    # A rule that serves every counter as a rate calls none of them a wait, until an HPA scales on one.
    as_wait = bool(reader or series_selector(rule).name)
    query = Query(consumer, name, rule.metrics_query, rule.file, rule.metrics_line, as_wait, target)
    shared = bool(target and target.shared)
    own_use = replace(use, consumer=consumer, group_label=group_label, as_wait=as_wait, sums_pods=shared)
    return PreparedQuery(query, adapter_template(series, matchers, group_label), own_use, records)


def _selected_by(reader: Autoscaler | None) -> Iterator[Matcher]:
    """The HPA's `metric.selector`, as the adapter adds it to `<<.LabelMatchers>>`."""
    for label, operator, values in reader.selector if reader else ():
        if operator in ("Exists", "DoesNotExist"):
            yield Matcher(label, "!=" if operator == "Exists" else "=", "")
        elif len(values) == 1:
            yield Matcher(label, "=" if operator == "In" else "!=", values[0])
        else:
            yield Matcher(label, "=~" if operator == "In" else "!~", "|".join(values))


def _label_matchers(
    rule: AdapterRule, series: str, group_label: str, reader: Autoscaler | None, records: RecordingRules
) -> tuple[Matcher, ...]:
    """The HPA's namespace and pods, under names that the query's own matchers accept."""
    namespace = rule.resources.get("namespace", "namespace")
    labels = [label for label in dict.fromkeys((namespace, group_label)) if label]
    anything = adapter_template(series, tuple(Matcher(label, "=~", ".*") for label in labels), group_label)
    chosen = queue_selectors(records.expand(anything.parse(rule.metrics_query, any_moment=True)))
    own = [matcher for selector in chosen[:1] for matcher in selector.matchers if matcher.value != ".*"]
    homes = [reader.namespace] if reader and reader.namespace else []
    homes = [home for home in homes if all(m.accepts(home) for m in own if m.label == namespace)]
    matchers = [Matcher(namespace, "=", next(iter(homes + values_for(namespace, own)), ""))]
    if group_label not in ("", namespace):
        matchers.append(Matcher(group_label, "=~", "|".join(values_for(group_label, own)[:2])))
    return tuple(matchers)
