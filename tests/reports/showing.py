"""Shows a record as the command that makes it would."""

from stallproof.commands.audit.view import AuditView
from stallproof.commands.check.view import CheckView
from stallproof.commands.common import output
from stallproof.commands.replay.view import ReplayView
from stallproof.commands.simulate.view import SimulateView
from stallproof.commands.verify.view import VerifyView
from stallproof.spec.inputs.settings import Settings

VIEWS = {view.__annotations__["report"]: view for view in (AuditView, CheckView, ReplayView, SimulateView, VerifyView)}


def emit(report, report_format, file, save=None, verbose=False):
    view = VIEWS[type(report)](report) if type(report) in VIEWS else report
    output.emit(
        view, Settings(report_format=report_format, output=file and str(file), save=save and str(save), verbose=verbose)
    )
