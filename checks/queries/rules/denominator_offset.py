"""`1 + requests` as the denominator."""

from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import Measures
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    "denominator-offset",
    Level.ERROR,
    summary="A constant added to the request count lowers the wait by over 1%.",
    cause="`1 + x` avoids a division by zero, and also counts a request that never came. Added to a rate, it "
    "counts one every second.",
    symptom="The value is too low when requests are few: two requests in the window read 2/3 of their wait.",
    cure="Divide by `clamp_min(increase(...), 1)`, which changes nothing once a request has completed.",
    example=keda_example(
        "sum(rate(nv_inference_queue_duration_us[1m]))\n/ (1 + sum(rate(nv_inference_request_success[1m])))"
    ),
)


def _offset(wait: MeasuredWait) -> Misreading | None:
    miss = wait.scarcity_miss
    if miss is None or miss.floored:
        return None
    cause = "The constant that is added to the denominator counts as requests that never came."
    return wait.scarcity_misreading(miss, cause)


RULE = QueryRule(ENTRY, in_trials={Measures.MEAN: _offset})
