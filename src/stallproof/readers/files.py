"""Reads users' files, within the limits."""

import json
import logging
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from stallproof.spec.errors import MAX_FILE_BYTES, MAX_NESTING, InputError, LimitError

log = logging.getLogger(__name__)
# Told of each file that is read, so that a command can refuse to write over it.
before_reading: ContextVar[Callable[[Path], None]] = ContextVar("before_reading", default=lambda path: None)
_stand_ins: ContextVar[Mapping[Path, bytes] | None] = ContextVar("stand_ins", default=None)
_copies: ContextVar[Mapping[Path, Path] | None] = ContextVar("copies", default=None)
STANDARD_INPUT = Path("-")


@contextmanager
def standing_in(contents: Mapping[Path, bytes]) -> Iterator[None]:
    """Within it, these paths read as these bytes: standard input, or files with an edit that is being tried."""
    token = _stand_ins.set({**(_stand_ins.get() or {}), **{absolute(path): data for path, data in contents.items()}})
    try:
        yield
    finally:
        _stand_ins.reset(token)


@contextmanager
def with_model_copies(originals: Mapping[Path, Path]) -> Iterator[None]:
    """Within it, each of these folders is taken to be a copy of its original. Its config must be stood in for."""
    token = _copies.set({absolute(copy): absolute(original) for copy, original in originals.items()})
    try:
        yield
    finally:
        _copies.reset(token)


def copies_of(folder: Path) -> list[Path]:
    return [copy for copy, original in (_copies.get() or {}).items() if original == folder]


def absolute(path: Path) -> Path:
    """Without `..`, and with links left as they are: a model is named after its link."""
    return Path(os.path.normpath(path.absolute()))


def shown(path: Path) -> str:
    """A path as reports show it: relative to the working directory where it lies below it."""
    text = str(absolute(path)).removeprefix(str(Path.cwd()).rstrip(os.sep) + os.sep)
    return os.fsencode(text).decode(errors="replace").replace(os.sep, "/")


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    if (stand_ins := _stand_ins.get()) and absolute(path) in stand_ins:
        return stand_ins[absolute(path)]
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
            raise InputError(f"this is {kind}, and a regular file is needed", shown(path))
        log.info("reading %s", path)
        before_reading.get()(path)
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = file.read(size + 1) if size <= limit else b""
    except FileNotFoundError:
        raise InputError("its link is broken" if path.is_symlink() else "no such file", shown(path)) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", shown(path)) from None
    if size > limit:
        raise LimitError(f"past the file size limit of {limit // 2**20} MiB", shown(path))
    return data


def decode(data: bytes, errors: str = "strict") -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark: what the JSON loader makes of bytes."""
    return data.decode(json.detect_encoding(data), errors)


def too_deep(file: str, line: int | None = None) -> LimitError:
    return LimitError(f"past the nesting limit of {MAX_NESTING} levels", file, line)


def check_nesting(document: object, file: str) -> None:
    level, containers = [document], (dict, list)
    for _ in range(MAX_NESTING):
        inner = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, containers))
        level = [value for values in inner for value in values if isinstance(value, containers)]
    if level:
        raise too_deep(file)
