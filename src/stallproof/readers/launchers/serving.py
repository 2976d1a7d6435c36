"""Decides which of the checked models each launch serves, and with what."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from stallproof.readers.discovery import Layout, RepositoryFolder
from stallproof.readers.files import absolute, shown
from stallproof.readers.launchers.containers import Launch
from stallproof.readers.launchers.find import LIMITER_FLAG, find_launches
from stallproof.readers.launchers.flags import LaunchFlags, flags_of
from stallproof.readers.launchers.helm.charts import CHART_FILE
from stallproof.readers.launchers.images import nearest
from stallproof.readers.launchers.words import Word, readable, unknowns_in
from stallproof.readers.unread import text_or_nothing
from stallproof.spec.errors import MAX_INSTANCES, InputError
from stallproof.spec.results.servers import Place
from stallproof.spec.triton.releases import Release, parse_release


@dataclass(frozen=True)
class Serving:
    """What one launcher states, and the models that it loads."""

    place: Place
    flags: LaunchFlags
    flags_from: Place | None
    release: Release | None
    release_from: Place | None
    gpus: int | None
    gpus_from: Place | None
    repositories: tuple[RepositoryFolder, ...]
    notes: tuple[str, ...]
    may_load: tuple[RepositoryFolder, ...] = ()  # those here that a repository which leads nowhere could stand for
    is_unread: bool = False


def servings_in(layout: Layout, files: Mapping[Path, Path]) -> list[Serving]:
    """A launch whose command was not found counts only for models that no other launch serves.

    One whose file cannot be read, and speaks of the rate limiter, may still load the others.
    """
    found = [_serving(launch, layout) for launch in find_launches(files)]
    found = [each for each in found if _is_given(each.place, layout) or _checked(each)]
    started = [each for each in found if each.flags_from]
    served = {path for each in started for path in _checked(each)}
    kept = []
    for each in found:
        if each.flags_from or not started or _checked(each) - served:
            kept.append(each)
        elif each.is_unread and LIMITER_FLAG in text_or_nothing(Path(each.place.file)):
            kept.append(replace(each, repositories=(), may_load=(*each.repositories, *each.may_load)))
    return kept


def _checked(serving: Serving) -> set[Path]:
    return {site.folders[name].path for site in serving.repositories for name in site.checked}


def _is_given(place: Place, layout: Layout) -> bool:
    """A launcher in a folder above the paths counts only where it leads to them. A file of a chart brings the chart."""
    file = absolute(Path(place.file))
    charts = [path.parent for path in layout.named_files if (path.parent / CHART_FILE).is_file()]
    return any(file.is_relative_to(path) for path in (*layout.given, *charts))


def _serving(launch: Launch, layout: Layout) -> Serving:
    notes = list(launch.notes)
    repositories, may_load = _repositories(launch, layout, notes)
    gpus = launch.gpus if launch.gpus and launch.gpus.isdecimal() and len(launch.gpus) < 6 else None
    gpus = gpus if gpus and int(gpus) <= MAX_INSTANCES else None
    if launch.gpus and not gpus:
        notes.append(f"its number of GPUs, {readable(launch.gpus)}, is not known")
    if not launch.flags_from:
        notes.append("the command that starts it was not found")
    elif unknown := unknowns_in(*launch.flags):
        notes.append(f"its flags hold {', '.join(f'${{{name}}}' for name in unknown)}, which the files do not give")
    release = _release(launch.release)
    return Serving(
        place=launch.place,
        flags=flags_of(launch.flags) if launch.flags_from else replace(flags_of(launch.flags), shown=()),
        flags_from=launch.flags_from,
        release=release,
        release_from=launch.release.place if release and launch.release else None,
        gpus=int(gpus) if gpus else None,
        gpus_from=gpus.place if gpus else None,
        repositories=tuple(repositories),
        notes=tuple(notes),
        may_load=tuple(may_load),
        is_unread=launch.is_unread,
    )


def _release(number: Word | None) -> Release | None:
    with suppress(InputError):
        return parse_release(number) if number else None
    return None


def _repositories(
    launch: Launch, layout: Layout, notes: list[str]
) -> tuple[list[RepositoryFolder], list[RepositoryFolder]]:
    """Those that it loads, and those that it may. One that leads nowhere is the tree's own, if that has just one."""
    resolved = [(written, _models_in(folders, layout)) for written, folders in launch.repositories]
    loaded = [site for _, site in resolved if site]
    lost = [readable(written) for written, site in resolved if not site]
    if (resolved and not lost) or not _is_given(launch.place, layout):
        return loaded, []
    near = nearest(((path, site) for path, site in layout.sites.items()), absolute(Path(launch.place.file)))
    near = [site for site in near if not site.embedded] or near
    named = ", ".join(filter(None, lost)) or "its repository"
    if len(near) == 1 and not loaded:
        notes.append(f"{named} is taken to be {shown(near[0].path)}, the only repository here")
        return near, []
    notes += [f"{named} leads to no folder here"] if near else []
    return loaded, [site for site in near if site not in loaded]


def _models_in(folders: Sequence[Path], layout: Layout) -> RepositoryFolder | None:
    """The repository that these folders make together, the first over the others. Each holds models, or is one."""
    parts = []
    for folder in folders:
        if site := layout.repository_at(folder):
            parts.append(site)
        elif (home := layout.repository_at(folder.parent)) and folder.name in home.folders:
            only = {folder.name: home.folders[folder.name]}
            parts.append(RepositoryFolder(home.path, only, checked=home.checked & only.keys()))
    if len(parts) < 2:
        return parts[0] if parts else None
    models = {name: model for part in reversed(parts) for name, model in part.folders.items()}
    checked = {name for part in parts for name in part.checked if models[name] == part.folders[name]}
    return RepositoryFolder(parts[0].path, models, frozenset().union(*(part.unread for part in parts)), checked)
