"""Reads the services of compose files."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stallproof.readers.files import absolute, shown
from stallproof.readers.launchers.containers import Container, gpus_listed, names_repository
from stallproof.readers.launchers.docker_cli import read_env_file
from stallproof.readers.launchers.dockerfile import Build
from stallproof.readers.launchers.documents import documents_of, items, mapping, merged, with_words, word
from stallproof.readers.launchers.filesystems import HostFiles, Mount, joined, text_of
from stallproof.readers.launchers.images import Images
from stallproof.readers.launchers.words import Expander, Word, unknown, unknowns_in
from stallproof.spec.errors import InputError
from stallproof.spec.results.servers import Place

_MAIN_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")

# A service's keys, with `environment`, `volumes` and `build` as mappings and their paths resolved, so that they merge.
Service = dict[str, Any]


@dataclass
class ComposeFiles:
    checkout: Path
    bases: set[tuple[Path, str]] = field(default_factory=set)  # services that run only as another file changes them

    def services(self, path: Path) -> dict[str, Service]:
        """A file that only changes the services of the main file beside it is laid over that."""
        variables = read_env_file(path.parent / ".env") if (path.parent / ".env").is_file() else {}
        own = {
            name: self._service(path, name, variables, ()) for name in mapping(self._read(path, variables), "services")
        }
        main = next((path.parent / name for name in _MAIN_FILES if (path.parent / name).is_file()), path)
        below = self.services(main) if main != path else {}
        for name in own.keys() & below.keys():
            is_override = ".override." in path.name
            if is_override or _is_partial(own[name], below[name]):
                own[name] = merged(below[name], own[name])
            self.bases.update([(main, name)] if is_override else [])
        return own

    def _read(self, path: Path, variables: Mapping[str, str]) -> object:
        known: dict[str, tuple[str, ...]] = {name: (value,) for name, value in variables.items()}
        known.setdefault("PWD", (str(path.parent),))
        documents = documents_of(text_of(path), shown(path))
        return (
            with_words(documents[:1], lambda text: Expander(known, text.place).interpolated(text))[0]
            if documents
            else {}
        )

    def _service(self, path: Path, name: str, variables: Mapping[str, str], chain: tuple[object, ...]) -> Service:
        if (path, name) in chain:
            raise InputError(f"the service {name} extends itself", shown(path))
        services = mapping(self._read(path, variables), "services")
        raw, host = mapping(services, name), HostFiles(path.parent, self.checkout)
        place = next((key.place for key in services if key == name and isinstance(key, Word)), Place(shown(path), 1))
        service = _normalised(raw, host, variables) | {"place": place}
        if parent := word(raw, "extends") or word(raw, "extends", "service"):
            file = absolute(path.parent / (word(raw, "extends", "file") or path.name))
            self.bases.update([(file, str(parent))] if file != path else [])
            return merged(self._service(file, parent, variables, (*chain, (path, name))), service)
        return service


def _is_partial(service: Service, main: Service) -> bool:
    groups = (("image", "build"), ("command", "entrypoint", "build"), ("volumes", "build"))
    return any(any(map(main.get, keys)) and not any(map(service.get, keys)) for keys in groups)


def _normalised(raw: Mapping[str, Any], host: HostFiles, variables: Mapping[str, str]) -> Service:
    service = {**raw, "volumes": dict(_volumes(raw, host)), "environment": _pairs(raw.get("environment"), variables)}
    files = [word(raw, "env_file")] if word(raw, "env_file") else items(raw, "env_file")
    names = (file if isinstance(file, str) else word(file, "path") for file in files)
    paths = [host.find(name) for name in names if name]
    for path in reversed(paths):
        service["environment"] = (read_env_file(path) if path else {}) | service["environment"]
    if not all(paths):
        service["open_environment"] = True
    if "build" in raw:
        build = {**mapping(raw, "build"), "args": _pairs(mapping(raw, "build").get("args"), variables)}
        context = word(raw, "build") or word(build, "context")
        service["build"] = build | ({"context": host.find(context)} if context else {"home": host.folder})
    return service


def _pairs(node: object, variables: Mapping[str, str]) -> dict[str, str]:
    """A mapping, or a list of `NAME=VALUE`. A name alone takes its value from whoever runs compose."""
    pairs: dict[str, object] = dict(mapping(node))
    for entry in node if isinstance(node, list) else ():
        if isinstance(entry, Word):
            name, equals, value = entry.partition("=")
            pairs[name] = Word(value, entry.place) if equals else None
    return {name: text if isinstance(text, str) else variables.get(name, unknown(name)) for name, text in pairs.items()}


def _volumes(raw: Mapping[str, Any], host: HostFiles) -> Iterator[tuple[str, Path | None]]:
    for volume in items(raw, "volumes"):
        source, target = word(volume, "source") or "", word(volume, "target") or ""
        is_path = word(volume, "type") == "bind"
        if isinstance(volume, str):
            source, target, *_ = (*volume.split(":"), "")
            is_path = source.startswith((".", "/"))  # or else a named volume
        if target:
            yield joined("/", target), host.find(source) if is_path else None


def build_of(service: Service, checkout: Path) -> Build | None:
    build = mapping(service, "build")
    context = build.get("context", build.get("home"))
    if not isinstance(context, Path):
        return None
    host = HostFiles(context, checkout)
    dockerfile = host.find(word(build, "dockerfile") or "Dockerfile")
    arguments = {name: value for name, value in build["args"].items() if value != unknown(name)}
    return Build(dockerfile, host, arguments, word(build, "target") or "") if dockerfile else None


def container_of(service: Service, checkout: Path, images: Images) -> Container:
    entrypoint, command = (_command(service.get(key)) for key in ("entrypoint", "command"))
    build, place = build_of(service, checkout), service["place"]
    image = build and images.built(build)
    if not image:
        name = word(service, "image") or Word("", place)
        image = images.to_run(name, names_repository([*(entrypoint or ()), *(command or ())]))
    first = next((each[0] for each in (command, entrypoint) if each), None)
    return replace(
        image.running(entrypoint, command, first.place if first else place),
        place=place,
        environment={**image.environment, **service["environment"]},
        closed=not service.get("open_environment"),
        folder=joined(image.folder, word(service, "working_dir") or "."),
        files=image.files.with_volumes([Mount(*volume) for volume in service["volumes"].items()]),
        gpus=_gpus(service),
    )


def _command(node: object) -> tuple[Word, ...] | None:
    if isinstance(node, Word):
        try:
            # A backslash that ended a line has become one before a space, if YAML folded the lines.
            parts = shlex.split(re.sub(r"(?<=\s)\\\s", " ", node))
        except ValueError as error:
            raise InputError(f"the command cannot be split into words: {str(error).lower()}", *node.place) from None
        return tuple(Word(part, node.place) for part in parts)
    return tuple(each for each in node if isinstance(each, Word)) if isinstance(node, list) else None


def _gpus(service: Service) -> Word | None:
    for device in (*items(service, "deploy", "resources", "reservations", "devices"), *items(service, "gpus")):
        if names := [name for name in items(device, "device_ids") if isinstance(name, Word)]:
            return gpus_listed(",".join(names), names[0].place)
        if (count := word(device, "count")) and (count.isdecimal() or unknowns_in(count)):
            return count
    return None
