"""Lists what was read and found, with each linked file counted once."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from stallproof.readers.discovery import Layout
from stallproof.readers.files import absolute
from stallproof.spec.inputs.deployment import Model, Repository
from stallproof.spec.results.findings import Finding, ModelSummary, Undecided

Item = TypeVar("Item", Finding, Undecided)


def _is_linked(file: str) -> bool:
    return Path(os.path.realpath(file)) != absolute(Path(file))


def once_a_file(items: Iterable[Item]) -> tuple[Item, ...]:
    """Drops what only repeats another item through a link."""
    listed = list(items)
    first_files: dict[object, str] = {}
    for item in sorted(listed, key=lambda item: _is_linked(item.file)):
        first_files.setdefault(_identity(item), item.file)
    return tuple(item for item in listed if first_files[_identity(item)] == item.file)


def _identity(item: Finding | Undecided) -> object:
    what = (item.rule, item.subject) if isinstance(item, Finding) else item.id
    return os.path.realpath(item.file), item.line, what, item.models[1:]


def summaries(layout: Layout, repositories: Sequence[Repository], paths: Sequence[Path]) -> dict[str, ModelSummary]:
    """By name, or by path where names collide."""
    found: dict[tuple[str, str], tuple[Path, Model]] = {}
    for site, repository in zip(layout.sites.values(), repositories, strict=True):
        for name in sorted(repository.reached):
            folder, model = site.folders[name], repository.models[name]
            source = folder.config or folder.path
            # A server does serve a linked folder under each of its names.
            key = (os.path.realpath(source), name if site.named else Path(os.path.realpath(folder.path)).name)
            if key not in found or not _is_linked(str(source)):
                found[key] = (source if source == site.path else folder.path, model)
    uses = Counter(model.name for _, model in found.values())
    top = os.path.commonpath([*map(absolute, paths), *(path.parent for path, _ in found.values())]) if found else ""
    return {
        model.name if uses[model.name] == 1 else path.relative_to(top).as_posix(): _summary(model)
        for path, model in found.values()
    }


def _summary(model: Model) -> ModelSummary:
    counts = {len(variant.config.instances) for gpus in model.variants for variant in model.loadable(gpus)}
    instances = counts.pop() if len(counts) == 1 and not model.opaque else None
    return ModelSummary(model.file, instances, model.callees, len(model.unresolved))
