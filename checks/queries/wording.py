"""What a finding about a query says."""

import math

from stallproof.checks.queries.cases import Case
from stallproof.checks.queries.diagnosis import Symptom
from stallproof.checks.queries.expand.metrics import meant
from stallproof.checks.queries.promql.syntax import duration
from stallproof.checks.queries.trials.timing import starved_subquery
from stallproof.spec.catalogue.query_rules import QueryRule
from stallproof.spec.inputs.monitoring import PENDING, SUCCESSES, Consumer
from stallproof.spec.results.query_counterexample import QueryCounterexample

STALL_ALERT = f"min_over_time({PENDING}[{{window}}]) > 0 and increase({SUCCESSES}[{{window}}]) == 0"
_CAUSES = {
    QueryRule.IDLE_MODEL_DILUTION: "It combines finished means, so each weighs the same whatever its traffic.",
    QueryRule.IDLE_MODEL_NAN: "The idle one's 0/0 spreads to the value that covers the busy one.",
    QueryRule.DENOMINATOR_OFFSET: "The constant that is added to the denominator counts as requests that never came.",
    QueryRule.LOW_TRAFFIC_CLAMP: "The floor on the denominator is above one request a window.",
    QueryRule.COUNTER_RESET: "A restart sets the counters to zero, and it misses some counter's drop.",
    QueryRule.LIFETIME_MEAN: "It has no window, so it gives the mean since the model loaded.",
    QueryRule.WRONG_DENOMINATOR: f"Queue time belongs to the requests in {SUCCESSES}, over the same series and window.",
    QueryRule.NOT_PER_REQUEST: "Queue time is not divided by the requests, so the value grows with traffic or uptime.",
    QueryRule.ENSEMBLE_DILUTION: "An ensemble's requests count in the mean, but they wait in its steps' queues.",
    QueryRule.NO_RESULT: "The labels on the two sides of an operator do not pair up.",
}
SUPPOSED_ENSEMBLE = (
    f"{_CAUSES[QueryRule.ENSEMBLE_DILUTION]} If the server has no ensemble, nothing is wrong: "
    "check its model repository alongside to settle that."
)
_KEYS = {Consumer.ADAPTER: "metricsQuery", Consumer.EXTERNAL: "metricsQuery", Consumer.KEDA: "query"}


def message(case: Case, symptom: Symptom, shown: QueryCounterexample, cause: str = "") -> str:
    query = case.query
    name = f'"{query.name}"' if query.consumer is Consumer.PANEL else query.name
    if symptom.rule is QueryRule.MULTIPLE_SERIES:
        outcome = f"gives {len(shown.reported)} series where one is needed"
    else:
        outcome = f"{_reads(shown)} for a true wait of {shown.true_wait:.6g} {shown.unit}"
    lines = [f"With {symptom.about}, the {query.consumer} {name} {outcome}.", cause or _cause(case, symptom)]
    if rules := case.records.read_by(case.template.fill(query.text)):
        lines.append(f"It reads {', '.join(f'{rule.name} ({rule.file}:{rule.line})' for rule in rules)}.")
    return "\n".join(lines)


def unknown(name: str) -> str:
    return f"Triton exports no {name}, and no rule in these files records it. The nearest name is {meant(name)}."


def _reads(shown: QueryCounterexample) -> str:
    if not shown.reported:
        return "gives nothing"
    worst = max(shown.reported, key=lambda value: math.inf if math.isnan(value) else abs(value - shown.true_wait))
    return "reads NaN" if math.isnan(worst) else f"reads {worst:.6g}"


def _cause(case: Case, symptom: Symptom) -> str:
    use, trial = case.use, symptom.bench.run(symptom.traffic)
    if trial.refusal:
        return f"Prometheus refuses the query: {trial.refusal}."
    if symptom.slight:
        return "It weighs pods alike, as an HPA does, which is right for as long as they get like traffic."
    match symptom.rule:
        case QueryRule.WINDOW_TOO_SHORT if subquery := starved_subquery(symptom.bench.expr):
            step, span = duration(subquery.step), duration(subquery.window)
            when = "always" if subquery.window <= subquery.step else "at times"
            return f"With a step of {step}, a subquery's window of {span} {when} lacks two samples."
        case QueryRule.WINDOW_TOO_SHORT:
            window, scrape = symptom.bench.timing.window, use.scrape
            when = "always" if window <= scrape else "at times"
            return f"Scraped every {duration(scrape)}, a window of {duration(window)} {when} lacks two samples."
        case QueryRule.MULTIPLE_SERIES if use.consumer is Consumer.KEDA:
            return "KEDA rejects a result with several series."
        case QueryRule.MULTIPLE_SERIES:
            return f"Of the series with one {use.group_label}, the adapter serves whichever comes last."
        case QueryRule.NO_RESULT if trial.result:
            return f"The adapter needs the label {use.group_label} on the result."
    return _CAUSES[symptom.rule]


def fix(case: Case, corrected: str) -> str:
    key = _KEYS.get(case.query.consumer, "expr")
    advice = (
        f"Replace {key} with:\n  {corrected}"
        if corrected
        else f"Divide the increase of the queue time by that of {SUCCESSES}."
    )
    window = duration(max(120_000, 4 * case.use.scrape))
    stall = "A stalled model freezes both counters, so no such query shows a stall. For that, alert on:"
    return f"{advice}\n{stall}\n  {STALL_ALERT.format(window=window)}"
