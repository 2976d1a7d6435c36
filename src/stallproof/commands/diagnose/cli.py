"""`stallproof diagnose`."""

from pathlib import Path

import click

from stallproof.commands.common.options import PATH, WRITTEN_PATH, setting_options, settings_file_option
from stallproof.commands.common.output import finish
from stallproof.commands.diagnose.run import DEFAULT_SECONDS, WatchOptions, run_diagnose
from stallproof.commands.diagnose.view import DiagnoseView
from stallproof.readers.settings.file import load_settings
from stallproof.spec.inputs.settings import Settings


@click.command()
@click.argument("source")
@click.argument("paths", nargs=-1, type=PATH, metavar="[PATH]...")
@click.option("--metrics", metavar="URL", help="The server's metrics. The default is port 8002 of its host.")
@click.option("--seconds", type=float, metavar="N", help=f"How long to watch. The default is {DEFAULT_SECONDS}.")
@click.option("--header", "headers", multiple=True, metavar='"NAME: VALUE"', help="Send this header. Repeats.")
@click.option("--record", type=WRITTEN_PATH, metavar="FILE", help="Save what was read, to diagnose or share later.")
@setting_options("server_args", "values", "exclude", "patches", "fail_on", "save")
@settings_file_option
def diagnose(
    source: str,
    paths: tuple[Path, ...],
    metrics: str | None,
    seconds: float | None,
    headers: tuple[str, ...],
    record: Path | None,
    settings_file: Path | None,
    flags: Settings,
) -> None:
    """Say what is wrong with a running server.

    SOURCE is the server's HTTP URL, or a file from --record. PATH is its model repository, which gives the calls
    between models and the lines to fix. It only reads: it sends no inference and changes no setting. Exits 1 on a
    finding at or above --fail-on (error by default), 3 if one depends on something unknown, and 2 on bad input.
    """
    # The settings file's format and output are meant for `check`, so only the flags say where this report goes.
    settings = load_settings(settings_file, paths).overridden_by(flags)
    finish(DiagnoseView(run_diagnose(source, paths, settings, WatchOptions(metrics, seconds, headers, record))), flags)
