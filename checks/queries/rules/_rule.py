"""What a query rule consists of."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from stallproof.checks.queries.expand.adapter import ServedMetrics
from stallproof.checks.queries.expand.prepared import PreparedQuery, WaitExpression
from stallproof.checks.queries.trials.calibration import Measures
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Finding


@dataclass(frozen=True)
class QueryRule:
    """A rule's text, and its conditions. Most rules have `in_trials` alone."""

    entry: Entry
    # A condition for each kind of quantity that a query can turn out to measure.
    in_trials: Mapping[Measures, Callable[[MeasuredWait], Misreading | None]] = field(default_factory=dict)
    # For a fault that leaves nothing to measure. If it finds one, no trial is run.
    before_trials: Callable[[WaitExpression], Misreading | None] = lambda _: None
    # For a fault that shows in the text of any query over Triton's metrics, whether or not it stands for the wait.
    in_text: Callable[[PreparedQuery], Iterable[Finding]] = lambda _: ()
    # For a fault in how prometheus-adapter finds the series, and not in the value that it computes.
    in_adapter_rule: Callable[[ServedMetrics], Iterable[Finding]] = lambda _: ()
