"""A counter's function on a gauge."""

from collections.abc import Iterator

from stallproof.checks.queries.expand.prepared import PreparedQuery
from stallproof.checks.queries.findings.wording import named, revisit_threshold, text_finding
from stallproof.checks.queries.promql.functions import DIFFERENCES
from stallproof.checks.queries.promql.parsing import map_words
from stallproof.checks.queries.promql.syntax import FunctionCall, selectors, walk
from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.monitoring import GAUGES, PENDING
from stallproof.spec.results.findings import Finding, Level

ENTRY = Entry(
    "rate-of-gauge",
    Level.ERROR,
    summary="A query takes `rate` or `increase` of a gauge, such as the pending requests.",
    cause="A gauge is already a level. These functions are for counters: they add up its rises, and take each fall for "
    "a restart.",
    symptom="A steady backlog reads 0, however large it is, and a small one that comes and goes reads above 0.",
    cure="Use the gauge itself, or `avg_over_time` to smooth it. For its trend, use `deriv`.",
    example=keda_example(
        "sum(rate(nv_inference_pending_request_count[1m]))",
        "sum(avg_over_time(nv_inference_pending_request_count[1m]))",
    ),
)
_FOR_COUNTERS = ("rate", "irate", "increase")


def _on_a_gauge(prepared: PreparedQuery) -> Iterator[Finding]:
    query, written = prepared.query, prepared.as_written()
    if query.consumer.scales and not query.called_a_wait:
        return  # nothing scales on this value as it stands
    if set(GAUGES).isdisjoint(prepared.records.names_behind(prepared.filled)):
        return
    rates = [node for node in walk(written) if isinstance(node, FunctionCall) and node.function in _FOR_COUNTERS]
    gauges = [_gauge_under(rate, prepared) for rate in rates]
    gauge = next(filter(None, gauges), None)
    if gauge is None:
        return
    in_text_order = iter(gauges)
    averaged = map_words(
        query.text, lambda word: "avg_over_time" if word in _FOR_COUNTERS and next(in_text_order, None) else word
    )
    steady = "a steady backlog of 500 requests" if gauge == PENDING else "any steady level"
    message = (
        f"The {named(query)} takes a rate of {gauge}, which is 0 for {steady}.\n"
        "That metric is a gauge. A rate adds up its rises, and takes each fall for a restart."
    )
    yield text_finding(ENTRY.id, query, message, averaged, revisit_threshold(query))


def _gauge_under(rate: FunctionCall, prepared: PreparedQuery) -> str | None:
    """The gauge, if the function is given nothing but gauges' levels, recorded ones included."""
    inner = prepared.records.expand(rate.args[0])
    names = [selector.name for selector in selectors(inner)]
    differenced = any(isinstance(each, FunctionCall) and each.function in DIFFERENCES for each in walk(inner))
    return names[0] if names and set(names) <= set(GAUGES) and not differenced else None


RULE = QueryRule(ENTRY, in_text=_on_a_gauge)
