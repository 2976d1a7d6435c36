"""Finds the model repositories, and the other files that can matter, under the paths given.

A *model folder* has a config, or a numbered version folder with a file that a backend would load. A *site* is a
repository: a folder that holds model folders. It is *named* if the user gave its path: only then is it known to be
complete. Of its models, those under the paths given are *checked*, and the others are read because the checked ones may
call them.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from stallproof.readers.file_kinds import CONFIG, CONFIG_TEMPLATE, FileKind, can_matter, kind_of
from stallproof.readers.files import STANDARD_INPUT, absolute, copies_of, shown
from stallproof.readers.tree_scan import Exclusions, scan
from stallproof.spec.errors import MAX_MODELS, InputError, LimitError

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
_VERSION = re.compile(r"0|[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class ModelFolder:
    name: str
    path: Path
    config: Path | None
    versions: tuple[int, ...]  # newest first
    text: str | None = None  # of a config that is only a part of its file

    @property
    def has_template(self) -> bool:
        """Whether the config's file is named as one that is filled in before it is served."""
        return self.config is not None and bool(CONFIG_TEMPLATE.search(self.config.name))


@dataclass
class RepositoryFolder:
    """One repository, or all those of one server."""

    path: Path
    folders: dict[str, ModelFolder]
    unread: frozenset[str] = frozenset()
    checked: set[str] = field(default_factory=set)
    named: bool = False  # given as the repository itself, so that it is as the server sees it
    embedded: bool = False  # `path` is a YAML file that holds the configs
    has_others: bool = False  # the server also loads a repository that is not here
    twins: Mapping[str, Path] = field(default_factory=dict)  # names that another repository of the server holds too


def find_layout(paths: Sequence[Path], exclude: Sequence[str], config_name: str | None) -> "Layout":
    layout = Layout([absolute(path) for path in paths], exclude, config_name)
    for path in layout.given:
        layout.add(path)
    layout.sites = {path: site for path, site in sorted(layout.known_sites.items()) if site.checked}
    return layout


