"""A sum or average over an unguarded 0/0."""

from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import Measures
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    "idle-model-nan",
    Level.ERROR,
    summary="An idle model's 0/0 turns the value for busy models into NaN.",
    cause="A sum or average with one NaN term is NaN.",
    symptom="While any model is idle, the alert cannot fire and the adapter serves 0.",
    cure="Sum the queue time and the requests, then divide. Or use `max`, which skips NaN.",
    example=keda_example("avg(rate(nv_inference_queue_duration_us[1m]) / rate(nv_inference_request_success[1m]))"),
)


def _undefined(wait: MeasuredWait) -> Misreading | None:
    for miss in wait.mixture_misses:
        if miss.undefined and not miss.refused:
            cause = "The idle one's 0/0 spreads to the value that covers the busy one."
            return wait.misreading(miss.about, miss.traffic, cause)
    return None


RULE = QueryRule(ENTRY, in_trials={Measures.MEAN: _undefined})
