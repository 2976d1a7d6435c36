"""`stallproof forecast`."""

from pathlib import Path

import click

from stallproof.commands.common.executors import open_executor
from stallproof.commands.common.options import (
    PATH,
    scheduler_option,
    setting_options,
    settings_file_option,
    settings_for,
)
from stallproof.commands.common.output import finish
from stallproof.commands.forecast.run import run_forecast
from stallproof.commands.forecast.view import ForecastView
from stallproof.readers.execution_times import read_execution_times
from stallproof.spec.inputs.load import Load
from stallproof.spec.inputs.setting import Topic
from stallproof.spec.inputs.settings import Settings


@click.command()
@click.argument("model", type=PATH, metavar="MODEL_PATH")
@click.option("--rate", type=float, metavar="R", help="Requests a second, arriving at random.")
@click.option("--concurrency", type=int, metavar="N", help="Clients that each wait for an answer, then send again.")
@click.option(
    "--run-ms",
    multiple=True,
    metavar="[MODEL=]BATCH:MS,...",
    help="How long an execution takes, as in 1:8,16:22. Repeats, for each model on the path.",
)
@click.option("--stats", metavar="FILE|URL", help="Take the times from a server, its statistics, or a recording of it.")
@click.option(
    "--p99", "p99_ms", type=float, metavar="MS", help="The objective. Searches for the cheapest way to meet it."
)
@click.option("--sequence-length", type=int, metavar="N", help="The requests of each sequence, for a sequence model.")
@click.option("--shapes", type=int, default=1, metavar="N", help="How many shapes a variable-size input takes.")
@click.option("--seed", type=int, default=0, metavar="N", help="The same seed gives the same figures.")
@setting_options(Topic.DEPLOYMENT, "jobs")
@settings_file_option
@scheduler_option
def forecast(
    model: Path,
    rate: float | None,
    concurrency: int | None,
    run_ms: tuple[str, ...],
    stats: str | None,
    p99_ms: float | None,
    sequence_length: int | None,
    shapes: int,
    seed: int,
    settings_file: Path | None,
    scheduler: str | None,
    flags: Settings,
) -> None:
    """Predict a model's latency and batches under load, and size it.

    MODEL_PATH is a model's folder or its config.pbtxt. Give a load, with --rate or --concurrency, and execution times,
    with --run-ms or --stats. Exits 1 if the model as it stands misses --p99 or hangs, and 2 on bad input.
    """
    settings = settings_for([model], settings_file, flags)
    load = Load(rate, concurrency, sequence_length, shapes)
    times = read_execution_times(run_ms, stats)
    with open_executor(flags.jobs if scheduler else settings.jobs, scheduler) as executor:
        report = run_forecast(model, settings, load, times, p99_ms, seed, executor)
    finish(ForecastView(report), settings)
