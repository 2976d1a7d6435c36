"""Walks a folder once, and keeps the little that can matter. Paths are plain strings here, since a tree can be huge."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from stallproof.readers.file_kinds import CONFIG, FileKind, kind_of
from stallproof.readers.files import shown
from stallproof.spec.errors import MAX_NESTING, LimitError

_NOT_OURS = frozenset({"node_modules", "__pycache__", "site-packages"})


class Exclusions:
    """A glob matches a name, or a path from the root, from the working directory or from a path given."""

    def __init__(self, globs: Sequence[str], bases: Sequence[Path]) -> None:
        self.globs = [glob.removeprefix("./").rstrip("/") for glob in globs]
        # `**/` also stands for no folder at all.
        self.globs += [glob.replace("**/", "") for glob in self.globs if "**/" in glob]
        self.bases = bases

    def __call__(self, path: Path | str) -> bool:
        if not self.globs:
            return False
        path = Path(path)
        spellings = {path.name, path.as_posix()}
        if any(fnmatchcase(up.as_posix(), glob) for glob in self.globs if glob.startswith("/") for up in path.parents):
            return True
        for base in self.bases:
            if path.is_relative_to(base):
                inside = path.relative_to(base)
                spellings.update(each.as_posix() for each in (inside, *inside.parents) if each.name)
        return any(fnmatchcase(spelling, glob) for spelling in spellings for glob in self.globs)


@dataclass
class ScannedTree:
    files: dict[str, list[tuple[str, FileKind]]] = field(default_factory=dict)  # by folder, each with its path
    near_models: dict[str, None] = field(default_factory=dict)  # folders that may have a model as a child
    warnings: list[str] = field(default_factory=list)


def scan(top: Path, excluded: Callable[[str], bool]) -> ScannedTree:
    """Links are walked last, so that a folder is known by its own name where it has one in the tree."""
    found = ScannedTree()
    seen: set[str] = set()
    waiting = deque([(str(top), os.path.realpath(top), 0)])
    while waiting:
        folder, real, depth = waiting.popleft()
        if real in seen:
            continue
        seen.add(real)
        if depth > MAX_NESTING:
            raise LimitError(f"past the nesting limit of {MAX_NESTING} levels of folders", shown(top))
        files, may_be_model = [], False
        for entry in _entries(folder, found.warnings):
            name = entry.name
            if name[0] == "." or name in _NOT_OURS:
                continue
            is_link = entry.is_symlink()
            if is_link and name != CONFIG and not _can_follow(entry.path, real, found.warnings):
                continue
            if name != CONFIG and entry.is_dir():
                may_be_model |= name.isdecimal() or name == "configs"
                if excluded(entry.path):
                    continue
                if is_link:
                    found.near_models[folder] = None
                    waiting.append((entry.path, os.path.realpath(entry.path), depth + 1))
                else:
                    waiting.appendleft((entry.path, f"{real}/{name}", depth + 1))
            elif kind := kind_of(name):
                may_be_model |= kind is FileKind.CONFIG
                files.append((entry.path, kind))
        if files:
            found.files[folder] = files
        if may_be_model and depth:
            found.near_models[folder.rpartition(os.sep)[0] or os.sep] = None
    return found


def _entries(folder: str, warnings: list[str]) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        warnings.append(f"{shown(Path(folder))}: the folder cannot be read, and was not checked")
        return []


def _can_follow(link: str, real_parent: str, warnings: list[str]) -> bool:
    try:
        loops = Path(real_parent).is_relative_to(os.path.realpath(link, strict=True))
    except FileNotFoundError:
        return False
    except OSError:
        loops = True
    if loops:
        warnings.append(f"{shown(Path(link))}: a link loop, which was not followed")
    return not loops
