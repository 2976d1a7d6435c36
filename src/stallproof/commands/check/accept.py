"""Checks, and sets aside what the user accepts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stallproof.commands.check.run import accepted, examine
from stallproof.jobs.executor import Executor
from stallproof.readers.files import shown
from stallproof.readers.settings.baseline import baseline_text
from stallproof.reports.files import write_atomically
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.settings import Settings
from stallproof.spec.results.findings import CheckReport


def run_check(
    paths: Sequence[Path], settings: Settings, executor: Executor | None = None, new_baseline: Path | None = None
) -> CheckReport:
    """What is found and not accepted. With `new_baseline`, all that is found is written there, and so accepted."""
    output = Path(settings.output) if settings.output else None
    kept = new_baseline or settings.baseline
    if output and kept and output.resolve() == Path(kept).resolve():
        raise InputError("this is the baseline: give --output another file", shown(output))
    report = examine(paths, settings, executor, [path for path in (output, new_baseline) if path])
    if new_baseline:
        unaccepted = accepted(report, replace(settings, baseline=None))
        write_atomically(new_baseline, baseline_text(unaccepted, new_baseline))
        settings = replace(settings, baseline=str(new_baseline))
    return accepted(report, settings)
