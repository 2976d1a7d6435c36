"""Finds the model repositories, and the files that may hold queries, under the paths given.

A *model folder* has a config, or a numbered version folder with a file that a backend would load. A *repository* is a
folder that holds model folders. It is *named* if the user gave its path: only then is it known to be complete. Of its
models, those under the paths given are *checked*, and the others are read because the checked ones may call them.
"""

import os
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from stallproof.readers.files import absolute, shown
from stallproof.readers.monitoring.files import SUFFIXES
from stallproof.spec.errors import MAX_MODELS, MAX_NESTING, InputError, LimitError

CONFIG = "config.pbtxt"
# The files by which Triton picks a backend, in the order in which it tries them.
BACKEND_FILES = {
    "model.savedmodel": "tensorflow",
    "model.graphdef": "tensorflow",
    "model.plan": "tensorrt",
    "model.onnx": "onnxruntime",
    "model.xml": "openvino",
    "model.pt": "pytorch",
    "model.pt2": "pytorch",
    "model.py": "python",
}
_NOT_OURS = ("node_modules", "__pycache__", "site-packages")
_VERSION = re.compile(r"0|[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class ModelFolder:
    name: str
    path: Path
    config: Path | None
    versions: tuple[int, ...]  # newest first


@dataclass
class RepositoryFolder:
    """One repository."""

    path: Path
    folders: dict[str, ModelFolder]
    unread: frozenset[str] = frozenset()
    checked: set[str] = field(default_factory=set)
    named: bool = False  # given as the repository itself, so that it is as the server sees it


@dataclass
class Layout:
    sites: dict[Path, RepositoryFolder] = field(default_factory=dict)
    query_files: dict[Path, Path] = field(default_factory=dict)  # by real path
    named_files: set[Path] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)


def find_layout(paths: Sequence[Path], exclude: Sequence[str], config_name: str | None) -> Layout:
    """A glob of `exclude` matches a name, or a path from the root, from the working directory or from a path given."""
    walk = _FolderWalk(exclude, [Path.cwd(), *map(absolute, paths)], config_name)
    for path in paths:
        walk.given(absolute(path))
    walk.found.sites = {path: site for path, site in sorted(walk.found.sites.items()) if site.checked}
    return walk.found


