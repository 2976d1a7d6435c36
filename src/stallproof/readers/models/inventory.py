"""Lists what was read and found, with each linked file counted once."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from stallproof.readers.discovery import RepositoryFolder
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


def summaries(read: Iterable[tuple[RepositoryFolder, Repository]], paths: Sequence[Path]) -> dict[str, ModelSummary]:
    """By name, or by path where names collide."""
    found: dict[tuple[str, str], tuple[Path, Model]] = {}
    counts: dict[tuple[str, str], set[int | None]] = defaultdict(set)  # under each server that loads it
    for site, repository in read:
        for name in sorted(repository.reached):
            folder, model = site.folders[name], repository.models[name]
            source = folder.config or folder.path
            # A server does serve a linked folder under each of its names.
            key = (os.path.realpath(source), name if site.named else Path(os.path.realpath(folder.path)).name)
            counts[key].add(_instances(model))
            if key not in found or not _is_linked(str(source)):
                found[key] = (source if source == site.path and not folder.text else folder.path, model)
    uses = Counter(model.name for _, model in found.values())
    top = os.path.commonpath([*map(absolute, paths), *(path.parent for path, _ in found.values())]) if found else ""
    return {
        model.name if uses[model.name] == 1 else path.relative_to(top).as_posix(): ModelSummary(
            model.file, counts[key].pop() if len(counts[key]) == 1 else None, model.callees, len(model.unresolved)
        )
        for key, (path, model) in found.items()
    }


def _instances(model: Model) -> int | None:
    counts = {len(variant.config.instances) for gpus in model.variants for variant in model.loadable(gpus)}
    return counts.pop() if len(counts) == 1 and not model.opaque else None
