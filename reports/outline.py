"""Turns any report into its outline."""

from stallproof.reports.blocks import Outline, Room
from stallproof.reports.kinds import Report
from stallproof.reports.outline_audit import audit_outline
from stallproof.reports.outline_check import check_outline
from stallproof.reports.outline_run import replay_outline, simulate_outline
from stallproof.reports.outline_verify import verify_outline
from stallproof.spec.findings import CheckReport
from stallproof.spec.replay import ReplayReport
from stallproof.spec.run import Run
from stallproof.spec.verdicts import AuditReport, VerifyReport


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
