"""A ratio of the raw counters."""

from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import Measures
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.checks.queries.trials.traffic import SLOWED, Traffic
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.monitoring import Consumer
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    "lifetime-mean",
    Level.ERROR,
    summary="A query divides the counters themselves, and so gives the mean since the model loaded.",
    cause="With no window, every request since the start weighs as much as the latest.",
    symptom="The longer a pod has run, the less the value moves when a queue builds.",
    cure="Divide the counters' increases over a window.",
    example=keda_example("sum(nv_inference_queue_duration_us) / sum(nv_inference_request_success)"),
)


def _has_no_window(wait: MeasuredWait) -> Misreading | None:
    on_purpose = wait.use.consumer is Consumer.PANEL and not wait.use.as_wait
    if on_purpose or not wait.remembers_old_waits:
        return None
    cause = "It has no window, so it gives the mean since the model loaded."
    return wait.misreading("waits that have grown", Traffic((SLOWED,)), cause)


RULE = QueryRule(ENTRY, in_trials={Measures.MEAN: _has_no_window})