class _FolderWalk:
    def __init__(self, exclude: Sequence[str], bases: Sequence[Path], config_name: str | None) -> None:
        self.globs = [glob.removeprefix("./").rstrip("/") for glob in exclude]
        # `**/` also stands for no folder at all.
        self.globs += [glob.replace("**/", "") for glob in self.globs if "**/" in glob]
        self.bases = bases
        self.config_name = config_name
        self.found = Layout()
        self.listings: dict[Path, dict[str, bool]] = {}
        self.models = 0

    def excluded(self, path: Path) -> bool:
        if not self.globs:
            return False
        spellings = {path.name, path.as_posix()}
        if any(fnmatchcase(up.as_posix(), glob) for glob in self.globs if glob.startswith("/") for up in path.parents):
            return True
        for base in self.bases:
            if path.is_relative_to(base):
                inside = path.relative_to(base)
                spellings.update(each.as_posix() for each in (inside, *inside.parents) if each.name)
        return any(fnmatchcase(spelling, glob) for spelling in spellings for glob in self.globs)

    def listing(self, folder: Path) -> dict[str, bool]:
        """Each name that is not hidden, and whether it is a folder. Empty for a folder that cannot be read."""
        if folder not in self.listings:
            try:
                with os.scandir(folder) as entries:
                    names = sorted(entry.name for entry in entries if not entry.name.startswith("."))
            except OSError:
                names = []
            self.listings[folder] = {name: os.path.isdir(f"{folder}/{name}") for name in names}  # noqa: PTH112
        return self.listings[folder]

    def model_at(self, path: Path, beside_models: bool = False) -> ModelFolder | None:
        entries = self.listing(path)
        numbered = [name for name, is_folder in entries.items() if is_folder and _VERSION.fullmatch(name)]
        chosen = f"{self.config_name}.pbtxt"
        config = path / CONFIG if CONFIG in entries else None
        if self.config_name and chosen in self.listing(path / "configs"):
            config = path / "configs" / chosen
        only_versions = beside_models and numbered and len(numbered) == len(entries)
        if config or only_versions or any(self.listing(path / name).keys() & BACKEND_FILES for name in numbered):
            versions = tuple(sorted(map(int, numbered), reverse=True))
            return ModelFolder(os.fsencode(path.name).decode(errors="replace"), path, config, versions)
        return None

    def site_at(self, path: Path) -> RepositoryFolder | None:
        if path not in self.found.sites:
            children = [path / name for name in self.subfolders(path)]
            kept = [child for child in children if not self.excluded(child) and not self.excluded(child / CONFIG)]
            # A folder that cannot be read may be a model, which must not pass unseen.
            closed = [ModelFolder(each.name, each, each / CONFIG, ()) for each in kept if not _can_list(each)]
            if not any(self.model_at(child) for child in kept):
                return None
            models = [model for child in kept if (model := self.model_at(child, beside_models=True))] + closed
            self.add_site(path, models, frozenset(child.name for child in children))
        return self.found.sites[path]

    def add_site(
        self, path: Path, models: Sequence[ModelFolder], present: frozenset[str] = frozenset()
    ) -> RepositoryFolder:
        self.models += len(models)
        if self.models > MAX_MODELS:
            raise LimitError(f"past the limit of {MAX_MODELS:,} models: check a part, or use --exclude", shown(path))
        folders = {model.name: model for model in models}
        self.found.sites[path] = RepositoryFolder(path, folders, present - folders.keys())
        return self.found.sites[path]

    def given(self, path: Path) -> None:
        try:
            path.stat()
        except OSError as error:
            cause = "no such file or folder" if isinstance(error, FileNotFoundError) else str(error.strerror).lower()
            raise InputError(cause, shown(path)) from None
        if path.is_dir() and not _can_list(path):
            raise InputError("cannot be read: permission denied", shown(path))
        if self.excluded(path):
            self.found.warnings.append(f"{shown(path)} is excluded, and was not checked")
        elif not path.is_dir():
            self.given_file(path)
        elif model := self.model_at(path):
            self.one_model(model)
            self.tree(path)
        elif _VERSION.fullmatch(path.name) and not self.site_at(path) and (model := self.model_at(path.parent)):
            self.one_model(model)
        elif self.tree(path) == [path]:
            self.name_repository(self.found.sites[path])

    def given_file(self, path: Path) -> None:
        if ".pbtxt" in path.name:
            home = self.model_at(path.parent.parent if path.parent.name == "configs" else path.parent)
            if home and home.config == path:
                self.one_model(home)
            elif home and (home.versions or path.parent != home.path):
                siblings = self.site_at(home.path.parent)
                others = siblings.folders | {home.name: home} if siblings else {home.name: home}
                others[home.name] = ModelFolder(home.name, home.path, path, home.versions)
                self.found.sites[path] = RepositoryFolder(path, others, checked={home.name})
            else:
                name = path.name.partition(".pbtxt")[0] or path.parent.name
                self.add_site(path, [ModelFolder(name, path, path, ())]).checked.add(name)
        elif path.suffix == ".py":
            if home := next(filter(None, map(self.model_at, path.parents)), None):
                self.one_model(home)
        else:
            self.found.named_files.add(self.found.query_files.setdefault(path.resolve(), path))

    def one_model(self, model: ModelFolder) -> None:
        site = self.site_at(model.path.parent) or self.add_site(model.path.parent, [model])
        site.folders[model.name] = model
        site.checked.add(model.name)

    def tree(self, top: Path) -> list[Path]:
        """Walks a folder, links last, and gives the repositories that it holds."""
        repositories = []
        seen: set[Path] = set()
        waiting = deque([top])
        while waiting:
            folder = waiting.popleft()
            if (real := folder.resolve()) in seen:
                continue
            seen.add(real)
            if len(folder.parts) - len(top.parts) > MAX_NESTING:
                raise LimitError(f"past the nesting limit of {MAX_NESTING} levels of folders", shown(top))
            if not _can_list(folder):
                self.found.warnings.append(f"{shown(folder)}: the folder cannot be read, and was not checked")
            if site := self.site_at(folder):
                site.checked.update(site.folders)
                repositories.append(folder)
            deeper = set(self.subfolders(folder))
            for name, is_folder in self.listing(folder).items():
                child = folder / name
                if name in _NOT_OURS or self.excluded(child) or self.is_bad_link(child, real):
                    continue
                if name in deeper:
                    (waiting.append if child.is_symlink() else waiting.appendleft)(child)
                elif not is_folder and name.lower().endswith(SUFFIXES):
                    self.add_query_file(child)
        return repositories

    def subfolders(self, folder: Path) -> list[str]:
        """Those that can hold models, which a model's own versions and configs do not."""
        is_model = self.model_at(folder, beside_models=folder.parent in self.found.sites) is not None
        names = (name for name, is_folder in self.listing(folder).items() if is_folder)
        return [name for name in names if not (is_model and (name == "configs" or _VERSION.fullmatch(name)))]

    def name_repository(self, site: RepositoryFolder) -> None:
        site.named = True
        for name in sorted(site.unread):
            if not self.excluded(site.path / name) and not self.excluded(site.path / name / CONFIG):
                cause = "it has no config and no model file, and Triton takes every folder for a model"
                self.found.warnings.append(f"{shown(site.path / name)} was passed over: {cause}")

    def is_bad_link(self, path: Path, real_parent: Path) -> bool:
        if not path.is_symlink() or path.name == CONFIG:
            return False
        try:
            loops = real_parent.is_relative_to(os.path.realpath(path, strict=True))
        except FileNotFoundError:
            return True
        except OSError:
            loops = True
        if loops:
            self.found.warnings.append(f"{shown(path)}: a link loop, which was not followed")
        return loops

    def add_query_file(self, path: Path) -> None:
        real = path.resolve()
        if real not in self.found.query_files or (real == path and not self.found.named_files):
            self.found.query_files[real] = path


def _can_list(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK)
