"""Queue time that nothing divides."""

from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import Measures
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    "not-per-request",
    Level.ERROR,
    summary="Queue time is used as a wait without being divided by the requests.",
    cause="`nv_inference_queue_duration_us` is the total over all requests since the model loaded.",
    symptom="The value grows with traffic or uptime, so an autoscaler climbs to its maximum.",
    cure="Divide its increase by the increase of `nv_inference_request_success`.",
    example=keda_example("sum(rate(nv_inference_queue_duration_us[1m]))"),
)


def _undivided(wait: MeasuredWait) -> Misreading:
    return wait.plain_misreading(
        "Queue time is not divided by the requests, so the value grows with traffic or uptime."
    )


RULE = QueryRule(ENTRY, in_trials={Measures.TOTAL: _undivided})
