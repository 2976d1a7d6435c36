"""Writes files so that a reader sees the old text or the new, never part of one."""

import os
import re
import stat
from pathlib import Path

from stallproof.spec.errors import InputError

STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


def write_atomically(path: Path, text: str) -> None:
    """Keeps an existing file's mode, writes through a link, and makes missing folders."""
    data = text.encode(errors="backslashreplace")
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
        cause = "a part of the path is a file" if isinstance(error, FileExistsError) else error.strerror or str(error)
        raise InputError(f"cannot write it ({cause.lower()}): choose another path", str(path)) from None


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
