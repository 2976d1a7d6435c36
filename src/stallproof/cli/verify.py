"""`stallproof verify`."""

import sys
from pathlib import Path

import click

from stallproof.cli.emit import emit
from stallproof.cli.jobs import job_options, open_executor
from stallproof.cli.options import patch_option, report_options, save_option
from stallproof.commands.verify.run import run_verify
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.verdicts import Engine, Subject


@click.command()
@patch_option
@click.option(
    "--property", "properties", multiple=True, metavar="ID", help=f"Repeats. One of: {', '.join(PROPERTIES)}."
)
@click.option("--engine", "engines", multiple=True, type=click.Choice([each.value for each in Engine]), help="Repeats.")
@click.option("--subject", type=click.Choice([each.value for each in Subject]), help="Check only this.")
@click.option("--instances", type=int, metavar="N", help="The size of the searches that scale.")
@click.option("--allocator", metavar="MODULE:FUNCTION", help="Import your own allocator, and check it.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed repeats a run exactly.")
@click.option("--seeds", type=int, default=1, metavar="N", help="Run Hypothesis with this many seeds, from --seed up.")
@click.option("--budget", type=float, metavar="SECONDS", help="Stop then, and report what is known so far.")
@job_options
@report_options
@save_option
def verify(
    patches: tuple[str, ...],
    properties: tuple[str, ...],
    engines: tuple[str, ...],
    subject: str | None,
    instances: int | None,
    allocator: str | None,
    seed: int,
    seeds: int,
    budget: float | None,
    jobs: int,
    scheduler: str | None,
    report_format: str,
    output: Path | None,
    save: Path | None,
) -> None:
    """Check the reference scheduler's properties.

    With no --patch it shows Triton as released beside Triton with every patch, and exits 0 when each known fault is
    found in the first and absent from the second. With --patch or --allocator it checks that one behaviour, and exits 1
    on a violation.
    """
    with open_executor(jobs, scheduler) as executor:
        report = run_verify(
            executor,
            patches=patches or None,
            properties=properties,
            engines=engines,
            subject=subject,
            instances=instances,
            allocator=allocator,
            seed=seed,
            seeds=seeds,
            budget=budget,
        )
    emit(report, report_format, output, save)
    sys.exit(report.exit_code)
