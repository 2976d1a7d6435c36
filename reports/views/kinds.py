"""The records that a command can end with."""

from collections.abc import Iterator
from pathlib import PurePath

from stallproof.spec.results.findings import CheckReport
from stallproof.spec.results.query_counterexample import QueryCounterexample
from stallproof.spec.results.replay import ReplayReport
from stallproof.spec.results.run import Run
from stallproof.spec.results.verdicts import AuditReport, VerifyReport

Report = CheckReport | VerifyReport | Run | ReplayReport | AuditReport
Counterexample = Run | QueryCounterexample


def counterexamples(report: Report) -> Iterator[tuple[tuple[str, ...], Counterexample]]:
    """Each counterexample, with the words that tell it from the others."""
    match report:
        case CheckReport():
            for finding in report.findings:
                if finding.counterexample:
                    owner = finding.models[0] if finding.models else PurePath(finding.file).stem
                    yield (finding.rule, owner), finding.counterexample
        case VerifyReport():
            for result in report.results:
                if result.counterexample:
                    behaviour = "patched" if result.behaviour else "released"
                    yield (result.property, behaviour, result.engine), result.counterexample
        case AuditReport():
            for claim in report.claims:
                if claim.evidence.counterexample:
                    yield (claim.id,), claim.evidence.counterexample
        case Run() if report.violations:
            yield (report.violations[0].property,), report
