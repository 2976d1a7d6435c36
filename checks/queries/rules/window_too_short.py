"""A window that may hold one sample."""

from dataclasses import replace

from stallproof.checks.queries.promql.syntax import duration
from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import Measures, single_value
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.checks.queries.trials.timing import starved_subquery
from stallproof.checks.queries.trials.traffic import Traffic
from stallproof.checks.queries.trials.truth import close
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    "window-too-short",
    Level.ERROR,
    summary="A query's window is under twice the scrape interval, or a subquery's step.",
    cause="`rate` and `increase` need two samples, and such a window at times holds one.",
    symptom="The result is empty at times, or always. KEDA reads that as 0, and an alert starts its wait again.",
    cure="Use a window of four scrape intervals, which also outlasts a failed scrape.",
    example=keda_example(
        "sum(increase(nv_inference_queue_duration_us[20s]))\n"
        "/ clamp_min(sum(increase(nv_inference_request_success[20s])), 1)"
    ),
)


def _starved_by_its_step(wait: MeasuredWait) -> Misreading | None:
    if wait.runner.run(Traffic()).result or not starved_subquery(wait.expr):
        return None
    return wait.plain_misreading(_cause(wait))


def _starved_by_the_scrapes(wait: MeasuredWait) -> Misreading | None:
    """Whether the real interval gives another value than frequent scrapes do, by more than extrapolation explains."""
    if wait.runner is wait.as_scraped:
        return None
    real, frequent = (single_value(runner, Traffic()) or 0 for runner in (wait.as_scraped, wait.runner))
    if close(real, frequent, 0.3):
        return None
    return replace(wait.plain_misreading(_cause(wait)), runner=wait.as_scraped)


def _cause(wait: MeasuredWait) -> str:
    if subquery := starved_subquery(wait.expr):
        step, window = subquery.step, subquery.window
        what = f"With a step of {duration(step)}, a subquery's window"
    else:
        step, window = wait.use.scrape, wait.as_scraped.timing.window
        what = f"Scraped every {duration(step)}, a window"
    return f"{what} of {duration(window)} {'always' if window <= step else 'at times'} lacks two samples."


RULE = QueryRule(
    ENTRY,
    in_trials={
        Measures.NOTHING: _starved_by_its_step,
        **dict.fromkeys((Measures.MEAN, Measures.TOTAL, Measures.ODD_RATIO), _starved_by_the_scrapes),
    },
)
