"""`stallproof check`."""

from pathlib import Path

import click

from stallproof.commands.check.quoting import with_quotes
from stallproof.commands.check.run import run_check
from stallproof.commands.check.view import CheckView
from stallproof.commands.common.executors import open_executor
from stallproof.commands.common.options import (
    PATH,
    WRITTEN_PATH,
    scheduler_option,
    setting_options,
    settings_file_option,
    settings_for,
)
from stallproof.commands.common.output import finish
from stallproof.reports.document.words import listed
from stallproof.spec.inputs.setting import Topic
from stallproof.spec.inputs.settings import Settings


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@setting_options(*Topic)
@settings_file_option
@click.option(
    "--write-baseline", type=WRITTEN_PATH, metavar="FILE", help="Accept all that is found now, and list it here."
)
@scheduler_option
def check(
    paths: tuple[Path, ...],
    settings_file: Path | None,
    write_baseline: Path | None,
    scheduler: str | None,
    flags: Settings,
) -> None:
    """Check a deployment for stalls, deadlocks and misleading queries.

    Each PATH is a model repository, one model, one config.pbtxt, a chart, rule file or dashboard, or a tree that
    holds them. Exits 1 on a finding at or above --fail-on (error by default), 3 if one depends on something unknown,
    and 2 on bad input.
    """
    settings = settings_for(paths, settings_file, flags)
    with open_executor(flags.jobs if scheduler else settings.jobs, scheduler) as executor:
        report = run_check(paths, settings, executor, write_baseline)
    finish(CheckView(with_quotes(report), checked=listed([_named(path) for path in paths], 4)), settings)


def _named(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path) if path.name not in ("", "..") else path.resolve().name
