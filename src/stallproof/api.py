"""The functions of the public API. Each imports what it needs when it is called, and raises InputError on bad input."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from stallproof.spec.errors import InputError
from stallproof.spec.triton.allocator import Allocator
from stallproof.spec.triton.behaviour import parse_patches, parse_release

if TYPE_CHECKING:
    from stallproof.spec.results.findings import CheckReport
    from stallproof.spec.results.run import Run
    from stallproof.spec.results.verdicts import VerifyReport

StrPath = str | os.PathLike[str]
Names = str | Iterable[str]


class CheckOptions(TypedDict, total=False):
    server_args: str | None
    gpus: int | None
    triton_version: str | None
    patches: Names
    fail_on: str | None
    settings: StrPath | None


def check(
    *paths: StrPath,
    server_args: str | None = None,
    gpus: int | None = None,
    triton_version: str | None = None,
    patches: Names = (),
    fail_on: str | None = None,
    settings: StrPath | None = None,
) -> CheckReport:
    """Checks a deployment as `stallproof check` does, settings file included."""
    from stallproof.commands.check.run import accepted, examine, settings_for
    from stallproof.spec.inputs.settings import Settings
    from stallproof.spec.results.findings import Level

    if not paths:
        raise InputError("name at least one path to check")
    if fail_on is not None and fail_on not in list(Level):
        raise InputError(f"unknown level {fail_on!r} for fail_on: choose from {', '.join(Level)}")
    flags = Settings(
        server_args=server_args,
        gpus=gpus,
        triton_version=triton_version,
        patches=_names(patches),
        fail_on=Level(fail_on) if fail_on else None,
    )
    given = [Path(path) for path in paths]
    merged = settings_for(given, flags, None if settings is None else Path(settings))
    return accepted(examine(given, merged), merged)


def assert_clean(*paths: StrPath, **options: Unpack[CheckOptions]) -> None:
    """Raises AssertionError, with the text report, wherever `stallproof check` would exit 1 or 3."""
    __tracebackhide__ = True  # pytest then points at the user's line
    from stallproof.reports.formats.text.terminal import plain, report_lines

    report = check(*paths, **options)
    if report.exit_code:
        raise AssertionError("\n" + plain(report_lines(report, width=100)))


def simulate(file: StrPath, *, patches: Names | None = None, triton_version: str | None = None) -> Run:
    """Runs a scenario file. `patches` and `triton_version` replace the file's own."""
    from stallproof.checks.harness import simulator
    from stallproof.readers.scenario import read_scenario

    scenario = read_scenario(Path(file))
    behaviour = scenario.behaviour
    if patches is not None:
        behaviour = replace(behaviour, patches=parse_patches(_names(patches)))
    if triton_version is not None:
        behaviour = replace(behaviour, release=parse_release(triton_version))
    try:
        if behaviour == scenario.behaviour:
            return simulator.simulate(scenario)
        return simulator.simulate_as_far_as_it_fits(replace(scenario, behaviour=behaviour))
    except InputError as error:
        raise InputError(error.cause, str(file)) from None


def verify(
    *,
    patches: Names | None = None,
    properties: Names = (),
    engines: Names = (),
    allocator: Allocator | None = None,
    seed: int = 0,
    budget: float | None = None,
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
    )


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
