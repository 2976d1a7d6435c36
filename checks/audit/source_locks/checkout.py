"""Finding and parsing the C++ of a Triton core checkout."""

import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from tree_sitter import Node

from stallproof.checks.audit.source_locks.calls import LOCKING_CODE
from stallproof.checks.audit.source_locks.preprocess import preprocess
from stallproof.checks.audit.source_locks.program import Unfollowed, parse_errors
from stallproof.checks.audit.source_locks.scope import SCHEDULER_PARTS, is_scheduler_file
from stallproof.checks.audit.source_locks.syntax import parse
from stallproof.spec.errors import MAX_FILE_BYTES, InputError, LimitError

_SUFFIXES = (".h", ".hpp", ".cc", ".cpp")


@dataclass
class Checkout:
    trees: dict[str, Node] = field(default_factory=dict)
    macros: dict[str, str] = field(default_factory=dict)
    gaps: list[Unfollowed] = field(default_factory=list)


def read_checkout(directory: Path) -> Checkout:
    checkout = Checkout()
    try:
        root = _source_folder(directory)
        for path in _source_files(root):
            _add(checkout, path, path.relative_to(directory).as_posix())
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.", str(error.filename or directory)) from error
    found = {PurePosixPath(file).stem for file in checkout.trees if file.endswith((".cc", ".cpp"))}
    for name in SCHEDULER_PARTS:
        if name not in found:
            missing = (root / f"{name}.cc").relative_to(directory).as_posix()
            checkout.gaps.append(Unfollowed(missing, 0, "this part of the scheduler is missing"))
    return checkout


def _source_folder(directory: Path) -> Path:
    if not directory.is_dir():
        raise InputError("is not a folder. Give --source a checkout of triton-inference-server/core.", str(directory))
    for folder in (directory / "src", directory):
        if any((folder / f"{name}.cc").is_file() for name in SCHEDULER_PARTS):
            return folder
    raise InputError(
        "holds no Triton scheduler source, such as src/rate_limiter.cc. "
        "Give --source a checkout of triton-inference-server/core.",
        str(directory),
    )


def _source_files(root: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise error

    paths = []
    for folder, subfolders, names in os.walk(root, onerror=refuse):
        subfolders[:] = [name for name in subfolders if name != "test" and not name.startswith(".")]
        # The stub defines the whole C API a second time, with empty bodies.
        paths += [Path(folder, name) for name in names if name.endswith(_SUFFIXES) and "_stub." not in name]
    return sorted(path for path in paths if path.is_file())


def _add(checkout: Checkout, path: Path, file: str) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise LimitError(f"is past the limit of {MAX_FILE_BYTES // 2**20} MiB a file.", str(path))
    source = preprocess(path.read_bytes().decode(errors="replace"))
    checkout.trees[file] = parse(source.text)
    checkout.macros.update(source.macros)
    if is_scheduler_file(file):
        checkout.gaps += parse_errors(file, checkout.trees[file])
    for line, code in source.skipped.items():
        if LOCKING_CODE.search(code) or (is_scheduler_file(file) and "(" in code):
            checkout.gaps.append(Unfollowed(file, line, "only another build compiles this branch of an #if"))
