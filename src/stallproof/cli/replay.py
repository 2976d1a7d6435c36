"""`stallproof replay`."""

import json
import math
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import click

from stallproof.checks.replay.comparison import TOLERANCE_MS
from stallproof.checks.replay.installation import find_installation
from stallproof.checks.replay.runner import BUDGET_SECONDS, Replayer
from stallproof.checks.replay.showable import check_showable, moved_to_cpu
from stallproof.cli.emit import emit
from stallproof.cli.options import patch_option, report_options
from stallproof.readers.files import shown
from stallproof.readers.scenario import read_scenario
from stallproof.reports.files import write_atomically
from stallproof.spec.errors import InputError
from stallproof.spec.triton.behaviour import parse_patches

PATH = click.Path(path_type=Path)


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
@click.option("--record", type=PATH, metavar="NEWFILE", help="Write the scenario there, with what the server did.")
@click.option("--on-cpu", is_flag=True, help="Run GPU instances on the CPU, keeping each GPU's resources apart.")
@patch_option
@click.option("--patched-server", is_flag=True, help="The server in --tritonserver was built with the patches.")
@report_options
def replay(
    file: Path,
    tritonserver: Path | None,
    budget: float,
    tolerance: float,
    record: Path | None,
    on_cpu: bool,
    patches: tuple[str, ...],
    patched_server: bool,
    report_format: str,
    output: Path | None,
) -> None:
    """Run a scenario or a saved counterexample on a real Triton, and compare with `simulate`.

    The models are stand-ins: none of your code runs. --patch replaces the patches that the file names.
    Exits 0 if the two agree, 1 if they do not, and 3 if the run decides nothing, as when a race is not hit.
    """
    if patched_server and tritonserver is None:
        raise InputError("--patched-server needs --tritonserver PATH: the server in the `triton` extra has no patch")
    _keep_apart({"FILE": file, "--record": record, "--output": output})
    scenario = read_scenario(file)
    if patches:
        scenario = replace(scenario, behaviour=replace(scenario.behaviour, patches=parse_patches(patches)))
    try:
        check_showable(scenario, patched_server=patched_server)
    except InputError as error:
        raise InputError(error.cause, shown(file)) from None
    replayer = Replayer(find_installation(tritonserver), budget, tolerance)
    with _unwinding_on_signals():
        report = replayer.replay(moved_to_cpu(scenario) if on_cpu else scenario)
    emit(report, report_format, output)
    if record is not None:
        write_atomically(record, json.dumps(report.recording.to_json(), indent=2) + "\n")
    sys.exit(report.exit_code)


def _keep_apart(paths: dict[str, Path | None]) -> None:
    given = [(name, path) for name, path in paths.items() if path is not None]
    for (first, one), (second, other) in combinations(given, 2):
        try:
            same = one.samefile(other)
        except OSError:
            same = os.path.realpath(one) == os.path.realpath(other)
        if same:
            raise InputError(f"{second} would overwrite {first}: name a new file", shown(other))


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """The server is cleaned up however we end. Unwinding, as Ctrl-C does, means that it is gone before we are."""
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) is signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
