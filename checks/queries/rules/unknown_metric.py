"""A name that Triton does not export."""

from collections.abc import Iterator
from dataclasses import replace

from stallproof.checks.queries.expand.adapter import ServedMetrics, series_selector
from stallproof.checks.queries.expand.metrics import (
    is_a_slip,
    is_about_queue_time,
    is_unknown,
    meant,
    missing_metrics,
    queue_selectors,
)
from stallproof.checks.queries.expand.prepared import PreparedQuery, WaitExpression
from stallproof.checks.queries.expand.readiness import as_missing_series
from stallproof.checks.queries.findings.counterexamples import nothing_discovered
from stallproof.checks.queries.findings.wording import named, replacement, text_finding
from stallproof.checks.queries.promql.parsing import map_words
from stallproof.checks.queries.promql.syntax import (
    UnsupportedError,
    map_selectors,
    selectors,
)
from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import written_scale
from stallproof.checks.queries.trials.correction import mean_wait
from stallproof.checks.queries.trials.labels import Labelling
from stallproof.checks.queries.trials.measured import Misreading
from stallproof.checks.queries.trials.runner import TrialRunner
from stallproof.checks.queries.trials.timing import Timing
from stallproof.checks.queries.trials.traffic import Traffic
from stallproof.checks.queries.trials.truth import TrueWait
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.monitoring import EXPORTED, QUEUE_TIME, SUCCESSES, Consumer
from stallproof.spec.results.findings import Finding, Level

ENTRY = Entry(
    "unknown-metric",
    Level.ERROR,
    summary="A query needs an `nv_` metric that does not exist.",
    cause="Triton does not export the name, and no recording rule among the checked files records it.",
    symptom="The result is always empty: the alert never fires, and the autoscaler never scales up.",
    cure="Use Triton's name for it. If a recording rule makes it, check that rule's file alongside.",
    example=keda_example(
        "sum(increase(nv_inference_queue_time_us[1m]))\n/ clamp_min(sum(increase(nv_inference_request_success[1m])), 1)"
    ),
)

_UNIT_SUFFIXES = {"_ms": 1e-3, "_milliseconds": 1e-3, "_s": 1e-6, "_sec": 1e-6, "_secs": 1e-6, "_seconds": 1e-6}
_LOOK_IT_UP = (
    "Use a name from the server's /metrics page. If a recording rule makes this one, check that rule's file alongside. "
    "If a model or another exporter does, suppress this finding."
)
_NO_READINESS = (
    "Triton has no gauge of readiness, but it drops a model's series when the model is unloaded. This fires when no "
    "server has them; with max_over_time, for an hour, and not for a model that never loaded. A model that hangs "
    "keeps its series: `stallproof alerts` covers that. If another exporter makes the metric, suppress this finding."
)


def _cause(name: str) -> str:
    nearest = f" The nearest name is {meant(name)}." if _can_be_renamed(name) else ""
    return f"Triton exports no {name}, and no rule in these files records it.{nearest}"


def _can_be_renamed(name: str) -> bool:
    return is_a_slip(name) or is_about_queue_time(name)


def _in_any_query(prepared: PreparedQuery) -> Iterator[Finding]:
    """Names that a wait needs are left to `_in_a_wait`, which has a counterexample and a better cure."""
    written, records = prepared.as_written(), prepared.records.rules
    # A recorded name stands for series that exist, however it is spelt.
    exported = map_selectors(written, lambda s: replace(s, name="recorded") if s.name in records else s)
    missing = missing_metrics(exported)
    in_waits = {name for wait in prepared.waits() for name in missing_metrics(wait.expr)} if missing else set()
    names = [name for name in missing if name not in in_waits]
    if not names:
        return
    message = f"The {named(prepared.query)} reads {names[0]}, which never has a sample.\n{_cause(names[0])}"
    query = prepared.query
    renamed = map_words(query.text, lambda word: meant(word) if word in names else word)
    if all(map(is_a_slip, names)) and renamed != query.text:
        yield text_finding(ENTRY.id, query, message, renamed)
    elif query.consumer is Consumer.ALERT and (gone := as_missing_series(written)):
        yield text_finding(ENTRY.id, query, message, prepared.template.respell(str(gone), query.text), _NO_READINESS)
    else:
        yield text_finding(ENTRY.id, query, message, None, _LOOK_IT_UP)


def _in_a_wait(wait: WaitExpression) -> Misreading | None:
    name = next(iter(missing_metrics(wait.expr)), None)
    if name is None:
        return None
    renamed = map_selectors(wait.expr, lambda s: replace(s, name=meant(s.name)) if is_unknown(s.name) else s)
    unit = _unit_in(name)
    scale = float(f"{written_scale(renamed) * (unit if meant(name) == QUEUE_TIME else 1):.5g}")
    cures = [renamed] if unit == 1 else []  # a name in another unit needs more than a renaming
    if queue_selectors(renamed):
        cures.append(mean_wait(renamed, wait.use, scale, worst_model=False))
    runner = TrialRunner(wait.expr, Timing.of(renamed, wait.use.scrape), Labelling(renamed))
    try:
        runner.run(Traffic())
    except UnsupportedError:  # its functions are beyond the evaluator, but whatever they are they get no series
        runner = runner.running(next(replace(s, window=None) for s in selectors(wait.expr) if s.name == name))
    truth = TrueWait(scale, wait.use.group_label)
    return Misreading("one busy model", Traffic(), _cause(name), runner, truth, tuple(cures), on_plain_traffic=True)


def _unit_in(name: str) -> float:
    """What a metric of this name would read for 1 us."""
    stem = name.removesuffix("_total").removesuffix("_sum").removesuffix("_bucket")
    return next((scale for suffix, scale in _UNIT_SUFFIXES.items() if stem.endswith(suffix)), 1.0)


def _in_the_series_query(served: ServedMetrics) -> Iterator[Finding]:
    rule, selector = served.rule, series_selector(served.rule)
    if not is_unknown(selector.name) or selector.name in served.records.rules:
        return
    name, corrected = rule.name_as or selector.name, replace(selector, name=meant(selector.name))
    message = f"The adapter never discovers {name}, so its HPA never scales.\n{_cause(selector.name)}"
    subject = f"{name} seriesQuery"
    finding = Finding(ENTRY.id, Level.ERROR, (), rule.file, rule.series_line, message, _LOOK_IT_UP, subject=subject)
    if not _can_be_renamed(selector.name):
        yield finding
        return
    # Whichever metric was meant, the selector finds none of a busy model's series.
    generated = corrected if corrected.name in EXPORTED else replace(corrected, name=SUCCESSES)
    runner = TrialRunner(generated, Timing.of(generated, served.scrape))
    shown = nothing_discovered(selector, runner, Traffic(count=1), "one busy model")
    fix = f"Replace seriesQuery with the following, and use that name in the rest of the rule:\n  {corrected}"
    changes = replacement(rule.file, rule.series_line, rule.series_query, str(corrected))
    renamed = map_words(rule.metrics_query, lambda word: corrected.name if word == selector.name else word)
    if renamed != rule.metrics_query:
        changes += replacement(rule.file, rule.metrics_line, rule.metrics_query, renamed)
    yield replace(finding, fix=fix, counterexample=replace(shown, corrected=str(corrected)), changes=changes)


RULE = QueryRule(ENTRY, before_trials=_in_a_wait, in_text=_in_any_query, in_adapter_rule=_in_the_series_query)
