"""Queue time over another count than its requests."""

from collections.abc import Iterator

from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import Measures
from stallproof.checks.queries.trials.labels import Labelling
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.checks.queries.trials.traffic import BUSY, Stream, Traffic
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.monitoring import SUCCESSES
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    "wrong-denominator",
    Level.ERROR,
    summary="Queue time is divided by something other than the successful requests that it belongs to.",
    cause="Triton adds a request's wait once, when it succeeds. Executions, batch items, failures, and the "
    "requests of another window or model are other numbers.",
    symptom="The value moves with the batch size or the failures while the wait stays the same.",
    cure="Divide by `nv_inference_request_success`, with the same labels and window.",
    example=keda_example(
        "sum(increase(nv_inference_queue_duration_us[1m]))\n/ clamp_min(sum(increase(nv_inference_exec_count[1m])), 1)"
    ),
)

_CAUSE = f"Queue time belongs to the requests in {SUCCESSES}, over the same series and window."
_OTHER_COUNTS = (
    Stream(count=2, batch=2, note="2 requests a batch"),
    Stream(items=2, note="2 items a request"),
    Stream(failures=1, note="as many more fail"),
)


def _follows_another_count(wait: MeasuredWait) -> Misreading | None:
    return wait.first_misreading(_trials(wait.runner.labelling), _CAUSE)


def _trials(labelling: Labelling) -> Iterator[tuple[str, Traffic]]:
    """Each parts the successful requests from a number that equals them on plain traffic."""
    for stream in _OTHER_COUNTS:
        yield f"one busy model, {stream.note}", Traffic((stream,))
    yield "a surge of requests", Traffic((Stream(surge=5, note="most in the last scrape interval"),))
    if labelling.parts > 1:
        yield "unequal traffic to the series that it selects", Traffic(uneven=True)
    for kind in ("model", "namespace"):
        for label in labelling.names_of(kind):
            if value := labelling.half_covered(label):
                own_pod = [(pod, "triton-z") for pod in labelling.names_of("pod") if kind == "namespace"]
                outsider = Stream(labels=((label, value), *own_pod), note="only some selectors match it")
                yield f"traffic to a second {kind}", Traffic((BUSY, outsider))


def _divides_by_no_count(wait: MeasuredWait) -> Misreading:
    return wait.plain_misreading(_CAUSE)


RULE = QueryRule(ENTRY, in_trials={Measures.MEAN: _follows_another_count, Measures.ODD_RATIO: _divides_by_no_count})
