"""A difference that is blind to restarts."""

from dataclasses import replace

from stallproof.checks.queries.rules._examples import keda_example
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import Measures, single_value
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.checks.queries.trials.traffic import BUSY, SLOWED, Stream, Traffic
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    "counter-reset",
    Level.WARNING,
    summary="A queue-time query is wrong for one window after Triton restarts.",
    cause="A restart sets the counters to zero. `delta` and subtraction take the drop for traffic, and a rate "
    "taken after summing cannot tell which pod dropped.",
    symptom="After a restart the value reflects waits from long ago, or is negative.",
    cure="Apply `increase` or `rate` to each counter, and sum afterwards.",
    example=keda_example(
        "sum(delta(nv_inference_queue_duration_us[1m]))\n/ clamp_min(sum(delta(nv_inference_request_success[1m])), 1)"
    ),
)

_CAUSE = "A restart sets the counters to zero, and it misses some counter's drop."
# A restart shows only if earlier waits differed: otherwise both counters are wrong by the same factor.
_RESTARTED = replace(SLOWED, restarts=True, note=f"restarts; {SLOWED.note}")


def _wrong_after_a_restart(wait: MeasuredWait) -> Misreading | None:
    if wait.remembers_old_waits:
        return None  # it is wrong without a restart too
    trials = [("a restart", Traffic((_RESTARTED,)))]
    two_pods = Traffic((BUSY, Stream(pod=1)))
    if wait.runner.labelling.has_two("pod") and not wait.truth.miss(wait.runner.run(two_pods)):
        trials.append(("a restart of one of two pods", Traffic((_RESTARTED, replace(SLOWED, pod=1)))))
    return wait.first_misreading(trials, _CAUSE, Level.WARNING)


def _negative_after_a_restart(wait: MeasuredWait) -> Misreading | None:
    """A query that is no mean misses on any traffic, so only a change of sign can be laid to the restart."""
    restart = Traffic((_RESTARTED,))
    if not (single_value(wait.runner, restart) or 0) < 0 < (single_value(wait.runner, Traffic()) or 0):
        return None
    return replace(wait.misreading("a restart", restart, _CAUSE, Level.WARNING), on_plain_traffic=True)


RULE = QueryRule(
    ENTRY,
    in_trials={
        Measures.MEAN: _wrong_after_a_restart,
        Measures.TOTAL: _negative_after_a_restart,
        Measures.ODD_RATIO: _negative_after_a_restart,
    },
)
