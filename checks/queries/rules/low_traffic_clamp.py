"""A floor on the rate of requests."""

from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import Measures
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    "low-traffic-clamp",
    Level.ERROR,
    summary="The denominator's floor is above one request a window.",
    cause="`clamp_min(rate(...), 1)` is a floor of one request a second, which slow models seldom reach.",
    symptom="Below the floor the value falls with the traffic, however long requests wait.",
    cure="Put the floor of 1 on `increase`, which counts requests.",
    example=keda_example(
        "sum(rate(nv_inference_queue_duration_us[1m]))\n/ clamp_min(sum(rate(nv_inference_request_success[1m])), 1)"
    ),
)


def _floored(wait: MeasuredWait) -> Misreading | None:
    miss = wait.scarcity_miss
    if miss is None or not miss.floored:
        return None
    return wait.scarcity_misreading(miss, "The floor on the denominator is above one request a window.")


RULE = QueryRule(ENTRY, in_trials={Measures.MEAN: _floored})
