"""Sends a report to standard output or a file, in the chosen format."""

import importlib
import os
import sys
from pathlib import Path

from stallproof.reports.files import write_atomically
from stallproof.reports.kinds import Report
from stallproof.spec.errors import InputError

FORMAT_MODULES = {"json": "json"}


def emit(report: Report, report_format: str, output: Path | None, save: Path | None = None) -> None:
    if save is not None:
        from stallproof.reports.saved import save_counterexamples

        save_counterexamples(report, save)
    module = importlib.import_module(f"stallproof.reports.{FORMAT_MODULES.get(report_format, 'json')}")
    deliver(module.render(report), output)


def deliver(text: str, output: Path | None) -> None:
    if output is not None:
        write_atomically(output, text)
        return
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        # Python flushes again as it exits, which must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write the report to standard output: {error.strerror}") from None
