"""`--verbose`. Any module logs with `logging.getLogger(__name__).info(...)`, and this shows it."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from stallproof.reports.document.words import visible

_LOG = logging.getLogger("stallproof")


class _TimedLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"[{record.relativeCreated / 1000:6.2f} s] {visible(record.getMessage())}"


@contextmanager
def log_to_standard_error(wanted: bool) -> Iterator[None]:
    handler, level = logging.StreamHandler(sys.stderr), _LOG.level
    handler.setFormatter(_TimedLine())
    if wanted:
        _LOG.addHandler(handler)
        _LOG.setLevel(logging.INFO)
    try:
        yield
    finally:
        _LOG.removeHandler(handler)
        _LOG.setLevel(level)
