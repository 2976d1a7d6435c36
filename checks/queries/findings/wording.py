"""What a finding about a query says."""

import math
from dataclasses import replace

from stallproof.checks.queries.expand.prepared import PreparedQuery, WaitExpression
from stallproof.checks.queries.findings.counterexamples import CounterexampleWriter
from stallproof.checks.queries.promql.parsing import without_comments
from stallproof.checks.queries.promql.syntax import Expr, duration
from stallproof.checks.queries.trials.measured import Misreading
from stallproof.spec.inputs.monitoring import PENDING, SUCCESSES, Consumer
from stallproof.spec.results.findings import Finding, Level
from stallproof.spec.results.query_counterexample import QueryCounterexample

STALL_ALERT = f"min_over_time({PENDING}[{{window}}]) > 0 and increase({SUCCESSES}[{{window}}]) == 0"
_KEYS = {Consumer.ADAPTER: "metricsQuery", Consumer.EXTERNAL: "metricsQuery", Consumer.KEDA: "query"}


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
        _fix(prepared, corrected),
        replace(shown, corrected=corrected or ""),
        subject=query.name,
    )


def level_for(consumer: Consumer, for_an_autoscaler: Level) -> Level:
    """Only a query that feeds an autoscaler can be an error."""
    return Level.WARNING if for_an_autoscaler is Level.ERROR and not consumer.scales else for_an_autoscaler


def _message(prepared: PreparedQuery, misreading: Misreading, shown: QueryCounterexample) -> str:
    query = prepared.query
    name = f'"{query.name}"' if query.consumer is Consumer.PANEL else query.name
    if misreading.too_many_series:
        outcome = f"gives {len(shown.reported)} series where one is needed"
    else:
        outcome = f"{_reads(shown)} for a true wait of {shown.true_wait:.6g} {shown.unit}"
    lines = [f"With {misreading.about}, the {query.consumer} {name} {outcome}.", misreading.cause]
    if rules := prepared.records.read_by(prepared.filled):
        lines.append(f"It reads {', '.join(f'{rule.name} ({rule.file}:{rule.line})' for rule in rules)}.")
    return "\n".join(lines)


def _reads(shown: QueryCounterexample) -> str:
    if not shown.reported:
        return "gives nothing"
    worst = max(shown.reported, key=lambda value: math.inf if math.isnan(value) else abs(value - shown.true_wait))
    return "reads NaN" if math.isnan(worst) else f"reads {worst:.6g}"


def _fix(prepared: PreparedQuery, corrected: str | None) -> str:
    if corrected is None:
        advice = f"Divide the increase of the queue time by that of {SUCCESSES}."
    else:
        advice = f"Replace {_KEYS.get(prepared.query.consumer, 'expr')} with:\n  {corrected}"
    window = duration(max(120_000, 4 * prepared.use.scrape))
    stall = "A stalled model freezes both counters, so no such query shows a stall. For that, alert on:"
    return f"{advice}\n{stall}\n  {STALL_ALERT.format(window=window)}"
