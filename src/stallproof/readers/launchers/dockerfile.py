"""Reads the image that a Dockerfile builds."""

import io
import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from dockerfile_parse import DockerfileParser

from stallproof.readers.files import shown
from stallproof.readers.launchers.containers import Container
from stallproof.readers.launchers.filesystems import ContainerFiles, HostFiles, Mount, joined, text_of
from stallproof.readers.launchers.words import Expander, Word, place_of
from stallproof.spec.results.servers import Place

# The parser would take the lines of a here-document, such as Python's `from x import y`, for instructions.
_HERE_DOCUMENT = re.compile(r"""(?im)(^[^#\n]*?<<-?["']?(\w+)["']?.*\n)((?:.*\n){0,2000}?\s*\2)$""")


@dataclass(frozen=True)
class Build:
    dockerfile: Path
    context: HostFiles
    arguments: Mapping[str, str] = field(default_factory=dict)
    target: str = ""


def built_image(build: Build, image_named: Callable[[Word], Container]) -> Container | None:
    """The target stage, or else the last. None if the file has no stage."""
    stages = _Stages(build, image_named)
    text = _HERE_DOCUMENT.sub(lambda match: match[1] + "\n" * match[3].count("\n"), text_of(build.dockerfile))
    for line in DockerfileParser(fileobj=io.BytesIO(text.encode(errors="replace")), env_replace=False).structure:
        stages.read(line["instruction"], line["value"].strip(), Place(shown(build.dockerfile), line["startline"] + 1))
    return stages.named.get(build.target.lower(), stages.image)


class _Stages:
    def __init__(self, build: Build, image_named: Callable[[Word], Container]) -> None:
        self.build, self.image_named = build, image_named
        self.named: dict[str, Container] = {}  # each stage, by its name and by its number
        self.names: list[str] = []  # of the stage being read
        self.image: Container | None = None
        self.global_arguments: dict[str, str] = {}
        self.arguments = self.global_arguments
        self.has_command = False

    def read(self, instruction: str, value: str, place: Place) -> None:
        known = self.global_arguments if instruction == "FROM" else self.arguments
        own = self.image.environment if self.image and instruction != "FROM" else {}
        expander = Expander({name: (text,) for name, text in {**known, **own}.items()}, place)
        if instruction == "FROM":
            self.start_stage([word for word in expander.words(value) if not word.startswith("--")], place)
        elif instruction == "ARG":
            for name, default in _pairs(value, expander):
                given = self.build.arguments.get(name, self.global_arguments.get(name) if default is None else default)
                self.arguments |= {} if given is None else {name: given}
        elif self.image:
            self.image = self.changed(self.image, instruction, value, expander)
        self.named |= dict.fromkeys(self.names, self.image) if self.image else {}

    def start_stage(self, words: list[Word], place: Place) -> None:
        if words:
            base = self.named.get(words[0].lower()) or self.image_named(words[0])
            self.image, self.arguments, self.has_command = replace(base, place=place), {}, False
            self.names = [str(sum(map(str.isdecimal, self.named))), *(word.lower() for word in words[2:3])]

    def changed(self, image: Container, instruction: str, value: str, expander: Expander) -> Container:
        match instruction:
            case "ENV":
                name, *rest = value.split(None, 1) or [""]
                pairs = _pairs(value, expander) if "=" in name else [(name, expander.word("".join(rest)))]
                return replace(image, environment={**image.environment, **{key: text or "" for key, text in pairs}})
            case "WORKDIR":
                return replace(image, folder=joined(image.folder, expander.word(value)))
            case "COPY" | "ADD":
                copied = self.copied(value, image.folder, expander)
                return replace(image, files=ContainerFiles((*image.files.mounts, *copied)))
            case "CMD":
                self.has_command = True
                return replace(image, command=_command(value), command_from=expander.place)
            case "ENTRYPOINT":
                return image.running(_command(value), image.command if self.has_command else (), expander.place)
        return image

    def copied(self, value: str, folder: str, expander: Expander) -> Iterator[Mount]:
        options, paths = re.match(r"((?:--\S+\s+)*)(.*)", value, re.DOTALL).groups()  # type: ignore[union-attr]
        listed = _json_list(paths)
        words: list[str] = [*map(expander.word, listed)] if listed else [*expander.words(paths)]
        *sources, destination = words or [""]
        target = joined(folder, destination)
        if stage := re.search(r"--from=(\S+)", options):
            earlier = self.named.get(expander.word(stage[1]).lower())
            for source in (joined("/", source) for source in sources):
                for mount in reversed(earlier.files.at(source) if earlier else []):
                    yield _put(mount.source, target + mount.target.removeprefix(source), destination)
            return
        for source in sources:
            yield from (_put(path, target, destination) for path in self.in_context(source.lstrip("/")))

    def in_context(self, source: str) -> list[Path]:
        folder, name = posixpath.split(source)
        if not re.search(r"[*?[]", name):
            return self.build.context.sources(source)
        parents = (parent for parent in self.build.context.sources(folder or ".") if parent.is_dir())
        return [path for parent in parents for path in sorted(parent.iterdir()) if fnmatchcase(path.name, name)]


def _put(source: Path | Word | None, target: str, destination: str) -> Mount:
    """A folder's contents go to the target. A file goes into it, if that is written as a folder."""
    into = isinstance(source, Path) and source.is_file() and posixpath.basename(destination) in ("", ".")
    return Mount(joined(target, source.name) if into and isinstance(source, Path) else target, source, covers=False)


def _pairs(value: str, expander: Expander) -> Iterator[tuple[str, Word | None]]:
    for raw in re.findall(r"""(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|\$\{[^}]*\}|\S)+""", value):
        name, equals, text = raw.partition("=")
        word = expander.word(text)
        yield name, Word(word, place_of(word, expander.place)) if equals else None


def _json_list(value: str) -> list[str] | None:
    try:
        parsed = json.loads(value)
    except ValueError:
        return None
    return parsed if isinstance(parsed, list) and all(isinstance(word, str) for word in parsed) else None


def _command(value: str) -> tuple[str, ...]:
    """What is no JSON list is run by a shell."""
    listed = _json_list(value)
    return ("/bin/sh", "-c", value) if listed is None else tuple(listed)
