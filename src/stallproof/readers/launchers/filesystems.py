"""Leads from a path that a launcher names, on its host or in its container, to the files of the checkout."""

import io
import os
import posixpath
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from stallproof.readers.files import absolute, decode, read_bytes
from stallproof.readers.launchers.words import Word, starts_unknown, unknowns_in


def text_of(path: Path) -> str:
    return io.StringIO(decode(read_bytes(path), "replace"), newline=None).read()


def joined(folder: str, path: str) -> str:
    """A path as seen from a working directory."""
    return path if starts_unknown(path) or "://" in path else posixpath.normpath(posixpath.join(folder, path))


@dataclass(frozen=True)
class HostFiles:
    """The checkout, seen from a launcher's folder. A launcher can be run from there, or from any folder above."""

    folder: Path
    checkout: Path

    def find(self, path: str) -> Path | None:
        if unknowns_in(path) or "\0" in path:
            return None
        direct = absolute(self.folder / path)
        tried = [direct]
        if direct.is_relative_to(self.folder):
            tried += (above / direct.relative_to(self.folder) for above in self.folder.parents)
        return next((each for each in tried if each.is_relative_to(self.checkout) and os.path.exists(each)), None)  # noqa: PTH110

    def sources(self, path: str) -> list[Path]:
        return [found] if (found := self.find(path)) else []

    def script(self, path: str) -> Path | Word | None:
        return found if (found := self.find(path)) and found.is_file() else None


class Mount(NamedTuple):
    """A volume, or what a `COPY` puts in an image."""

    target: str
    source: Path | Word | None  # a file's text where a manifest holds it; None for what is not in the checkout
    covers: bool = True  # a volume hides what was there, and a `COPY` adds to it


@dataclass(frozen=True)
class ContainerFiles:
    mounts: tuple[Mount, ...] = ()

    def with_volumes(self, volumes: list[Mount]) -> "ContainerFiles":
        return ContainerFiles((*self.mounts, *sorted(volumes, key=lambda volume: len(volume.target))))

    def at(self, path: str) -> list[Mount]:
        """What makes up this path, the last put there first: what stands at it, and what was put below it."""
        found = []
        wanted = PurePosixPath(path)
        for mount in reversed(self.mounts):
            if wanted.is_relative_to(mount.target):
                source = mount.source
                source = source / wanted.relative_to(mount.target) if isinstance(source, Path) else source
                if not isinstance(source, Path) or os.path.exists(source):  # noqa: PTH110
                    found.append(Mount(path, source, mount.covers))
                if mount.covers:
                    break
            elif PurePosixPath(mount.target).is_relative_to(wanted):
                found.append(mount)
        return found

    def sources(self, path: str) -> list[Path]:
        """The folders that stand at this path, or directly in it."""
        near = (mount for mount in self.at(path) if path in (mount.target, posixpath.dirname(mount.target)))
        return [mount.source for mount in near if isinstance(mount.source, Path)]

    def script(self, path: str) -> Path | Word | None:
        source = next((mount.source for mount in self.at(path) if mount.target == path), None)
        return None if isinstance(source, Path) and not source.is_file() else source
