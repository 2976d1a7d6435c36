"""More series than an autoscaler takes."""

from dataclasses import replace

from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import Measures
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.checks.queries.trials.replicas import gets_too_many_series
from stallproof.checks.queries.trials.traffic import Traffic, beside_a_quiet
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.monitoring import Consumer
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    "multiple-series",
    Level.ERROR,
    summary="An autoscaler gets several series where it takes one.",
    cause="The query leaves models or pods apart. KEDA takes one series in all, and prometheus-adapter one a pod.",
    symptom="It works with one pod and one model. With more, KEDA rejects the result and the adapter keeps "
    "whichever series comes last.",
    cure="Sum over everything for KEDA, and by `<<.GroupBy>>` for the adapter.",
    example=keda_example(
        "sum by (pod) (increase(nv_inference_queue_duration_us[1m]))\n"
        "/ clamp_min(sum by (pod) (increase(nv_inference_request_success[1m])), 1)"
    ),
)


def _too_many(wait: MeasuredWait) -> Misreading | None:
    trials = {"one busy model": Traffic()}
    trials |= {f"two busy {kind}s": beside_a_quiet(second, wait=0.2) for kind, second in wait.second_streams()}
    if wait.use.consumer is Consumer.KEDA:
        cause = "KEDA rejects a result with several series."
    else:
        cause = f"Of the series with one {wait.use.group_label}, the adapter serves whichever comes last."
    for about, traffic in trials.items():
        if gets_too_many_series(wait.use, wait.runner.run(traffic).result):
            return replace(wait.misreading(about, traffic, cause), too_many_series=True)
    return None


RULE = QueryRule(ENTRY, in_trials=dict.fromkeys((Measures.MEAN, Measures.TOTAL, Measures.ODD_RATIO), _too_many))
