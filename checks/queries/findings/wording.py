"""What a finding about a query says."""

import math
from dataclasses import replace
from textwrap import indent

from stallproof.checks.queries.expand.prepared import PreparedQuery, WaitExpression
from stallproof.checks.queries.findings.counterexamples import CounterexampleWriter
from stallproof.checks.queries.promql.parsing import without_comments
from stallproof.checks.queries.promql.syntax import Expr
from stallproof.checks.queries.trials.measured import Misreading
from stallproof.checks.queries.trials.replicas import HPA_TOLERANCE
from stallproof.checks.queries.trials.truth import close
from stallproof.spec.inputs.monitoring import SUCCESSES, Consumer, Query
from stallproof.spec.results.edits import ReplaceText
from stallproof.spec.results.findings import Finding, Level
from stallproof.spec.results.query_counterexample import QueryCounterexample

_KEYS = {
    **dict.fromkeys((Consumer.ADAPTER, Consumer.EXTERNAL), "metricsQuery"),
    **dict.fromkeys((Consumer.ALERT, Consumer.RECORD, Consumer.PANEL), "expr"),
    Consumer.KEDA: "query",
}


def finding_for(
    rule: str, prepared: PreparedQuery, wait: WaitExpression, misreading: Misreading, cure: Expr | None
) -> Finding:
    query = prepared.query
    corrected = prepared.template.respell(str(wait.whole_with(cure)), query.text) if cure else None
    evaluated = without_comments(prepared.filled) if wait.expr == wait.whole else str(wait.expr)
    target = query.target if wait.is_what_the_reader_gets else None
    shown = CounterexampleWriter(misreading, evaluated, wait.use, target, cure).counterexample()
    return Finding(
        rule,
        level_for(query.consumer, misreading.level),
        tuple(flow.model for flow in shown.traffic if flow.model in (wait.use.ensembles or ())),
        query.file,
        query.line,
        _message(prepared, misreading, shown),
        _fix(prepared, corrected, misreading, shown),
        replace(shown, corrected=corrected or ""),
        subject=query.name,
        changes=replacement(query.file, query.line, query.text, corrected),
    )


def replacement(file: str, line: int, text: str, corrected: str | None) -> tuple[ReplaceText, ...]:
    """The fix as data, from which a patch is made."""
    return (ReplaceText(file, line, text, corrected),) if corrected else ()


def level_for(consumer: Consumer, for_an_autoscaler: Level) -> Level:
    """Only a query that feeds an autoscaler can be an error."""
    return Level.WARNING if for_an_autoscaler is Level.ERROR and not consumer.scales else for_an_autoscaler


def _message(prepared: PreparedQuery, misreading: Misreading, shown: QueryCounterexample) -> str:
    if misreading.too_many_series:
        outcome = f"gives {len(shown.reported)} series where one is needed"
    else:
        outcome = f"{_reads(shown)} for a true wait of {shown.true_wait:.6g} {shown.unit}"
    lines = [f"With {misreading.about}, the {named(prepared.query)} {outcome}.", misreading.cause]
    if rules := prepared.records.read_by(prepared.filled):
        lines.append(f"It reads {', '.join(f'{rule.name} ({rule.file}:{rule.line})' for rule in rules)}.")
    return "\n".join(lines)


def _reads(shown: QueryCounterexample) -> str:
    if not shown.reported:
        return "gives nothing"
    worst = max(shown.reported, key=lambda value: math.inf if math.isnan(value) else abs(value - shown.true_wait))
    return "reads NaN" if math.isnan(worst) else f"reads {worst:.6g}"


def _fix(prepared: PreparedQuery, corrected: str | None, misreading: Misreading, shown: QueryCounterexample) -> str:
    if corrected is None:
        lines = [f"Divide the increase of the queue time by that of {SUCCESSES}."]
    else:
        lines = [replace_with(prepared.query, corrected)]
    if _changes_scale(misreading, shown):
        lines.append(revisit_threshold(prepared.query))
    lines.append("A stalled model freezes both counters, so no such query shows a stall: `stallproof alerts` does.")
    return "\n".join(lines)


def _changes_scale(misreading: Misreading, shown: QueryCounterexample) -> bool:
    """Whether the query is off in steady traffic, by enough that a threshold may have been tuned to make up for it."""
    steady = all(stream.earlier_wait == 1 for stream in misreading.traffic.streams)
    numbers = [value for value in shown.reported if value and math.isfinite(value)]
    off = any(not close(value, shown.true_wait, HPA_TOLERANCE) for value in numbers)
    return steady and off and misreading.level is not Level.NOTE and not misreading.too_many_series


def named(query: Query) -> str:
    """As it follows "the"."""
    return f'{query.consumer} "{query.name}"' if query.consumer is Consumer.PANEL else f"{query.consumer} {query.name}"


def replace_with(query: Query, corrected: str) -> str:
    return f"Replace {_KEYS.get(query.consumer, 'it')} with:\n{indent(corrected.strip(), '  ')}"


def revisit_threshold(query: Query) -> str:
    what = "any threshold or unit of the panel" if query.consumer is Consumer.PANEL else "the threshold"
    return f"This changes the scale of the value, so revisit {what}."


def text_finding(rule: str, query: Query, message: str, corrected: str | None, advice: str | None = None) -> Finding:
    """For a fault that needs no traffic to show. `advice` follows the corrected query, or stands in for it."""
    lines = [replace_with(query, corrected)] if corrected else []
    fix = "\n".join([*lines, advice] if advice else lines)
    level, changes = level_for(query.consumer, Level.ERROR), replacement(query.file, query.line, query.text, corrected)
    return Finding(rule, level, (), query.file, query.line, message, fix, subject=query.name, changes=changes)
