"""An adapter rule that works only in the namespaces that it names."""

from collections.abc import Iterator
from dataclasses import replace

from stallproof.checks.queries.expand.adapter import ServedMetrics, readers_of
from stallproof.checks.queries.expand.prepared import PreparedQuery
from stallproof.checks.queries.findings.counterexamples import nothing_discovered
from stallproof.checks.queries.findings.wording import replacement
from stallproof.checks.queries.promql.syntax import (
    Expr,
    Matcher,
    Selector,
    map_selectors,
    selectors,
)
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import written_scale
from stallproof.checks.queries.trials.runner import TrialRunner
from stallproof.checks.queries.trials.timing import Timing
from stallproof.checks.queries.trials.traffic import USUAL_WAIT_US, Stream, Traffic
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.results.findings import Finding, Level
from stallproof.spec.results.query_counterexample import QueryCounterexample

_VALUES = """
    rules:
      custom:
        - seriesQuery: 'nv_inference_queue_duration_us{{{namespace},pod!=""}}'
          resources:
            template: <<.Resource>>
          name:
            as: wait_us
          metricsQuery: |
            max by (<<.GroupBy>>) (
              increase(<<.Series>>{{<<.LabelMatchers>>}}[1m])
              / clamp_min(increase(nv_inference_request_success{{<<.LabelMatchers>>}}[1m]), 1)
            )
"""
ENTRY = Entry(
    "namespace-pinned",
    Level.ERROR,
    summary="An adapter rule names a namespace, and the files do not put the HPA there.",
    cause="prometheus-adapter offers a metric only while `seriesQuery` finds a series. A namespace written into "
    "`metricsQuery` is added to the HPA's own.",
    symptom="A release in another namespace gets no metric, and its HPA never scales.",
    cure='Discover with `namespace!=""`, and let `<<.LabelMatchers>>` select the namespace.',
    example=Example(
        files={"values.yaml": _VALUES.format(namespace='namespace="default"')},
        cure={"values.yaml": _VALUES.format(namespace='namespace!=""')},
    ),
)

_ANY_NAMESPACE = "elsewhere"


def _pinned(served: ServedMetrics) -> Iterator[Finding]:
    for prepared in served.waits:
        yield from _pins_of(served, prepared)


def _pins_of(served: ServedMetrics, prepared: PreparedQuery) -> Iterator[Finding]:
    """Discovery works everywhere once it works in one namespace. `metricsQuery` must work in each HPA's own."""
    rule, query = served.rule, prepared.query
    label = rule.resources.get("namespace", "namespace")
    homes = [reader.namespace for reader in readers_of(query.name, rule.file, served.monitoring)]
    anywhere = Matcher(label, "!=", "")
    # With the HPA's own namespace left open, any that remains is the rule's.
    opened = {name: _ANY_NAMESPACE if label in name else value for name, value in prepared.template.values.items()}
    template = replace(prepared.template, values=opened | {".LabelMatchers": str(anywhere)})
    places = (
        ("seriesQuery", rule.series_query, rule.series_line, any),
        ("metricsQuery", rule.metrics_query, rule.metrics_line, all),
    )
    for key, text, line, enough in places:
        expr = template.parse(text)
        pins = [(selector, m) for selector in selectors(expr) for m in selector.matchers if _is_a_pin(m, label)]
        inside = [home is not None and all(pin.accepts(home) for _, pin in pins) for home in homes]
        if not pins or (inside and enough(inside)):
            continue
        selector, pin = pins[0]
        away = next((home for home, ok in zip(homes, inside, strict=True) if home and not ok), None)
        corrected = str(_unpinned(expr, anywhere))
        if key == "metricsQuery":
            corrected = template.respell(corrected.replace(str(anywhere), "<<.LabelMatchers>>"), text)
        where = f"its HPA is in {away}" if away else "nothing in these files puts its HPA there"
        message = (
            f"The {query.consumer} {query.name} exists only for `{pin}`, and {where}.\n"
            "A release in another namespace gets no metric, so its HPA never scales."
        )
        shown = replace(_elsewhere(selector, label, away or _ANY_NAMESPACE, prepared), corrected=corrected)
        level, fix = Level.ERROR if away else Level.WARNING, f"Replace {key} with:\n  {corrected}"
        subject, changes = f"{query.name} {key}", replacement(rule.file, line, text, corrected)
        yield Finding(ENTRY.id, level, (), rule.file, line, message, fix, shown, subject=subject, changes=changes)


def _is_a_pin(matcher: Matcher, label: str) -> bool:
    return matcher.label == label and matcher.positive and not matcher.accepts(_ANY_NAMESPACE)


def _unpinned(expr: Expr, anywhere: Matcher) -> Expr:
    def freed(selector: Selector) -> Selector:
        matchers = (anywhere if _is_a_pin(matcher, anywhere.label) else matcher for matcher in selector.matchers)
        return replace(selector, matchers=tuple(dict.fromkeys(matchers)))

    return map_selectors(expr, freed)


def _elsewhere(selector: Selector, label: str, namespace: str, prepared: PreparedQuery) -> QueryCounterexample:
    """The pinned selector on a Triton in another namespace."""
    expr = prepared.records.expand(replace(selector, window=None, offset=0))
    runner = TrialRunner(expr, Timing.of(expr, prepared.use.scrape))
    scale = written_scale(prepared.records.expand(prepared.template.parse(prepared.query.text)))
    target = prepared.query.target
    stream = Stream(labels=((label, namespace),))
    traffic = Traffic((stream,), count=1, wait_us=2 * target.value / scale if target else USUAL_WAIT_US)
    return nothing_discovered(expr, runner, traffic, f"Triton in the namespace {namespace}", scale, target)


RULE = QueryRule(ENTRY, in_adapter_rule=_pinned)
