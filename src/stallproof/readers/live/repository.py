"""A running server's models, as the rules see a repository: configs from the server, calls and lines from the files."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stallproof.readers.deployments import ReadDeployment, read_user_files
from stallproof.readers.discovery import ModelFolder, RepositoryFolder
from stallproof.readers.files import shown
from stallproof.readers.live.configs import as_pbtxt, config_path
from stallproof.readers.models.draft import ReadContext, file_of, read_draft
from stallproof.readers.models.repository import read_repository
from stallproof.readers.pbtxt.tokens import Refused
from stallproof.readers.server_args import ServerArgs, parse_server_args
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.deployment import Model, Repository
from stallproof.spec.inputs.live import ServerWatch
from stallproof.spec.inputs.settings import Settings
from stallproof.spec.triton.releases import NEWEST_KNOWN, Release, parse_release

_NOWHERE = Path(os.devnull, "model")  # the folder of a model that has no files here: nothing can lie below it


@dataclass(frozen=True)
class ServedModels:
    repository: Repository
    flags: ServerArgs
    flags_known: bool
    without_code: frozenset[str]  # Python models whose model.py is not among the files
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def read_local(paths: Sequence[Path], settings: Settings) -> list[ReadDeployment]:
    deployments = read_user_files(paths, settings).deployments if paths else []
    if paths and not deployments:
        raise InputError("there is no model here: give the server's model repository, or no path", shown(paths[0]))
    return deployments


def served_models(watch: ServerWatch, local: Sequence[ReadDeployment], settings: Settings) -> ServedModels:
    versions: dict[str, list[int]] = defaultdict(list)
    for key in watch.last_stats:
        versions[key.name].append(int(key.version) if key.version.isdecimal() and len(key.version) < 19 else 1)
    # A tree may hold the repositories of several servers. This one's has the most of its models.
    local = sorted(local, key=lambda each: -len(versions.keys() & each.site.folders.keys()))
    homes = {name: each for each in reversed(local) for name in each.site.folders if name in versions}
    flags, flags_source = _flags(settings, local)
    release, release_notes = _release(watch.version)
    gpus = max((gpu + 1 for config in watch.configs.values() for gpu in _gpus_in(config)), default=0)
    reading = ReadContext(replace(settings, gpus=gpus, rendered=False), replace(flags, auto_complete=False), release)
    folders = {}
    for name in sorted(versions.keys() & watch.configs.keys()):
        with suppress(InputError):  # the model is then undecided, as one whose config could not be fetched is
            folders[name] = _folder(name, sorted(versions[name], reverse=True), watch.configs[name], homes.get(name))
    repository = read_repository(RepositoryFolder(_NOWHERE.parent, folders, checked=set(folders)), reading)
    models = {name: _as_loaded(model, watch.url, homes.get(name)) for name, model in repository.models.items()}
    python = (name for name, model in models.items() if model.backend == "python" and not model.engine)
    warnings = [*flags.warnings, *(warning for each in reading.warnings.values() for warning in each)]
    if local and not homes:
        warnings.append("None of the server's models is among the files given, so they were not used.")
    return ServedModels(
        replace(repository, path=watch.url, models=models, refused_with_limiter=(), releases=(release,)),
        flags,
        flags_known=flags_source is not None,
        without_code=frozenset(name for name in python if not _has_code(folders[name], watch.configs[name])),
        notes=(*release_notes, *([f"The server's flags are those of {flags_source}."] if flags_source else [])),
        warnings=tuple(warnings),
    )


def _flags(settings: Settings, local: Sequence[ReadDeployment]) -> tuple[ServerArgs, str | None]:
    """With where they come from. A launcher that leaves the limiter off is not trusted to be the one in use."""
    if settings.server_args is not None:
        return parse_server_args(settings.server_args), "--server-args or the settings"
    if local and local[0].launchers and local[0].reading.flags.server.limiter_on:
        return local[0].reading.flags, "the launcher among the files"
    return parse_server_args(""), None


def _release(version: str) -> tuple[Release, list[str]]:
    try:
        release = parse_release(version.removesuffix("dev"))
    except InputError:
        release = None
    if release is None or release > NEWEST_KNOWN:
        return NEWEST_KNOWN, [f"The server's version, {version or 'unstated'}, is taken to act as {NEWEST_KNOWN} does."]
    return release, []


def _gpus_in(config: Mapping[str, Any]) -> list[int]:
    with suppress(TypeError, ValueError, AttributeError):
        return [int(gpu) for group in config.get("instance_group", ()) for gpu in group.get("gpus", ())]
    return []


def _folder(name: str, versions: list[int], config: Mapping[str, Any], home: ReadDeployment | None) -> ModelFolder:
    parameters = {}
    folder = home.site.folders[name] if home else ModelFolder(name, _NOWHERE, None, ())
    if home:
        with suppress(Refused, InputError):
            written = read_draft(folder, file_of(folder), home.reading, []).config.parameters
            parameters = {key: value.string_value for key, value in written.items()}
    return replace(
        folder, versions=tuple(versions), text=as_pbtxt({**config, "name": name}, versions, parameters, name)
    )


def _has_code(folder: ModelFolder, config: Mapping[str, Any]) -> bool:
    file = config.get("default_model_filename") or "model.py"
    return all(os.path.isfile(f"{folder.path}/{version}/{file}") for version in folder.versions)  # noqa: PTH113


def _as_loaded(model: Model, url: str, home: ReadDeployment | None) -> Model:
    """The server has loaded it, so no refusal holds. Its lines are those of the user's file, if there is one."""
    written = home.repository.models.get(model.name) if home else None
    return replace(
        model,
        file=written.file if written else url + config_path(model.name),
        lines=written.lines if written else {},
        refusals=(),
        load_unknowns=(),
        variants={gpus: tuple(replace(v, refusals=()) for v in each) for gpus, each in model.variants.items()},
    )
