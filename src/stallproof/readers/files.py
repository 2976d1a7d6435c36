"""Reads users' files, within the limits."""

import codecs
import os
import stat
from pathlib import Path

from stallproof.spec.errors import MAX_FILE_BYTES, MAX_NESTING, InputError, LimitError

# UTF-32's mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def absolute(path: Path) -> Path:
    """Without `..`, and with links left as they are: a model is named after its link."""
    return Path(os.path.normpath(path.absolute()))


def shown(path: Path) -> str:
    """A path as reports show it: relative to the working directory where it lies below it."""
    text = str(absolute(path)).removeprefix(str(Path.cwd()).rstrip(os.sep) + os.sep)
    return os.fsencode(text).decode(errors="replace").replace(os.sep, "/")


def read_bytes(path: Path) -> bytes:
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
            raise InputError(f"this is {kind}, and a regular file is needed", shown(path))
        with path.open("rb") as file:
            data = file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES) + 1)
    except FileNotFoundError:
        raise InputError("its link is broken" if path.is_symlink() else "no such file", shown(path)) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", shown(path)) from None
    if len(data) > MAX_FILE_BYTES:
        raise LimitError(f"past the file size limit of {MAX_FILE_BYTES // 2**20} MiB", shown(path))
    return data


def marked_encoding(data: bytes) -> str | None:
    """The codec for a file with a byte order mark, or in UTF-16 without one. None for any other file."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if len(data) >= 4 and not any(data[1:4:2]) and all(data[0:4:2]):
        return "utf-16-le"
    if len(data) >= 4 and not any(data[0:4:2]) and all(data[1:4:2]):
        return "utf-16-be"
    return None


def too_deep(file: str, line: int | None = None) -> LimitError:
    return LimitError(f"past the nesting limit of {MAX_NESTING} levels", file, line)


def check_nesting(document: object, file: str) -> None:
    level = [document]
    for _ in range(MAX_NESTING):
        inner = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [value for values in inner for value in values if isinstance(value, dict | list)]
    if level:
        raise too_deep(file)
