"""Adapter rules that find no series: in some namespaces, or at all."""

from collections.abc import Iterator
from dataclasses import replace

from stallproof.checks.queries.adapter import discovery, readers_of
from stallproof.checks.queries.cases import Case
from stallproof.checks.queries.counterexamples import flows
from stallproof.checks.queries.diagnosis import Use
from stallproof.checks.queries.expand.metrics import is_unknown, meant
from stallproof.checks.queries.expand.recording_rules import Records
from stallproof.checks.queries.promql.syntax import Expr, Matcher, Selector, map_selectors, selectors
from stallproof.checks.queries.trials.calibration import unit_name, written_scale
from stallproof.checks.queries.trials.promtool import promtool_test
from stallproof.checks.queries.trials.replicas import replicas_for
from stallproof.checks.queries.trials.timing import Timing
from stallproof.checks.queries.trials.traffic import USUAL_WAIT_US, Stream, Traffic
from stallproof.checks.queries.trials.trial import Bench
from stallproof.checks.queries.wording import unknown
from stallproof.spec.catalogue.query_rules import QueryRule
from stallproof.spec.inputs.monitoring import AdapterRule, Consumer, Monitoring, Target
from stallproof.spec.results.findings import Finding, Level
from stallproof.spec.results.query_counterexample import QueryCounterexample

_ANY_NAMESPACE = "elsewhere"


def undiscovered(rule: AdapterRule, records: Records, use: Use) -> Finding | None:
    """A `seriesQuery` for a name that does not exist."""
    selector = discovery(rule)
    if not is_unknown(selector.name) or selector.name in records.rules:
        return None
    name = rule.name_as or selector.name
    corrected = replace(selector, name=meant(selector.name))
    bench = Bench(corrected, Timing.of(corrected, use.scrape))
    shown = _not_found(selector, bench, Traffic(count=1), "one busy model", 1, None)
    return Finding(
        QueryRule.UNKNOWN_METRIC.value,
        Level.ERROR,
        (),
        rule.file,
        rule.series_line,
        f"The adapter never discovers {name}, so its HPA never scales.\n{unknown(selector.name)}",
        f"Replace seriesQuery with the following, and use that name in the rest of the rule:\n  {corrected}",
        replace(shown, corrected=str(corrected)),
        subject=f"{name} seriesQuery",
    )


def pinned(rule: AdapterRule, case: Case, monitoring: Monitoring) -> Iterator[Finding]:
    """Discovery works everywhere once it works in one namespace. `metricsQuery` must work in each HPA's own."""
    label = rule.resources.get("namespace", "namespace")
    homes = [reader.namespace for reader in readers_of(case.query.name, rule.file, monitoring)]
    anywhere = Matcher(label, "!=", "")
    # With the HPA's own namespace left open, any that remains is the rule's.
    opened = {name: _ANY_NAMESPACE if label in name else value for name, value in case.template.values.items()}
    template = replace(case.template, values=opened | {".LabelMatchers": str(anywhere)})
    places = (
        ("seriesQuery", rule.series_query, rule.series_line, any),
        ("metricsQuery", rule.metrics_query, rule.metrics_line, all),
    )
    for key, text, line, enough in places:
        expr = template.parse(text)
        pins = [
            (selector, matcher)
            for selector in selectors(expr)
            for matcher in selector.matchers
            if _pins(matcher, label)
        ]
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
            f"The {case.query.consumer} {case.query.name} exists only for `{pin}`, and {where}.\n"
            "A release in another namespace gets no metric, so its HPA never scales."
        )
        shown = replace(_elsewhere(selector, label, away or _ANY_NAMESPACE, case), corrected=corrected)
        level, fix = Level.ERROR if away else Level.WARNING, f"Replace {key} with:\n  {corrected}"
        rule_id = QueryRule.NAMESPACE_PINNED.value
        yield Finding(rule_id, level, (), rule.file, line, message, fix, shown, subject=f"{case.query.name} {key}")


def _pins(matcher: Matcher, label: str) -> bool:
    return matcher.label == label and matcher.positive and not matcher.accepts(_ANY_NAMESPACE)


def _unpinned(expr: Expr, anywhere: Matcher) -> Expr:
    def freed(selector: Selector) -> Selector:
        matchers = (anywhere if _pins(matcher, anywhere.label) else matcher for matcher in selector.matchers)
        return replace(selector, matchers=tuple(dict.fromkeys(matchers)))

    return map_selectors(expr, freed)


def _elsewhere(selector: Selector, label: str, namespace: str, case: Case) -> QueryCounterexample:
    """The pinned selector on a Triton in another namespace."""
    expr = case.records.expand(replace(selector, window=None, offset=0))
    bench = Bench(expr, Timing.of(expr, case.use.scrape))
    scale = written_scale(case.records.expand(case.template.parse(case.query.text)))
    target = case.query.target
    stream = Stream(labels=((label, namespace),))
    traffic = Traffic((stream,), count=1, wait_us=2 * target.value / scale if target else USUAL_WAIT_US)
    return _not_found(expr, bench, traffic, f"Triton in the namespace {namespace}", scale, target)


def _not_found(
    expr: Expr, bench: Bench, traffic: Traffic, about: str, scale: float, target: Target | None
) -> QueryCounterexample:
    trial, true = bench.running(expr).run(traffic), traffic.wait_us * scale
    series, found = bench.series(trial.sources), f"count({expr}) > bool 0"
    return QueryCounterexample(
        query=str(expr),
        about=about,
        window_s=bench.timing.window / 1000,
        traffic=flows(bench, trial),
        unit=unit_name(scale),
        true_wait=true,
        reported=tuple(trial.result.values()),
        replicas=replicas_for(target, Consumer.ADAPTER, "", trial.result, true, pods=1) if target else None,
        promtool_test=promtool_test(f"With {about}, a series is found.", series, bench.timing, found),
    )
