"""The many ways in which code adds a folder to `sys.path`."""

import os
from collections.abc import Callable
from pathlib import Path, PurePath

from stallproof.readers.calls.containers import iterate
from stallproof.readers.calls.machine import Machine
from stallproof.readers.calls.values import NONE, Arguments, LibraryName, Value, join, only, source_of

SYS = LibraryName("sys")
SYS_PATH = LibraryName("sys.path")


def add_folders(m: Machine, folders: Value, in_front: bool) -> Value:
    """A relative path starts from the server's working directory, which is not known."""
    m.events += 1
    added = []
    for atom in folders:
        folder = only((atom,))
        if isinstance(folder, str | PurePath) and Path(folder).is_absolute() and os.path.isdir(folder):  # noqa: PTH112
            added.append(Path(os.path.normpath(folder)))
        elif source_of(atom) != SYS_PATH.name:
            m.unknown_folder = True
    at = 0 if in_front else len(m.search_path)
    m.search_path[at:at] = [folder for folder in dict.fromkeys(added) if folder not in m.search_path]
    return NONE


def add_all(m: Machine, listed: Value, in_front: bool) -> Value:
    return add_folders(m, join(iterate(m, listed).values), in_front)


FUNCTIONS: dict[str, Callable[[Machine, Arguments], Value]] = {
    "sys.path.append": lambda m, a: add_folders(m, a.get(0), in_front=False),
    "sys.path.insert": lambda m, a: add_folders(m, a.get(1), in_front=True),
    "sys.path.extend": lambda m, a: add_all(m, a.get(0), in_front=False),
    "site.addsitedir": lambda m, a: add_folders(m, a.get(0, "sitedir"), in_front=False),
}
