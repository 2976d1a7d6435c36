"""The ways in which a query over Triton's queue counters goes wrong."""

from enum import StrEnum

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level


class QueryRule(StrEnum):
    IDLE_MODEL_DILUTION = "idle-model-dilution"
    DENOMINATOR_OFFSET = "denominator-offset"
    COUNTER_RESET = "counter-reset"
    NAMESPACE_PINNED = "namespace-pinned"
    WINDOW_TOO_SHORT = "window-too-short"
    LOW_TRAFFIC_CLAMP = "low-traffic-clamp"
    WRONG_DENOMINATOR = "wrong-denominator"
    NOT_PER_REQUEST = "not-per-request"
    UNKNOWN_METRIC = "unknown-metric"
    MULTIPLE_SERIES = "multiple-series"
    IDLE_MODEL_NAN = "idle-model-nan"
    ENSEMBLE_DILUTION = "ensemble-dilution"
    LIFETIME_MEAN = "lifetime-mean"
    NO_RESULT = "no-result"


QUERY_RULE_ENTRIES: tuple[Entry, ...] = (
    Entry(
        QueryRule.IDLE_MODEL_DILUTION.value,
        Level.ERROR,
        summary="A queue-time query gives every model the same weight, whatever its traffic.",
        cause="Triton keeps its queue counters per model. A query that divides first and averages afterwards counts "
        "an idle model as one more term, of zero. The same goes for pods.",
        symptom="With one busy model and one idle, the value is half the true wait, and an autoscaler adds pods late.",
        cure="Sum the queue time and the requests, then divide. Or take the worst model with `max`.",
    ),
    Entry(
        QueryRule.DENOMINATOR_OFFSET.value,
        Level.ERROR,
        summary="A constant added to the request count lowers the wait by over 1%.",
        cause="`1 + x` avoids a division by zero, and also counts a request that never came. Added to a rate, it "
        "counts one every second.",
        symptom="The value is too low when requests are few: two requests in the window read 2/3 of their wait.",
        cure="Divide by `clamp_min(increase(...), 1)`, which changes nothing once a request has completed.",
    ),
    Entry(
        QueryRule.COUNTER_RESET.value,
        Level.WARNING,
        summary="A queue-time query is wrong for one window after Triton restarts.",
        cause="A restart sets the counters to zero. `delta` and subtraction take the drop for traffic, and a rate "
        "taken after summing cannot tell which pod dropped.",
        symptom="After a restart the value reflects waits from long ago, or is negative.",
        cure="Apply `increase` or `rate` to each counter, and sum afterwards.",
    ),
    Entry(
        QueryRule.NAMESPACE_PINNED.value,
        Level.ERROR,
        summary="An adapter rule names a namespace, and the files do not put the HPA there.",
        cause="prometheus-adapter offers a metric only while `seriesQuery` finds a series. A namespace written into "
        "`metricsQuery` is added to the HPA's own.",
        symptom="A release in another namespace gets no metric, and its HPA never scales.",
        cure='Discover with `namespace!=""`, and let `<<.LabelMatchers>>` select the namespace.',
    ),
    Entry(
        QueryRule.WINDOW_TOO_SHORT.value,
        Level.ERROR,
        summary="A query's window is under twice the scrape interval, or a subquery's step.",
        cause="`rate` and `increase` need two samples, and such a window at times holds one.",
        symptom="The result is empty at times, or always. KEDA reads that as 0, and an alert starts its wait again.",
        cure="Use a window of four scrape intervals, which also outlasts a failed scrape.",
    ),
    Entry(
        QueryRule.LOW_TRAFFIC_CLAMP.value,
        Level.ERROR,
        summary="The denominator's floor is above one request a window.",
        cause="`clamp_min(rate(...), 1)` is a floor of one request a second, which slow models seldom reach.",
        symptom="Below the floor the value falls with the traffic, however long requests wait.",
        cure="Put the floor of 1 on `increase`, which counts requests.",
    ),
    Entry(
        QueryRule.WRONG_DENOMINATOR.value,
        Level.ERROR,
        summary="Queue time is divided by something other than the successful requests that it belongs to.",
        cause="Triton adds a request's wait once, when it succeeds. Executions, batch items, failures, and the "
        "requests of another window or model are other numbers.",
        symptom="The value moves with the batch size or the failures while the wait stays the same.",
        cure="Divide by `nv_inference_request_success`, with the same labels and window.",
    ),
    Entry(
        QueryRule.NOT_PER_REQUEST.value,
        Level.ERROR,
        summary="Queue time is used as a wait without being divided by the requests.",
        cause="`nv_inference_queue_duration_us` is the total over all requests since the model loaded.",
        symptom="The value grows with traffic or uptime, so an autoscaler climbs to its maximum.",
        cure="Divide its increase by the increase of `nv_inference_request_success`.",
    ),
    Entry(
        QueryRule.UNKNOWN_METRIC.value,
        Level.ERROR,
        summary="A queue-time query needs an `nv_inference_` metric that does not exist.",
        cause="Triton does not export the name, and no recording rule among the checked files records it.",
        symptom="The result is always empty: the alert never fires, and the autoscaler never scales up.",
        cure="Use Triton's name for it. If a recording rule makes it, check that rule's file alongside.",
    ),
    Entry(
        QueryRule.MULTIPLE_SERIES.value,
        Level.ERROR,
        summary="An autoscaler gets several series where it takes one.",
        cause="The query leaves models or pods apart. KEDA takes one series in all, and prometheus-adapter one a pod.",
        symptom="It works with one pod and one model. With more, KEDA rejects the result and the adapter keeps "
        "whichever series comes last.",
        cure="Sum over everything for KEDA, and by `<<.GroupBy>>` for the adapter.",
    ),
    Entry(
        QueryRule.IDLE_MODEL_NAN.value,
        Level.ERROR,
        summary="An idle model's 0/0 turns the value for busy models into NaN.",
        cause="A sum or average with one NaN term is NaN.",
        symptom="While any model is idle, the alert cannot fire and the adapter serves 0.",
        cure="Sum the queue time and the requests, then divide. Or use `max`, which skips NaN.",
    ),
    Entry(
        QueryRule.ENSEMBLE_DILUTION.value,
        Level.ERROR,
        summary="A pooled mean includes an ensemble.",
        cause="An ensemble's requests count, but they wait in its steps' queues and hardly at all in its own.",
        symptom="An ensemble of one step halves the value. With no model repository to look at, this is a note.",
        cure="Leave the ensembles out with a `model` matcher, or take the worst model.",
    ),
    Entry(
        QueryRule.LIFETIME_MEAN.value,
        Level.ERROR,
        summary="A query divides the counters themselves, and so gives the mean since the model loaded.",
        cause="With no window, every request since the start weighs as much as the latest.",
        symptom="The longer a pod has run, the less the value moves when a queue builds.",
        cure="Divide the counters' increases over a window.",
    ),
    Entry(
        QueryRule.NO_RESULT.value,
        Level.ERROR,
        summary="A queue-time query gives its reader nothing, although the counters are there.",
        cause="The labels on the two sides of an operator do not pair up, or an adapter query drops the pod label.",
        symptom="The result is empty, or Prometheus refuses the query once there are two models or pods.",
        cure="Group both sides by the same labels.",
    ),
)
