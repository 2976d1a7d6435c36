"""`stallproof replay`."""

import json
import math
import sys
from pathlib import Path
from typing import Any

import click

from stallproof.checks.replay.comparison import TOLERANCE_MS
from stallproof.checks.replay.runner import BUDGET_SECONDS
from stallproof.commands.common.options import PATH, WRITTEN_PATH, setting_options
from stallproof.commands.common.output import emit
from stallproof.commands.replay.run import run_replay
from stallproof.commands.replay.view import ReplayView
from stallproof.reports.files import write_atomically
from stallproof.spec.inputs.settings import Settings


def _finite(_context: click.Context, _option: click.Parameter, value: float) -> float:
    if not 0 < value < math.inf:
        raise click.BadParameter("it must be a number above 0")
    return value


@click.command()
@click.argument("file", type=PATH)
@click.option("--tritonserver", type=PATH, help="The server to run. Default: the one in the `triton` extra.")
@click.option(
    "--budget",
    default=BUDGET_SECONDS,
    callback=_finite,
    metavar="SECONDS",
    show_default=True,
    help="How long to watch, repeat or hunt a race, once the server is up.",
)
@click.option(
    "--tolerance",
    default=TOLERANCE_MS,
    callback=_finite,
    metavar="MS",
    show_default=True,
    help="How far a real start or end may be from the simulated one.",
)
@click.option(
    "--record", type=WRITTEN_PATH, metavar="NEWFILE", help="Write the scenario there, with what the server did."
)
@click.option("--on-cpu", is_flag=True, help="Run GPU instances on the CPU, keeping each GPU's resources apart.")
@click.option("--patched-server", is_flag=True, help="The server in --tritonserver was built with the patches.")
@setting_options("patches")
def replay(file: Path, record: Path | None, flags: Settings, **options: Any) -> None:
    """Run a scenario or a saved counterexample on a real Triton, and compare with `simulate`.

    The models are stand-ins: none of your code runs. --patch replaces the patches that the file names.
    Exits 0 if the two agree, 1 if they do not, and 3 if the run decides nothing, as when a race is not hit.
    """
    report = run_replay(file, patches=flags.patches, **options)
    emit(ReplayView(report, str(file)), flags)
    if record is not None:
        write_atomically(record, json.dumps(report.recording.to_json(), indent=2) + "\n")
    sys.exit(report.exit_code)