class Layout:
    def __init__(self, given: Sequence[Path], exclude: Sequence[str], config_name: str | None) -> None:
        self.given = given
        self.excluded = Exclusions(exclude, [Path.cwd(), *given])
        self.config_name = config_name
        self.sites: dict[Path, RepositoryFolder] = {}  # those with a checked model
        self.known_sites: dict[Path, RepositoryFolder] = {}
        self.named_files: set[Path] = set()
        self.warnings: list[str] = []
        self._files: dict[Path, tuple[Path, FileKind]] = {}  # by real path
        self._listings: dict[Path, dict[str, bool]] = {}
        self._models = 0

    @property
    def files(self) -> dict[Path, FileKind]:
        return dict(self._files.values())

    def launcher_files(self) -> dict[Path, Path]:
        """Each file that may start a server, with its checkout. Those in the folders above a path are among them."""
        kinds = (FileKind.DOCUMENT, FileKind.DOCKERFILE, FileKind.SCRIPT, FileKind.MAKEFILE)
        found: dict[Path, Path] = {}
        for given in self.given:
            checkout = _checkout_of(given)
            found |= {
                path: checkout for path, kind in self.files.items() if kind in kinds and path.is_relative_to(given)
            }
            for folder in (above for above in given.parents if above.is_relative_to(checkout) and self.sites):
                for path in (folder / name for name, is_folder in self.listing(folder).items() if not is_folder):
                    if (
                        (kind := kind_of(path.name)) in kinds
                        and not self.excluded(path)
                        and can_matter(str(path), kind)
                    ):
                        found[path] = checkout
        return found

    def repository_at(self, path: Path) -> RepositoryFolder | None:
        """Also one outside the paths given, whose models are then siblings."""
        real = os.path.realpath(path)
        linked = (site for site in self.sites.values() if os.path.realpath(site.path) == real)
        return self.sites.get(path) or next(linked, None) or (None if self.excluded(path) else self.site_at(path))

    def with_config_name(self, site: RepositoryFolder, name: str | None) -> RepositoryFolder:
        """The site as a server with this --model-config-name sees it."""

        def chosen(model: ModelFolder) -> ModelFolder:
            is_usual = model.config is None or model.config.name == CONFIG or model.has_template
            if is_usual and f"{name}.pbtxt" in self.listing(model.path / "configs"):
                return replace(model, config=model.path / "configs" / f"{name}.pbtxt")
            return model

        return replace(site, folders={key: chosen(model) for key, model in site.folders.items()}) if name else site

    def listing(self, folder: Path) -> dict[str, bool]:
        """Each name that is not hidden, and whether it is a folder. Empty for a folder that cannot be read."""
        if folder not in self._listings:
            try:
                with os.scandir(folder) as entries:
                    found = [(entry.name, _is_folder(entry)) for entry in entries if not entry.name.startswith(".")]
            except (OSError, ValueError):
                found = []
            self._listings[folder] = dict(sorted(found))
        return self._listings[folder]

    def model_at(self, path: Path, beside_models: bool = False) -> ModelFolder | None:
        entries = self.listing(path)
        numbered = [name for name, is_folder in entries.items() if is_folder and _VERSION.fullmatch(name)]
        configs = [CONFIG] if CONFIG in entries else [name for name in entries if CONFIG_TEMPLATE.fullmatch(name)]
        config = path / configs[0] if configs else None
        if self.config_name and (chosen := f"{self.config_name}.pbtxt") in self.listing(path / "configs"):
            config = path / "configs" / chosen
        only_versions = beside_models and numbered and len(numbered) == len(entries)
        if config or only_versions or any(self.listing(path / name).keys() & BACKEND_FILES for name in numbered):
            versions = tuple(sorted(map(int, numbered), reverse=True))
            return ModelFolder(os.fsencode(path.name).decode(errors="replace"), path, config, versions)
        return None

    def site_at(self, path: Path) -> RepositoryFolder | None:
        if path not in self.known_sites:
            children = [path / name for name in self.subfolders(path)]
            kept = [child for child in children if not self.excluded(child) and not self.excluded(child / CONFIG)]
            kept = [child for child in kept if not self.is_excluded_template(child)]
            if not any(self.model_at(child) for child in kept):
                return None
            # A folder that cannot be read may be a model, which must not pass unseen.
            closed = [ModelFolder(each.name, each, each / CONFIG, ()) for each in kept if not _can_list(each)]
            models = [model for child in kept if (model := self.model_at(child, beside_models=True))] + closed
            models += [replace(m, name=copy.name, config=copy / CONFIG) for m in models for copy in copies_of(m.path)]
            self.add_site(path, models, frozenset(child.name for child in children))
        return self.known_sites[path]

    def is_excluded_template(self, path: Path) -> bool:
        model = self.model_at(path) if self.excluded.globs else None
        return bool(model and model.config and model.has_template and self.excluded(model.config))

    def add_site(
        self, path: Path, models: Sequence[ModelFolder], present: frozenset[str] = frozenset()
    ) -> RepositoryFolder:
        self._models += len(models)
        if self._models > MAX_MODELS:
            raise LimitError(f"past the limit of {MAX_MODELS:,} models: check a part, or use --exclude", shown(path))
        folders = {model.name: model for model in models}
        self.known_sites[path] = RepositoryFolder(path, folders, present - folders.keys())
        return self.known_sites[path]

    def add(self, path: Path) -> None:
        if path == absolute(STANDARD_INPUT):
            self.add_named(path, FileKind.DOCUMENT)
            return
        try:
            path.stat()
        except OSError as error:
            cause = "no such file or folder" if isinstance(error, FileNotFoundError) else str(error.strerror).lower()
            raise InputError(cause, shown(path)) from None
        if path.is_dir() and not _can_list(path):
            raise InputError("cannot be read: permission denied", shown(path))
        if self.excluded(path):
            self.warnings.append(f"{shown(path)} is excluded, and was not checked")
        elif not path.is_dir():
            self.add_file(path)
        elif model := self.model_at(path):
            self.one_model(model)
            self.tree(path)
        elif _VERSION.fullmatch(path.name) and not self.site_at(path) and (model := self.model_at(path.parent)):
            self.one_model(model)
        elif self.tree(path) == [path]:
            self.name_repository(self.known_sites[path])

    def add_file(self, path: Path) -> None:
        if ".pbtxt" in path.name or kind_of(path.name) is FileKind.CONFIG:
            home = self.model_at(path.parent.parent if path.parent.name == "configs" else path.parent)
            if home and home.config == path:
                self.one_model(home)
            elif home and (home.versions or path.parent != home.path):
                siblings = self.site_at(home.path.parent)
                others = siblings.folders | {home.name: home} if siblings else {home.name: home}
                others[home.name] = ModelFolder(home.name, home.path, path, home.versions)
                self.known_sites[path] = RepositoryFolder(path, others, checked={home.name})
            else:
                name = path.name.partition(".pbtxt")[0] or path.parent.name
                self.add_site(path, [ModelFolder(name, path, path, ())]).checked.add(name)
        elif path.suffix == ".py" and (home := next(filter(None, map(self.model_at, path.parents)), None)):
            self.one_model(home)
        else:
            self.add_named(path, kind_of(path.name) or FileKind.DOCUMENT)

    def add_named(self, path: Path, kind: FileKind) -> None:
        self.named_files.add(self._files.setdefault(path.resolve(), (path, kind))[0])

    def one_model(self, model: ModelFolder) -> None:
        site = self.site_at(model.path.parent) or self.add_site(model.path.parent, [model])
        site.folders[model.name] = model
        site.checked.add(model.name)

    def tree(self, top: Path) -> list[Path]:
        """Adds what a folder holds, and gives its repositories."""
        scanned = scan(top, self.excluded)
        self.warnings += sorted(scanned.warnings)
        repositories = []
        for folder in sorted(map(Path, scanned.near_models)):
            if not self.is_within_a_model(folder, top) and (site := self.site_at(folder)):
                site.checked.update(site.folders)
                repositories.append(folder)
        for path, kind in sorted(self.that_matter(scanned.files, top), key=lambda pair: pair[0]):
            real = path.resolve()
            if real not in self._files or (real == path and not self.named_files):
                self._files[real] = path, kind
        return repositories

    def that_matter(
        self, files: Mapping[str, list[tuple[str, FileKind]]], top: Path
    ) -> Iterator[tuple[Path, FileKind]]:
        """Beside a model's weights, only configs and code can. The JSON there is the model's own data."""
        for folder, listed in files.items():
            if re.search(r"/(\d+|configs)(/|$)", folder) and self.is_within_a_model(Path(folder), top):
                listed = [(path, kind) for path, kind in listed if kind in (FileKind.CONFIG, FileKind.PYTHON)]
            yield from (
                (Path(path), kind) for path, kind in listed if can_matter(path, kind) and not self.excluded(path)
            )

    def is_within_a_model(self, folder: Path, top: Path) -> bool:
        """Whether it is, or is in, a model's version folder or its `configs`."""
        inner = (each for each in (folder, *folder.parents) if each != top and each.is_relative_to(top))
        return any(_is_models_own(each.name) and self.is_model(each.parent) for each in inner)

    def is_model(self, folder: Path) -> bool:
        return self.model_at(folder, beside_models=folder.parent in self.known_sites) is not None

    def subfolders(self, folder: Path) -> list[str]:
        """Those that can hold models, which a model's own versions and configs do not."""
        is_model = self.is_model(folder)
        names = (name for name, is_folder in self.listing(folder).items() if is_folder)
        return [name for name in names if not (is_model and _is_models_own(name))]

    def name_repository(self, site: RepositoryFolder) -> None:
        site.named = True
        for name in sorted(site.unread):
            if not self.excluded(site.path / name) and not self.excluded(site.path / name / CONFIG):
                cause = "it has no config and no model file, and Triton takes every folder for a model"
                self.warnings.append(f"{shown(site.path / name)} was passed over: {cause}")


def _is_models_own(name: str) -> bool:
    return name == "configs" or bool(_VERSION.fullmatch(name))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link loop
        return False


def _can_list(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK)


def _checkout_of(path: Path) -> Path:
    """The folder that holds `.git`, else the working directory if the path is in it, else the path's own folder."""
    folder = path if path.is_dir() else path.parent
    fallback = Path.cwd() if folder.is_relative_to(Path.cwd()) else folder
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), fallback)
