"""An average of finished means."""

from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import Measures
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    "idle-model-dilution",
    Level.ERROR,
    summary="A queue-time query gives every model the same weight, whatever its traffic.",
    cause="Triton keeps its queue counters per model. A query that divides first and averages afterwards counts "
    "an idle model as one more term, of zero. The same goes for pods.",
    symptom="With one busy model and one idle, the value is half the true wait, and an autoscaler adds pods late.",
    cure="Sum the queue time and the requests, then divide. Or take the worst model with `max`.",
    example=keda_example(
        "avg(\n"
        "  increase(nv_inference_queue_duration_us[1m])\n"
        "  / clamp_min(increase(nv_inference_request_success[1m]), 1)\n"
        ")"
    ),
)


def _diluted(wait: MeasuredWait) -> Misreading | None:
    misses = [miss for miss in wait.mixture_misses if not miss.refused and not miss.undefined]
    if grave := next((miss for miss in misses if not miss.only_weighs_pods_alike), None):
        cause = "It combines finished means, so each weighs the same whatever its traffic."
        return wait.misreading(grave.about, grave.traffic, cause)
    if misses:
        cause = "It weighs pods alike, as an HPA does, which is right for as long as they get like traffic."
        return wait.misreading(misses[0].about, misses[0].traffic, cause, Level.NOTE)
    return None


RULE = QueryRule(ENTRY, in_trials={Measures.MEAN: _diluted})
