"""`stallproof simulate`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from stallproof.commands.common.options import PATH, setting_options
from stallproof.commands.common.output import finish
from stallproof.commands.simulate.run import run_simulate
from stallproof.commands.simulate.view import SimulateView
from stallproof.spec.inputs.settings import Settings


@click.command()
@click.argument("file", type=PATH)
@click.option("--query", metavar="PROMQL", help="Show what this query would have read during the run.")
@click.option("--scrape-interval", type=click.FloatRange(0.001, 3600), default=15, metavar="SECONDS", show_default=True)
@setting_options("patches", "triton_version")
def simulate(file: Path, query: str | None, scrape_interval: float, flags: Settings) -> None:
    """Run a scenario or a saved counterexample on the reference scheduler, in virtual time.

    --patch and --triton-version replace those that the file names. Exits 1 if a property is violated.
    """
    with _no_garbage_collection():
        run = run_simulate(file, flags.patches or None, flags.triton_version)
    if query is not None:
        from stallproof.checks.queries.trials.readings import with_readings

        run = with_readings(run, query, scrape_interval)
    finish(SimulateView(run, str(file)), flags)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A run keeps nearly all that it makes, so the collector would search it and find nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
