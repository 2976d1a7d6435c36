"""`--verbose`. Any module logs with `logging.getLogger(__name__).info(...)`, and this shows it."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from stallproof.reports.document.words import visible, visible_lines
from stallproof.spec.errors import InputError

_LOG = logging.getLogger("stallproof")


class _TimedLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"[{record.relativeCreated / 1000:6.2f} s] {visible(record.getMessage())}"


class _NoRepeats(logging.Filter):
    """A model's code is read again for each GPU count that is tried."""

    last = ""

    def filter(self, record: logging.LogRecord) -> bool:
        earlier, self.last = self.last, record.getMessage()
        return self.last != earlier


@contextmanager
def log_to_standard_error(wanted: bool) -> Iterator[None]:
    handler, level = logging.StreamHandler(sys.stderr), _LOG.level
    handler.setFormatter(_TimedLine())
    handler.addFilter(_NoRepeats())
    if wanted:
        _LOG.addHandler(handler)
        _LOG.setLevel(logging.INFO)
    try:
        yield
    except BaseException as error:
        if wanted and not isinstance(error, InputError | SystemExit):
            print(visible_lines(traceback.format_exc()), file=sys.stderr)
        raise
    finally:
        _LOG.removeHandler(handler)
        _LOG.setLevel(level)
