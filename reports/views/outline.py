"""Turns any report into its outline."""

from stallproof.reports.document.blocks import Outline, Room
from stallproof.reports.views.audit import audit_outline
from stallproof.reports.views.check import check_outline
from stallproof.reports.views.kinds import Report
from stallproof.reports.views.run import replay_outline, simulate_outline
from stallproof.reports.views.verify import verify_outline
from stallproof.spec.results.findings import CheckReport
from stallproof.spec.results.replay import ReplayReport
from stallproof.spec.results.run import Run
from stallproof.spec.results.verdicts import AuditReport, VerifyReport


def outline(report: Report, room: Room) -> Outline:
    match report:
        case CheckReport():
            return check_outline(report, room)
        case VerifyReport():
            return verify_outline(report, room)
        case Run():
            return simulate_outline(report, room)
        case ReplayReport():
            return replay_outline(report, room)
        case AuditReport():
            return audit_outline(report, room)
