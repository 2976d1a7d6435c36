"""Writes files so that a reader sees the old text or the new, never part of one."""

import errno
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from stallproof.spec.errors import InputError

STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


def write_atomically(path: Path, text: str | bytes) -> None:
    """Keeps an existing file's mode, writes through a link, and makes missing folders."""
    data = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
    try:
        if (descriptor := _descriptor_named(path)) is not None:
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif path.exists() and not path.is_file():
            path.write_bytes(data)  # a device or a pipe must not be replaced
        else:
            _replace(Path(os.path.realpath(path)), data)
    except BrokenPipeError:
        pass  # the reader has seen enough
    except OSError as error:
        raise _unwritable(path, error) from None


def check_writable(path: Path, folder: bool = False) -> None:
    """Raises the error that writing this file, or a file in this folder, would. It changes nothing."""
    if not folder and _descriptor_named(path) is not None:
        return
    try:
        for place in (path, *Path(os.path.realpath(path)).parents):
            with suppress(FileNotFoundError):
                mode = place.stat().st_mode
                if stat.S_ISDIR(mode) != (folder or place is not path):
                    raise _os_error(errno.EISDIR if stat.S_ISDIR(mode) else errno.ENOTDIR)
                if not os.access(place, os.W_OK):
                    raise _os_error(errno.EACCES)
                if not stat.S_ISREG(mode):  # a regular file is replaced by another, so its folder is tested too
                    return
    except OSError as error:
        raise _unwritable(path, error) from None


def _os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _unwritable(path: Path, error: OSError) -> InputError:
    in_a_file = isinstance(error, FileExistsError | NotADirectoryError)
    cause = "a part of the path is a file" if in_a_file else error.strerror or str(error)
    return InputError(f"cannot write it ({cause.lower()}): choose another path", str(path))


def _descriptor_named(path: Path) -> int | None:
    """Opening such a name anew would truncate a log that the shell appends to."""
    match = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,6})", path.as_posix())
    return int(match[1]) if match else STANDARD_STREAMS.get(path.as_posix())


def _replace(target: Path, data: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        mode = stat.S_IMODE(target.stat().st_mode)
        os.close(os.open(target, os.O_WRONLY))  # renaming would get past a read-only file
    except FileNotFoundError:
        mode = None
    draft = target.with_name(f".stallproof-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as stream:
            if mode is not None:
                draft.chmod(mode)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
