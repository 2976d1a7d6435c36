"""Judges every query over Triton's queue time in a deployment's files."""

from collections.abc import Sequence
from dataclasses import dataclass

from stallproof.spec.inputs.monitoring import Monitoring
from stallproof.spec.results.findings import Finding, Undecided


@dataclass(frozen=True)
class QueryResults:
    findings: tuple[Finding, ...] = ()
    undecided: tuple[Undecided, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what was assumed
    queries: int = 0  # all that were found, whether or not they read queue time


def check_queries(monitoring: Monitoring, ensembles: Sequence[str], has_repository: bool) -> QueryResults:
    found = len(monitoring.queries) + len(monitoring.adapter_rules) + monitoring.passed_over
    warnings = tuple(monitoring.warnings)
    if not (monitoring.queries or monitoring.adapter_rules or monitoring.unread):
        return QueryResults(warnings=warnings, queries=found)
    from stallproof.checks.queries.all_queries import Review  # with it comes the PromQL parser

    review = Review(monitoring, tuple(ensembles), has_repository)
    review.run()
    return QueryResults(review.findings(), review.undecided(), warnings, tuple(review.notes), found)
