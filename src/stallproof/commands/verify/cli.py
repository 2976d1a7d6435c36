"""`stallproof verify`."""

import os
from pathlib import Path
from typing import Any

import click

from stallproof.commands.common.executors import open_executor
from stallproof.commands.common.options import scheduler_option, setting_options
from stallproof.commands.common.output import finish
from stallproof.commands.verify.run import run_verify
from stallproof.commands.verify.view import VerifyView
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.settings import Settings
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.verdicts import Engine, Subject


@click.command()
@click.option(
    "--property", "properties", multiple=True, metavar="ID", help=f"Repeats. One of: {', '.join(PROPERTIES)}."
)
@click.option("--engine", "engines", multiple=True, type=click.Choice([each.value for each in Engine]), help="Repeats.")
@click.option("--subject", type=click.Choice([each.value for each in Subject]), help="Check only this.")
@click.option("--instances", type=int, metavar="N", help="The size of the searches that scale.")
@click.option("--requests", type=int, metavar="N", help="How many requests each search that counts them may send.")
@click.option(
    "--scenario", type=click.Path(path_type=Path), metavar="FILE", help="Search every order of this file's threads."
)
@click.option("--coverage", is_flag=True, help="List the lines and branches of the scheduler that no engine ran.")
@click.option("--allocator", metavar="MODULE:FUNCTION", help="Import your own allocator, and check it.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed repeats a run exactly.")
@click.option("--seeds", type=int, default=1, metavar="N", help="Run Hypothesis with this many seeds, from --seed up.")
@click.option("--budget", type=float, metavar="SECONDS", help="Stop then, and report what is known so far.")
@setting_options("patches", "triton_version", "save", "jobs")
@scheduler_option
def verify(scheduler: str | None, scenario: Path | None, flags: Settings, **options: Any) -> None:
    """Check the reference scheduler's properties.

    With no --patch it shows Triton as released beside Triton with every patch, and exits 0 when each known fault is
    found in the first and absent from the second. With --patch or --allocator it checks that one behaviour, and exits 1
    on a violation. So it does with --scenario, for the patches and the release that the file names. It uses every
    core, unless --jobs says otherwise.
    """
    if options["coverage"] and (scheduler or (flags.jobs or 1) > 1):
        raise InputError("--coverage measures this process alone, so it cannot go with --jobs or --scheduler")
    if scenario:
        from stallproof.readers.scenario import read_scenario

        options["scenario"] = read_scenario(scenario)
    with open_executor(flags.jobs or (1 if scheduler or options["coverage"] else _cores()), scheduler) as executor:
        report = run_verify(executor, patches=flags.patches or None, triton_version=flags.triton_version, **options)
    finish(VerifyView(report), flags)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
