"""Reads the paths that a user gives into deployments.

A *deployment* is the models of one server, read with its release, flags and GPUs. Each of those comes from the
settings, else from the launcher that serves the models. A repository that two launchers start differently is in two
deployments, and the repositories of one server are in one.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from stallproof.readers.discovery import Layout, RepositoryFolder, find_layout
from stallproof.readers.file_kinds import CONFIG, CONTAINER_PROGRAMS, SERVER_PROGRAMS, FileKind, config_signs, kind_of
from stallproof.readers.files import absolute, shown
from stallproof.readers.models.draft import ReadContext
from stallproof.readers.models.repository import GPUS_TRIED, read_repository
from stallproof.readers.own_output import OPENING_BYTES, is_own_output
from stallproof.readers.server_args import ServerArgs, parse_server_args
from stallproof.readers.unread import UnreadFiles, line_of_config, text_or_nothing, unread_files
from stallproof.spec.errors import InputError, LimitError
from stallproof.spec.inputs.deployment import Repository
from stallproof.spec.inputs.settings import Settings
from stallproof.spec.results.servers import LaunchedServer
from stallproof.spec.triton.releases import parse_release

if TYPE_CHECKING:
    from stallproof.readers.launchers.serving import Serving


@dataclass
class ReadDeployment:
    site: RepositoryFolder
    reading: ReadContext
    repository: Repository
    launchers: list["Serving"] = field(default_factory=list)  # those that start it in this way
    # Those whose repository leads nowhere and may be this one, each with what the models would then be read with.
    possible_launchers: list[tuple["Serving", ReadContext]] = field(default_factory=list)


@dataclass
class UserFiles:
    layout: Layout
    reading: ReadContext  # as the settings alone give it; its notes and warnings are those of every deployment
    deployments: list[ReadDeployment] = field(default_factory=list)
    servers: list[LaunchedServer] = field(default_factory=list)
    unread: list[UnreadFiles] = field(default_factory=list)


def read_repositories(paths: Sequence[Path], settings: Settings) -> list[Repository]:
    """One for each deployment."""
    return [each.repository for each in read_user_files(paths, settings).deployments]


def read_user_files(paths: Sequence[Path], settings: Settings) -> UserFiles:
    release = None if settings.triton_version is None else parse_release(settings.triton_version)
    reading = ReadContext(settings, parse_server_args(settings.server_args or ""), release)
    found = UserFiles(find_layout(paths, settings.exclude, reading.flags.config_name), reading)
    config_parts = _add_embedded(found.layout)
    together = _named_by_flags(reading.flags, found.layout)
    served: set[Path] = set()
    servings = _servings(found.layout)
    for serving in servings:
        sites = _with_all_of(together, serving.repositories)
        served |= {site.folders[name].path for site in sites for name in site.checked}
        _add_server(found, serving, sites)
    for sites in (together, *([site] for site in found.layout.sites.values() if site not in together)):
        left = [
            replace(site, checked={n for n in site.checked if site.folders[n].path not in served}) for site in sites
        ]
        _add_deployments(found, left, reading)
    for serving in servings:
        for site in serving.may_load:
            deployment = next((each for each in found.deployments if each.site.path == site.path), None)
            if deployment:
                deployment.possible_launchers.append((serving, _as_launched(reading, serving)))
    models = [folder for each in found.deployments for folder in each.site.folders.values()]
    found.unread = unread_files(found.layout, models, list(_accounted_for(found)), config_parts)
    return found


def _servings(layout: Layout) -> list["Serving"]:
    files = {path: checkout for path, checkout in layout.launcher_files().items() if _may_describe_servers(path)}
    if not _may_start_triton(files):
        return []
    from stallproof.readers.launchers.serving import servings_in

    return servings_in(layout, files)


def _may_start_triton(files: Iterable[Path]) -> bool:
    """Spares loading the readers of launchers. One script may name the image that another runs."""
    is_named = is_run = False
    for path in files:
        text = text_or_nothing(path)
        names_it = bool(re.search(r"(?i)triton|--model-", text))
        is_named |= names_it
        if kind_of(path.name) in (FileKind.SCRIPT, FileKind.MAKEFILE):
            is_run |= any(word in text for word in (*SERVER_PROGRAMS, *CONTAINER_PROGRAMS, "--model-"))
        else:
            is_run |= names_it
    return is_named and is_run


def _may_describe_servers(path: Path) -> bool:
    """JSON counts only as a manifest. Our own reports and scenarios also hold flags and configs."""
    text = text_or_nothing(path)
    return (path.suffix != ".json" or '"apiVersion"' in text) and not is_own_output(text[:OPENING_BYTES].encode())


def _add_embedded(layout: Layout) -> dict[Path, int]:
    """Adds the configs that YAML files hold, and gives the line in each file of one that cannot be read."""
    parts: dict[Path, int] = {}
    for path in (
        path for path, kind in layout.files.items() if kind is FileKind.DOCUMENT and _may_describe_servers(path)
    ):
        if config_signs(text := text_or_nothing(path)):
            from stallproof.readers.embedded import embedded_configs

            try:
                site, lines = embedded_configs(path, text)
            except LimitError:
                raise
            except InputError:
                site, lines = None, list(filter(None, [line_of_config(text)]))
            layout.sites |= {path: site} if site else {}
            parts |= {path: lines[0]} if lines else {}
    return parts


def _named_by_flags(flags: ServerArgs, layout: Layout) -> list[RepositoryFolder]:
    """The repositories of the server that --server-args describes. Its paths may be those inside a container."""
    if len(flags.repositories) < 2:
        return []
    sites = list(layout.sites.values())
    found = []
    for written in flags.repositories:
        alike = [site for site in sites if site.path.name == PurePosixPath(written).name]
        here = layout.repository_at(absolute(Path(written))) if "\0" not in written else None
        found += [here] if here else alike if len(alike) == 1 else []
    is_each_given = len(sites) == len(flags.repositories) and all(site.named for site in sites)
    return sites if is_each_given and len(found) < len(sites) else found


def _with_all_of(together: list[RepositoryFolder], sites: Sequence[RepositoryFolder]) -> list[RepositoryFolder]:
    return together if any(site in together for site in sites) else list(sites)


def _as_launched(given: ReadContext, serving: "Serving") -> ReadContext:
    settings, has_flags = given.settings, given.settings.server_args is not None
    return replace(
        given,
        settings=replace(settings, gpus=serving.gpus if settings.gpus is None else settings.gpus),
        flags=given.flags if has_flags else replace(serving.flags.parsed, words=serving.flags.shown),
        release=given.release or serving.release,
    )


def _add_server(found: UserFiles, serving: "Serving", sites: Sequence[RepositoryFolder]) -> None:
    given, settings = found.reading, found.reading.settings
    has_flags = settings.server_args is not None
    reading = _as_launched(given, serving)
    deployments = _add_deployments(found, sites, reading)
    for deployment in deployments:
        deployment.launchers.append(serving)
    stated = GPUS_TRIED if reading.settings.gpus is None else (reading.settings.gpus,)
    server = LaunchedServer(
        place=serving.place,
        triton_version=str(reading.release) if reading.release else None,
        server_args=reading.flags.words,
        gpus=deployments[0].repository.gpus if deployments else stated,
        repositories=tuple(dict.fromkeys(shown(site.path) for site in sites)),
        version_from=None if given.release else serving.release_from,
        args_from=None if has_flags else serving.flags_from,
        gpus_from=serving.gpus_from if settings.gpus is None else None,
        notes=serving.notes,
    )
    found.servers += [] if server in found.servers else [server]


def _add_deployments(found: UserFiles, sites: Sequence[RepositoryFolder], reading: ReadContext) -> list[ReadDeployment]:
    """Launchers that differ only in what no rule reads, such as a port, share a deployment."""
    added = []
    for site in _as_one_server(sites, reading.flags):
        site = found.layout.with_config_name(site, reading.flags.config_name)
        alike = (each for each in found.deployments if each.site == site and _same(each.reading, reading))
        if not (deployment := next(alike, None)):
            deployment = ReadDeployment(site, reading, read_repository(site, reading))
            found.deployments.append(deployment)
        added.append(deployment)
    return added


def _same(one: ReadContext, other: ReadContext) -> bool:
    flags = [replace(each.flags, words=(), repositories=()) for each in (one, other)]
    return flags[0] == flags[1] and (one.release, one.settings.gpus) == (other.release, other.settings.gpus)


def _as_one_server(sites: Sequence[RepositoryFolder], flags: ServerArgs) -> Iterator[RepositoryFolder]:
    """Where two repositories hold one name, each is checked with its own model of that name."""
    first = {name: folder for site in reversed(sites) for name, folder in site.folders.items()}
    twins = [{name: first[name].path for name in site.folders if first[name] != site.folders[name]} for site in sites]
    checked = {name for site in sites for name in site.checked}
    if not checked:
        return
    whole = RepositoryFolder(
        path=sites[0].path,
        folders=dict(sorted(first.items())),
        unread=frozenset().union(*(site.unread for site in sites)),
        checked=checked,
        named=all(site.named for site in sites),
        has_others=len(flags.repositories) > len(sites),
    )
    if not any(twins):
        yield whole
    for site, own in zip(sites, twins, strict=True) if any(twins) else ():
        if site.checked:
            refused = {} if flags.namespacing else own
            yield replace(whole, path=site.path, folders=first | site.folders, checked=site.checked, twins=refused)


def _accounted_for(found: UserFiles) -> Iterator[Path]:
    """The code that was read, and the files and folders that Triton is known to pass over."""
    yield from found.reading.sources.paths
    with_code = {up for path in found.reading.code_files for up in path.parents}
    for deployment in found.deployments:
        known = (each.flags_from and not each.flags.is_open for each in deployment.launchers)
        is_config_chosen = deployment.reading.flags.config_name or any(known)
        for name, folder in deployment.site.folders.items():
            versions = [folder.path / str(version) for version in folder.versions]
            if not folder.config:  # it may have been put in a version folder by mistake
                yield from (version / "model.py" for version in versions)
            elif folder.path in with_code or deployment.repository.models[name].backend != "python":
                yield from versions
            yield from (folder.path / "configs", folder.path / CONFIG) if is_config_chosen else ()
