"""`stallproof simulate`."""

import sys
from pathlib import Path

import click

from stallproof import api
from stallproof.cli.emit import emit
from stallproof.cli.options import patch_option, report_options


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@patch_option
@click.option("--triton-version", metavar="VERSION", help="24.10 or 2.51. Default: the file's, else the newest known.")
@click.option("--query", metavar="PROMQL", help="Show what this query would have read during the run.")
@click.option("--scrape-interval", type=click.FloatRange(0.001, 3600), default=15, metavar="SECONDS", show_default=True)
@report_options
def simulate(
    file: Path,
    patches: tuple[str, ...],
    triton_version: str | None,
    query: str | None,
    scrape_interval: float,
    report_format: str,
    output: Path | None,
) -> None:
    """Run a scenario or a saved counterexample on the reference scheduler, in virtual time.

    --patch replaces the patches that the file names. Exits 1 if a property is violated.
    """
    run = api.simulate(file, patches=patches or None, triton_version=triton_version)
    if query is not None:
        from stallproof.checks.queries.trials.readings import with_readings

        run = with_readings(run, query, scrape_interval)
    emit(run, report_format, output)
    sys.exit(run.exit_code)
