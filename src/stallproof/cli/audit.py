"""`stallproof audit`."""

import sys
from pathlib import Path

import click

from stallproof.cli.emit import emit
from stallproof.cli.jobs import job_options, open_executor
from stallproof.cli.options import report_options, save_option


@click.command()
@click.option("--source", type=click.Path(path_type=Path), metavar="DIR", help="Add a Triton core checkout's locks.")
@job_options
@report_options
@save_option
def audit(
    source: Path | None, jobs: int, scheduler: str | None, report_format: str, output: Path | None, save: Path | None
) -> None:
    """Decide the claims of the upstream reports, each by running an engine.

    Exits 0 when every claim is decided, 3 when one is not, and 1 when the locks of --source form a cycle.
    """
    from stallproof.checks.audit.claims import run_audit

    with open_executor(jobs, scheduler) as executor:
        report = run_audit(executor, source)
    emit(report, report_format, output, save)
    sys.exit(report.exit_code)
