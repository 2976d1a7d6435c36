"""`stallproof alerts`."""

import glob
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from stallproof.commands.alerts.files import OPENING, OPERATOR_FILE, RULE_FILE, TEST_FILE, rules_text, tests_text
from stallproof.commands.alerts.run import DEFAULT_WINDOW_S, run_alerts
from stallproof.commands.alerts.view import AlertsView
from stallproof.commands.common.destinations import destinations
from stallproof.commands.common.options import PATH, setting_options, settings_file_option
from stallproof.commands.common.output import deliver, finish
from stallproof.readers.files import absolute, shown
from stallproof.readers.settings.file import load_settings
from stallproof.reports.files import write_atomically
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.setting import Topic
from stallproof.spec.inputs.settings import Settings


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@click.option("--save", "folder", type=PATH, metavar="DIR", help="Write the rules and their promtool tests in DIR.")
@click.option("--operator", is_flag=True, help="Write a PrometheusRule, for prometheus-operator.")
@click.option("--selector", default="", metavar="MATCHERS", help='Watch only these series, as in namespace="serving".')
@click.option(
    "--window",
    type=click.IntRange(8, 86_400),
    default=DEFAULT_WINDOW_S,
    metavar="SECONDS",
    help=f"At least four scrapes, and three of the slowest executions. The default is {DEFAULT_WINDOW_S}.",
)
@setting_options(Topic.DEPLOYMENT)
@settings_file_option
def alerts(
    paths: tuple[Path, ...],
    folder: Path | None,
    operator: bool,
    selector: str,
    window: int,
    settings_file: Path | None,
    flags: Settings,
) -> None:
    """Write Prometheus alerts for these models' stalls, and tests for them.

    Each PATH is a model repository, one model, or a tree that holds them. It prints the rule file, or writes it to
    --output. With --save DIR it writes the rules and their tests there, and prints a summary.
    """
    settings = load_settings(settings_file, paths).overridden_by(flags)
    targets = [folder / name for name in (RULE_FILE, OPERATOR_FILE, TEST_FILE)] if folder else []
    # What an earlier run wrote among the paths is no input, and may be replaced.
    earlier = filter(_is_ours, [*targets, Path(flags.output)] if flags.output else targets)
    settings = replace(settings, exclude=(*settings.exclude, *(glob.escape(str(absolute(each))) for each in earlier)))
    report = run_alerts(paths, settings, window, selector)
    if folder is None and flags.report_format in (None, "text"):
        deliver(rules_text(report, operator), Path(flags.output) if flags.output else None)
        return
    files = {}
    if folder is not None:
        # promtool reads only a plain rule file, so the tests need one beside a PrometheusRule too.
        files = {folder / OPERATOR_FILE: rules_text(report, for_operator=True)} if operator else {}
        files |= {folder / RULE_FILE: rules_text(report, for_operator=False), folder / TEST_FILE: tests_text(report)}
    for path in files:
        destinations().will_write("--save", path)
        if path.exists() and not _is_ours(path):
            raise InputError("this file is not from `stallproof alerts`: give --save another folder", shown(path))
    for path, text in files.items():
        write_atomically(path, text)
    finish(AlertsView(report, operator, [shown(path) for path in files]), flags)


def _is_ours(path: Path) -> bool:
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return file.read(len(OPENING)) == OPENING.encode()
    return False
