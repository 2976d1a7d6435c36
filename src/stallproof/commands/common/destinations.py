"""Tests each file that a command will write before its work starts, and keeps it from replacing an input.

An input is a file that an argument names, or one that the command comes to read. An earlier report of ours that lies
in a checked folder is read too, and may be replaced.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from stallproof.readers.files import before_reading, shown
from stallproof.readers.own_output import OPENING_BYTES, is_own_output
from stallproof.reports.files import check_writable
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.settings import Settings

FileIdentity = tuple[int, int] | str


class _WouldReplaceInput(BaseException):
    """No reader may take this for a file that it cannot read, and go on."""


class Destinations:
    def __init__(self, named: Mapping[Path, str]) -> None:
        self._named = {_identity(path): name for path, name in named.items()}
        self._written: dict[FileIdentity, str] = {}
        self._read: set[FileIdentity] = set()

    def will_write(self, flag: str, path: Path) -> None:
        check_writable(path)
        if path.exists() and not path.is_file():
            return  # a device or a pipe loses nothing
        identity = _identity(path)
        other = self._named.get(identity) or self._written.setdefault(identity, flag)
        if other != flag:
            raise InputError(f"{flag} would overwrite {other}: name a new file", shown(path))
        if self.is_input(path):
            raise _refusal(flag, path)

    def will_report(self, settings: Settings) -> None:
        if settings.output:
            self.will_write("--output", Path(settings.output))
        if settings.save:
            check_writable(Path(settings.save), folder=True)

    def reading(self, path: Path) -> None:
        self._read.add(identity := _identity(path))
        if identity in self._written and not _is_ours(path):
            raise _WouldReplaceInput(_refusal(self._written[identity], path))

    def is_input(self, path: Path) -> bool:
        identity = _identity(path)
        return identity in self._named or (identity in self._read and not _is_ours(path))

    def is_taken(self, path: Path) -> bool:
        return self.is_input(path) or _identity(path) in self._written


_current: ContextVar[Destinations] = ContextVar("destinations")


def destinations() -> Destinations:
    """Those of the command that is running."""
    return _current.get(None) or Destinations({})


@contextmanager
def guarding_inputs(named: Mapping[Path, str]) -> Iterator[Destinations]:
    """`named` has each path among the command's arguments, with the argument's name."""
    guard = Destinations(named)
    guard_token, reading_token = _current.set(guard), before_reading.set(guard.reading)
    try:
        yield guard
    except _WouldReplaceInput as stop:
        raise stop.args[0] from None
    finally:
        _current.reset(guard_token)
        before_reading.reset(reading_token)


def _refusal(flag: str, path: Path) -> InputError:
    return InputError(f"this is one of the files being checked: give {flag} another", shown(path))


def _identity(path: Path) -> FileIdentity:
    """The same for every link to one file."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not (opening := file.read(OPENING_BYTES)).strip() or is_own_output(opening)
    except OSError:
        return False
