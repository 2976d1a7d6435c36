"""The functions of the public API. Each imports what it needs when it is called, and raises InputError on bad input."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stallproof.spec.errors import InputError
from stallproof.spec.triton.allocator import Allocator

if TYPE_CHECKING:
    from stallproof.spec.results.findings import CheckReport
    from stallproof.spec.results.forecast import ForecastReport
    from stallproof.spec.results.live import DiagnoseReport
    from stallproof.spec.results.run import Run
    from stallproof.spec.results.verdicts import VerifyReport

StrPath = str | os.PathLike[str]
Names = str | Iterable[str]


def check(
    *paths: StrPath,
    server_args: str | None = None,
    gpus: int | None = None,
    triton_version: str | None = None,
    patches: Names = (),
    fail_on: str | None = None,
    settings: StrPath | None = None,
    **other_settings: object,
) -> CheckReport:
    """Checks a deployment as `stallproof check` does, settings file included. Any other setting is taken by name."""
    from stallproof.commands.check.run import run_check
    from stallproof.readers.settings.arguments import settings_from_arguments
    from stallproof.readers.settings.file import load_settings

    if not paths:
        raise InputError("name at least one path to check")
    flags = settings_from_arguments(
        server_args=server_args,
        gpus=gpus,
        triton_version=triton_version,
        patches=patches,
        fail_on=fail_on,
        **other_settings,
    )
    given = [Path(path) for path in paths]
    return run_check(given, load_settings(None if settings is None else Path(settings), given).overridden_by(flags))


def assert_clean(*paths: StrPath, **options: Any) -> None:
    """Raises AssertionError, with the text report, wherever `stallproof check` would exit 1 or 3."""
    __tracebackhide__ = True  # pytest then points at the user's line
    from stallproof.commands.check.quoting import with_quotes
    from stallproof.commands.check.view import CheckView
    from stallproof.reports.formats.text.terminal import plain, report_lines

    report = check(*paths, **options)
    if report.exit_code:
        raise AssertionError("\n" + plain(report_lines(CheckView(with_quotes(report)), width=100)))


def simulate(file: StrPath, *, patches: Names | None = None, triton_version: str | None = None) -> Run:
    """Runs a scenario file. `patches` and `triton_version` replace the file's own."""
    from stallproof.commands.simulate.run import run_simulate

    return run_simulate(Path(file), None if patches is None else _names(patches), triton_version)


def verify(
    *,
    patches: Names | None = None,
    properties: Names = (),
    engines: Names = (),
    allocator: Allocator | None = None,
    seed: int = 0,
    budget: float | None = None,
    triton_version: str | None = None,
    requests: int | None = None,
) -> VerifyReport:
    """Checks the reference scheduler as `stallproof verify` does, in this process."""
    from stallproof.commands.verify.run import run_verify
    from stallproof.jobs.executor import InProcess

    return run_verify(
        InProcess(),
        patches=None if patches is None else _names(patches),
        properties=_names(properties),
        engines=_names(engines),
        allocator=allocator,
        seed=seed,
        budget=budget,
        triton_version=triton_version,
        requests=requests,
    )


def forecast(
    model: StrPath,
    *,
    rate: float | None = None,
    concurrency: int | None = None,
    run_ms: Names | Mapping[int, float] = (),
    stats: StrPath | None = None,
    p99_ms: float | None = None,
    sequence_length: int | None = None,
    shapes: int = 1,
    seed: int = 0,
    settings: StrPath | None = None,
    **other_settings: object,
) -> ForecastReport:
    """Predicts a model under load as `stallproof forecast` does. `run_ms` may also map batch sizes to milliseconds."""
    from stallproof.commands.forecast.run import run_forecast
    from stallproof.readers.execution_times import read_execution_times
    from stallproof.readers.settings.arguments import settings_from_arguments
    from stallproof.readers.settings.file import load_settings
    from stallproof.spec.inputs.load import Load

    path, flags = Path(model), settings_from_arguments(**other_settings)
    merged = load_settings(None if settings is None else Path(settings), [path]).overridden_by(flags)
    if isinstance(run_ms, Mapping):
        run_ms = ",".join(f"{size}:{ms}" for size, ms in run_ms.items())
    times = read_execution_times(_names(run_ms), None if stats is None else os.fspath(stats))
    return run_forecast(path, merged, Load(rate, concurrency, sequence_length, shapes), times, p99_ms, seed)


def diagnose(
    source: StrPath,
    *paths: StrPath,
    metrics: str | None = None,
    seconds: float | None = None,
    headers: Names | Mapping[str, str] = (),
    record: StrPath | None = None,
    server_args: str | None = None,
    settings: StrPath | None = None,
    **other_settings: object,
) -> DiagnoseReport:
    """Watches a running server, or reads a recording of one, as `stallproof diagnose` does."""
    from stallproof.commands.diagnose.run import WatchOptions, run_diagnose
    from stallproof.readers.settings.arguments import settings_from_arguments
    from stallproof.readers.settings.file import load_settings

    given, flags = [Path(path) for path in paths], settings_from_arguments(server_args=server_args, **other_settings)
    merged = load_settings(None if settings is None else Path(settings), given).overridden_by(flags)
    options = WatchOptions(metrics, seconds, headers, None if record is None else Path(record))
    return run_diagnose(os.fspath(source), given, merged, options)


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
