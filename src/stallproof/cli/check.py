"""`stallproof check`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from stallproof.cli.emit import emit
from stallproof.cli.jobs import job_options, open_executor
from stallproof.cli.options import patch_option, report_options, save_option
from stallproof.commands.check.run import accepted, examine, settings_for
from stallproof.readers.files import shown
from stallproof.readers.settings.baseline import baseline_text
from stallproof.reports.files import write_atomically
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.settings import Settings
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.behaviour import NEWEST_KNOWN

_PATH = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=_PATH, metavar="PATH...")
@click.option("--server-args", metavar='"FLAGS"', multiple=True, help="The flags that tritonserver is started with.")
@click.option("--gpus", type=int, metavar="N", help="The server's GPUs. Without it, 1, 2 and 8 are tried.")
@click.option("--triton-version", metavar="VERSION", help=f"As 24.10 or 2.51. The default is {NEWEST_KNOWN}.")
@click.option("--set", "values", multiple=True, metavar="[MODEL:]NAME=VALUE", help="Fill ${NAME}. Repeats.")
@click.option("--rendered", is_flag=True, help="The files are as the server gets them: a placeholder is an error.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out the files and folders that match. Repeats.")
@patch_option
@click.option("--fail-on", type=click.Choice([level.value for level in Level]), help="The least level that fails.")
@click.option("--settings", "settings_file", type=_PATH, metavar="FILE", help="Read this, not the nearest settings.")
@click.option("--baseline", type=_PATH, metavar="FILE", help="Fail only on what this baseline does not list.")
@click.option("--write-baseline", type=_PATH, metavar="FILE", help="Accept all that is found now, and list it here.")
@report_options
@save_option
@job_options
def check(
    paths: tuple[Path, ...],
    server_args: tuple[str, ...],
    gpus: int | None,
    triton_version: str | None,
    values: tuple[str, ...],
    rendered: bool,
    exclude: tuple[str, ...],
    patches: tuple[str, ...],
    fail_on: str | None,
    settings_file: Path | None,
    baseline: Path | None,
    write_baseline: Path | None,
    report_format: str,
    output: Path | None,
    save: Path | None,
    jobs: int,
    scheduler: str | None,
) -> None:
    """Check a deployment for stalls, deadlocks and misleading queries.

    Each PATH is a model repository, one model, one config.pbtxt, a chart, rule file or dashboard, or a tree that
    holds them. Exits 1 on a finding at or above --fail-on (error by default), 3 if one depends on something unknown,
    and 2 on bad input.
    """
    flags = Settings(
        server_args=" ".join(server_args) if server_args else None,
        gpus=gpus,
        triton_version=triton_version,
        values=_values(values),
        rendered=rendered,
        exclude=exclude,
        patches=patches,
        fail_on=Level(fail_on) if fail_on else None,
        baseline=str(baseline) if baseline else None,
        report_format=report_format if _is_given("report_format") else None,
        output=str(output) if output else None,
        save=str(save) if save else None,
        jobs=jobs if _is_given("jobs") or scheduler else None,
    )
    settings = settings_for(paths, flags, settings_file)
    output, save = (Path(path) if path else None for path in (settings.output, settings.save))
    kept = write_baseline or settings.baseline
    if output and kept and output.resolve() == Path(kept).resolve():
        raise InputError("this is the baseline: give --output another file", shown(output))
    with open_executor(settings.jobs or jobs, scheduler) as executor:
        report = examine(paths, settings, executor, [path for path in (output, write_baseline) if path])
    if write_baseline:
        unaccepted = accepted(report, replace(settings, baseline=None))
        write_atomically(write_baseline, baseline_text(unaccepted, write_baseline))
        settings = replace(settings, baseline=str(write_baseline))
    report = accepted(report, settings)
    emit(report, settings.report_format or report_format, output, save)
    sys.exit(report.exit_code)


def _is_given(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is not click.core.ParameterSource.DEFAULT


def _values(pairs: Sequence[str]) -> dict[str, str]:
    values = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or not all(name.split(":")):
            raise InputError(f"--set {pair}: write NAME=VALUE, or MODEL:NAME=VALUE for one model")
        values[name] = value
    return values
