"""`stallproof check`."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NoReturn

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
from stallproof.commands.common.output import deliver, finish
from stallproof.readers.files import STANDARD_INPUT
from stallproof.reports.document.words import listed
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.setting import Topic
from stallproof.spec.inputs.settings import Settings
from stallproof.spec.results.findings import CheckReport


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@setting_options(*Topic)
@settings_file_option
@click.option(
    "--write-baseline", type=WRITTEN_PATH, metavar="FILE", help="Accept all that is found now, and list it here."
)
@click.option("--diff", is_flag=True, help="Print the fixes that are edits, as a patch for `git apply`.")
@scheduler_option
def check(
    paths: tuple[Path, ...],
    settings_file: Path | None,
    write_baseline: Path | None,
    diff: bool,
    scheduler: str | None,
    flags: Settings,
) -> None:
    """Check a deployment for stalls, deadlocks and misleading queries.

    Each PATH is a model repository, one model, one config.pbtxt, a chart, rule file or dashboard, or a tree that
    holds them; `-` is standard input. Exits 1 on a finding at or above --fail-on (error by default), 3 if one depends
    on something unknown, and 2 on bad input.
    """
    settings = settings_for(paths, settings_file, flags)
    if diff and (write_baseline or flags.report_format or flags.save or STANDARD_INPUT in paths):
        raise InputError("--diff prints a patch for files: it takes no --format, --save, --write-baseline or `-`")
    with open_executor(flags.jobs if scheduler else settings.jobs, scheduler) as executor:
        report = run_check(paths, settings, executor, write_baseline)
        if diff:
            _print_patch(report, partial(run_check, paths, settings, executor), flags.output)
    finish(CheckView(with_quotes(report), checked=listed([_named(path) for path in paths], 4)), settings)


def _print_patch(report: CheckReport, check_again: Callable[[], CheckReport], output: str | None) -> NoReturn:
    from stallproof.commands.check.git_patch import patch_of
    from stallproof.commands.check.patch import fixed_files, summary

    fixed = fixed_files(report, check_again)
    deliver(patch_of(fixed.texts, fixed.copies), Path(output) if output else None)
    click.echo(summary(fixed), err=True)
    sys.exit(report.exit_code)


def _named(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path) if path.name not in ("", "..") else path.resolve().name
