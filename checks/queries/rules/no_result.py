"""Labels that do not pair up."""

from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import Measures
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.checks.queries.trials.timing import starved_subquery
from stallproof.checks.queries.trials.traffic import Traffic
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    "no-result",
    Level.ERROR,
    summary="A queue-time query gives its reader nothing, although the counters are there.",
    cause="The labels on the two sides of an operator do not pair up, or an adapter query drops the pod label.",
    symptom="The result is empty, or Prometheus refuses the query once there are two models or pods.",
    cure="Group both sides by the same labels.",
    example=keda_example(
        "sum(increase(nv_inference_queue_duration_us[1m]))\n/ clamp_min(increase(nv_inference_request_success[1m]), 1)"
    ),
)

_UNPAIRED = "The labels on the two sides of an operator do not pair up."


def _empty(wait: MeasuredWait) -> Misreading | None:
    if wait.runner.run(Traffic()).result:
        return wait.plain_misreading(f"The adapter needs the label {wait.use.group_label} on the result.")
    return None if starved_subquery(wait.expr) else wait.plain_misreading(_UNPAIRED)


def _refused_for_two(wait: MeasuredWait) -> Misreading | None:
    refused = next((miss for miss in wait.mixture_misses if miss.refused), None)
    return wait.misreading(refused.about, refused.traffic, _UNPAIRED) if refused else None


RULE = QueryRule(ENTRY, in_trials={Measures.NOTHING: _empty, Measures.MEAN: _refused_for_two})
