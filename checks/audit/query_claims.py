"""The claims of server#8979, each decided by evaluating its queries on generated traffic."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from stallproof.checks.queries.expand.prepared import QueryUse
from stallproof.checks.queries.findings.counterexamples import CounterexampleWriter
from stallproof.checks.queries.one_query import misreadings_of
from stallproof.checks.queries.promql.parsing import parse
from stallproof.checks.queries.rules import counter_reset, denominator_offset, ensemble_dilution, idle_model_dilution
from stallproof.checks.queries.trials.runner import TrialRunner
from stallproof.checks.queries.trials.timing import Timing
from stallproof.checks.queries.trials.traffic import Stream, Traffic
from stallproof.checks.queries.trials.truth import close
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.monitoring import QUEUE_TIME, SUCCESSES, Consumer
from stallproof.spec.results.query_counterexample import QueryCounterexample
from stallproof.spec.results.verdicts import Evidence, Ruling

_WAITED, _SERVED = f"{QUEUE_TIME}[30s]", f"{SUCCESSES}[30s]"
CHART = f"avg by (pod) (delta({_WAITED}) / (1 + delta({_SERVED})))"
POOLED = f"sum by (pod) (increase({_WAITED})) / clamp_min(sum by (pod) (increase({_SERVED})), 1)"
WORST_MODEL = f"max by (pod) (increase({_WAITED}) / clamp_min(increase({_SERVED}), 1))"

_USE = QueryUse(Consumer.ADAPTER, scrape=15_000, group_label="pod", ensembles=("ensemble",))
_ASSUMED = ("a scrape every 15 s", "counters older than the 30 s window")
_ONE_MODEL = Traffic(count=50, wait_us=1000)  # the report's input: 100 requests in 30 s


def _with_idle(models: int, traffic: Traffic) -> Traffic:
    idle = (Stream(count=0, labels=(("model", f"idle-{number + 1}"),)) for number in range(models))
    return replace(traffic, streams=(*traffic.streams, *idle))


def _runner(query: str) -> TrialRunner:
    expr = parse(query)
    return TrialRunner(expr, Timing.of(expr, _USE.scrape))


def _read(query: str, traffic: Traffic) -> float:
    values = list(_runner(query).run(traffic).result.values())
    return values[0] if len(values) == 1 else float("nan")


def _shown(query: str, rule: Entry) -> QueryCounterexample | None:
    misreading = (misreadings_of(parse(query), _USE) or {}).get(rule.id)
    return CounterexampleWriter(misreading, query, _USE).counterexample() if misreading else None


def _evidence(holds: bool, summary: str, shown: QueryCounterexample | None = None) -> Evidence:
    return Evidence(Ruling.HOLDS if holds else Ruling.REFUTED, summary, _ASSUMED, shown)


def idle_models_dilute(query: str = CHART, traffic: Traffic = _ONE_MODEL) -> Evidence:
    one, two = (_read(query, _with_idle(models, traffic)) for models in (1, 2))
    summary = (
        f"Evaluated on the report's input: a true {traffic.wait_us:g} us reads {one:.2f} with one idle model "
        f"and {two:.2f} with two."
    )
    return _evidence(
        (round(one, 2), round(two, 2)) == (495.05, 330.03), summary, _shown(query, idle_model_dilution.ENTRY)
    )


def offset_two_thirds(query: str = CHART) -> Evidence:
    traffic = replace(_ONE_MODEL, count=1)
    value = _read(query, traffic)
    share = value / traffic.wait_us
    summary = f"Evaluated on two requests: a true {traffic.wait_us:g} us reads {value:.2f}, or {share:.4f} of it."
    return _evidence(close(share, 2 / 3, 1e-6), summary, _shown(query, denominator_offset.ENTRY))


def fixes_read_true_wait(queries: Sequence[str] = (POOLED, WORST_MODEL)) -> Evidence:
    values = [_read(query, _with_idle(1, _ONE_MODEL)) for query in queries]
    read = " and ".join(f"{value:.6g}" for value in values)
    summary = f"Evaluated on the report's input: the proposed queries read {read} for a true {_ONE_MODEL.wait_us:g} us."
    return _evidence(all(close(value, _ONE_MODEL.wait_us, 1e-6) for value in values), summary)


def delta_breaks_on_restart(query: str = CHART) -> Evidence:
    shown = _shown(query, counter_reset.ENTRY)
    if shown is None:
        return _evidence(False, "Sampled: the query was right across each generated restart.")
    summary = f"Evaluated across a restart, after shorter waits long ago: {_misreading(shown)}."
    return _evidence(True, summary, shown)


def pooled_exact_with_ensembles(query: str = POOLED) -> Evidence:
    shown = _shown(query, ensemble_dilution.ENTRY)
    if shown is None:
        return _evidence(True, "Sampled: the query was right on a pod with an ensemble of one step.")
    return _evidence(False, f"Evaluated on a pod with an ensemble of one step: {_misreading(shown)}.", shown)


def _misreading(shown: QueryCounterexample) -> str:
    return f"a true {shown.true_wait:g} us reads {', '.join(f'{value:.6g}' for value in shown.reported) or 'nothing'}"


QUERY_CLAIMS: Mapping[str, Callable[[], Evidence]] = {
    "idle-models-dilute": idle_models_dilute,
    "offset-two-thirds": offset_two_thirds,
    "fixes-read-true-wait": fixes_read_true_wait,
    "delta-breaks-on-restart": delta_breaks_on_restart,
    "pooled-exact-with-ensembles": pooled_exact_with_ensembles,
}
