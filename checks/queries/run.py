"""Judges every query over Triton's metrics in a deployment's files."""

from collections.abc import Sequence
from dataclasses import dataclass

from stallproof.checks.queries.findings.grouping import distinct_findings, distinct_undecided
from stallproof.spec.inputs.monitoring import Monitoring
from stallproof.spec.results.findings import Finding, Undecided


@dataclass(frozen=True)
class QueryResults:
    findings: tuple[Finding, ...] = ()
    undecided: tuple[Undecided, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what was assumed
    queries: int = 0  # those that were judged
    unrelated: int = 0  # those that read none of Triton's metrics


def check_queries(monitoring: Monitoring, ensembles: Sequence[str], has_repository: bool) -> QueryResults:
    warnings = tuple(monitoring.warnings)
    if not (monitoring.queries or monitoring.adapter_rules or monitoring.unread):
        return QueryResults(warnings=warnings, unrelated=monitoring.passed_over)
    from stallproof.checks.queries.all_queries import DeploymentQueries  # with it comes the PromQL parser

    checked = DeploymentQueries(monitoring, tuple(ensembles) if has_repository else None)
    checked.check_all()
    findings, undecided = distinct_findings(checked.findings), distinct_undecided(checked.undecided)
    notes = tuple(dict.fromkeys(checked.notes))
    return QueryResults(
        findings, undecided, warnings, notes, checked.judged, checked.unrelated + monitoring.passed_over
    )
