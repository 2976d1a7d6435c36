"""Plays a scenario file on a real Triton."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from stallproof.checks.replay.installation import find_installation
from stallproof.checks.replay.runner import Replayer
from stallproof.checks.replay.showable import check_showable, moved_to_cpu
from stallproof.readers.files import shown
from stallproof.readers.scenario import read_scenario
from stallproof.spec.errors import InputError
from stallproof.spec.results.replay import ReplayReport
from stallproof.spec.triton.behaviour import parse_patches


def run_replay(
    file: Path,
    *,
    tritonserver: Path | None,
    budget: float,
    tolerance: float,
    on_cpu: bool,
    patches: Sequence[str],
    patched_server: bool,
) -> ReplayReport:
    if patched_server and tritonserver is None:
        raise InputError("--patched-server needs --tritonserver PATH: the server in the `triton` extra has no patch")
    scenario = read_scenario(file)
    if patches:
        scenario = replace(scenario, behaviour=replace(scenario.behaviour, patches=parse_patches(patches)))
    try:
        check_showable(scenario, patched_server=patched_server)
    except InputError as error:
        raise InputError(error.cause, shown(file)) from None
    replayer = Replayer(find_installation(tritonserver), budget, tolerance)
    with _unwinding_on_signals():
        return replayer.replay(moved_to_cpu(scenario) if on_cpu else scenario)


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
