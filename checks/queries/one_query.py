"""Judges one query: its faults, each with a counterexample, a level and a checked correction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stallproof.checks.queries import wording
from stallproof.checks.queries.cases import Case
from stallproof.checks.queries.correction import mean_wait
from stallproof.checks.queries.counterexamples import Exhibit
from stallproof.checks.queries.diagnosis import Symptom, Use, diagnose
from stallproof.checks.queries.expand.metrics import is_unknown, meant, missing_metrics, queue_selectors
from stallproof.checks.queries.expand.thresholds import sides_of, unadorned
from stallproof.checks.queries.promql.parsing import without_comments
from stallproof.checks.queries.promql.syntax import Expr, UnsupportedError, map_selectors, selectors, substitute
from stallproof.checks.queries.trials.calibration import level, written_scale
from stallproof.checks.queries.trials.labels import Labelling
from stallproof.checks.queries.trials.replicas import HPA_TOLERANCE
from stallproof.checks.queries.trials.timing import Timing
from stallproof.checks.queries.trials.traffic import USUAL_WAIT_US, Traffic
from stallproof.checks.queries.trials.trial import Bench
from stallproof.checks.queries.trials.truth import Judge, close
from stallproof.spec.catalogue.query_rules import QueryRule
from stallproof.spec.inputs.monitoring import QUEUE_TIME, Consumer
from stallproof.spec.results.findings import Finding, Level

SOME_ENSEMBLE = "ensemble"
_UNIT_SUFFIXES = {"_ms": 1e-3, "_milliseconds": 1e-3, "_s": 1e-6, "_sec": 1e-6, "_secs": 1e-6, "_seconds": 1e-6}


@dataclass(frozen=True)
class _Part:
    """The expression that stands for the wait, within the whole query."""

    whole: Expr
    written: Expr  # the side as the file has it
    expanded: Expr  # that, with its recording rules
    wait: Expr  # a part of that
    use: Use

    def whole_with(self, wait: Expr) -> Expr:
        return substitute(self.whole, self.written, substitute(self.expanded, self.wait, wait))


def examine(case: Case, has_repository: bool) -> list[Finding] | None:
    """None for a query in which nothing stands for the wait."""
    results = [found for part in _parts(case) if (found := _examine_part(case, part, has_repository)) is not None]
    return [finding for found in results for finding in found] if results else None


def _examine_part(case: Case, part: _Part, has_repository: bool) -> list[Finding] | None:
    if missing := missing_metrics(part.wait):
        return [_unknown_metric(case, part, missing[0])]
    # With no repository to look at, an ensemble is supposed, unless the query already picks its models.
    on_models = (m for selector in selectors(part.wait) for m in selector.matchers if m.label == "model")
    supposed = not has_repository and all(matcher.value in (".*", ".+", "") for matcher in on_models)
    diagnosis = diagnose(part.wait, replace(part.use, ensembles=(SOME_ENSEMBLE,)) if supposed else part.use)
    if diagnosis is None:
        return None
    findings = []
    for symptom in diagnosis.symptoms:
        unconfirmed = supposed and symptom.rule is QueryRule.ENSEMBLE_DILUTION
        cure = mean_wait(part.wait, part.use, diagnosis.judge.scale, diagnosis.worst_model or unconfirmed)
        gravity = Level.NOTE if unconfirmed or symptom.slight else _level(case, diagnosis.judge, symptom)
        cause = wording.SUPPOSED_ENSEMBLE if unconfirmed else ""
        findings.append(_finding(case, part, diagnosis.judge, symptom, [cure], gravity, cause))
    return findings


def _parts(case: Case) -> Iterator[_Part]:
    def touches(expr: Expr) -> bool:
        return any(
            case.records.touches_queue_time(str(replace(s, matchers=()) if s.name else s)) for s in selectors(expr)
        )

    whole = case.template.parse(case.query.text)
    alert = case.query.consumer is Consumer.ALERT
    for outer in dict.fromkeys(sides_of(whole, touches, alert)):
        expanded = case.records.expand(outer.expr)
        for inner in dict.fromkeys(sides_of(expanded, touches, alert=False)):
            use = replace(case.use, as_wait=case.use.as_wait and outer.as_wait and inner.as_wait)
            if (outer.expr, inner.expr) != (whole, expanded):  # an autoscaler never sees this part's series
                use = replace(use, consumer=Consumer.ALERT, group_label="", sums_pods=False)
            yield _Part(whole, outer.expr, expanded, unadorned(inner.expr), use)


def _level(case: Case, judge: Judge, symptom: Symptom) -> Level:
    """An error misleads an autoscaler in ordinary traffic: no restart, and at least a request between scrapes."""
    if not case.query.consumer.scales or symptom.rule is QueryRule.COUNTER_RESET:
        return Level.WARNING
    if symptom.rule in (QueryRule.DENOMINATOR_OFFSET, QueryRule.LOW_TRAFFIC_CLAMP):
        reading = level(symptom.bench, Traffic(count=1)) or 0
        if close(reading, judge.scale * USUAL_WAIT_US, HPA_TOLERANCE):
            return Level.WARNING
    return Level.ERROR


def _unknown_metric(case: Case, part: _Part, name: str) -> Finding:
    renamed = map_selectors(part.wait, lambda s: replace(s, name=meant(s.name)) if is_unknown(s.name) else s)
    stem = name.removesuffix("_total").removesuffix("_sum").removesuffix("_bucket")
    unit = next((scale for suffix, scale in _UNIT_SUFFIXES.items() if stem.endswith(suffix)), 1.0)
    scale = written_scale(renamed) * (unit if meant(name) == QUEUE_TIME else 1)
    scale = float(f"{scale:.5g}")
    cures = [mean_wait(renamed, part.use, scale, worst_model=False)] if queue_selectors(renamed) else []
    # Its functions may be beyond the evaluator, but whatever they are they get no series.
    missing = next(replace(s, window=None) for s in selectors(part.wait) if s.name == name)
    timing, labelling = Timing.of(renamed, part.use.scrape), Labelling(renamed)
    bench = Bench(part.wait, timing, labelling)
    try:
        bench.run(Traffic())
    except UnsupportedError:
        bench = Bench(missing, timing, labelling)
    symptom = Symptom(QueryRule.UNKNOWN_METRIC, "one busy model", Traffic(), bench, whole=True)
    cause = wording.unknown(name)
    judge = Judge(scale, part.use.group_label)
    cures = [renamed, *cures] if unit == 1 else cures
    return _finding(case, part, judge, symptom, cures, _level(case, judge, symptom), cause)


def _finding(
    case: Case, part: _Part, judge: Judge, symptom: Symptom, cures: Sequence[Expr], gravity: Level, cause: str
) -> Finding:
    query, template = case.query, case.template
    cure = next((cure for cure in cures if _passes(cure, part.use)), None)
    corrected = template.respell(str(part.whole_with(cure)), query.text) if cure else ""
    text = without_comments(template.fill(query.text)) if part.wait == part.whole else str(part.wait)
    target = query.target if (part.written, part.expanded) == (part.whole, part.wait) else None
    shown = Exhibit(text, part.use, judge, target, cure).counterexample(symptom)
    return Finding(
        symptom.rule.value,
        gravity,
        tuple(flow.model for flow in shown.traffic if flow.model in part.use.ensembles),
        query.file,
        query.line,
        wording.message(case, symptom, shown, cause),
        wording.fix(case, corrected),
        replace(shown, corrected=corrected),
        subject=query.name,
    )


def _passes(cure: Expr, use: Use) -> bool:
    try:
        diagnosis = diagnose(cure, use)
    except UnsupportedError:
        return False
    return diagnosis is None or not diagnosis.symptoms
