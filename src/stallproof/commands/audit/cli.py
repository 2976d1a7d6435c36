"""`stallproof audit`."""

from pathlib import Path

import click

from stallproof.commands.audit.view import AuditView
from stallproof.commands.common.executors import open_executor
from stallproof.commands.common.options import PATH, scheduler_option, setting_options
from stallproof.commands.common.output import finish
from stallproof.spec.inputs.settings import Settings


@click.command()
@click.option("--source", type=PATH, metavar="DIR", help="Add a Triton core checkout's locks.")
@setting_options("save", "jobs")
@scheduler_option
def audit(source: Path | None, scheduler: str | None, flags: Settings) -> None:
    """Decide the claims of the upstream reports, each by running an engine.

    Exits 0 when every claim is decided, 3 when one is not, and 1 when the locks of --source form a cycle.
    """
    from stallproof.checks.audit.claims import run_audit

    with open_executor(flags.jobs, scheduler) as executor:
        report = run_audit(executor, source)
    finish(AuditView(report), flags)
