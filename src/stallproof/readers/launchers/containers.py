"""An image or a container, whichever kind of file describes it, and the servers that it starts."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from stallproof.readers.file_kinds import SERVER_PROGRAMS
from stallproof.readers.launchers.filesystems import ContainerFiles, HostFiles, joined
from stallproof.readers.launchers.shell import RELEASE_VARIABLE, Command, Shell
from stallproof.readers.launchers.words import Word, place_of, unknown, unknowns_in
from stallproof.spec.results.servers import Place

REPOSITORY_FLAGS = ("--model-repository", "--model-store")
# A container that runs one of these waits for its user to start the server by hand.
_WAITS = re.compile(r"(\S*/)?((ba)?sh( -\w+)*)? ?((sleep|tail|while|jupyter)\b.*)?", re.DOTALL)
_TOOLS = re.compile(r"trtexec|perf_analyzer|genai-perf|model-analyzer|trtllm-build|nvidia-smi|conda.pack")
# What TensorRT-LLM's launch script calls Triton's flags. It takes no other that bears on scheduling.
_SCRIPT_REPOSITORY = re.compile(r"--model[_-]repo(?:=(.*))?")


@dataclass(frozen=True)
class Container:
    """An image is a container that nothing has been added to."""

    place: Place
    is_triton: bool = False  # it stands on Triton's server image
    release: Word | None = None  # "24.10"
    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    command_from: Place | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    closed: bool = False  # nothing adds to that environment
    folder: str = "/opt/tritonserver"
    files: ContainerFiles = field(default_factory=ContainerFiles)
    gpus: Word | None = None  # a count, or an unknown
    notes: tuple[str, ...] = ()

    def running(self, entrypoint: tuple[str, ...] | None, command: tuple[str, ...] | None, at: Place) -> "Container":
        """A new entrypoint drops the image's command, in Docker and Kubernetes alike."""
        if entrypoint is not None:
            return replace(self, entrypoint=entrypoint, command=command or (), command_from=at)
        return replace(self, command=command, command_from=at) if command else self


@dataclass(frozen=True)
class Launch:
    """One way in which the files start a server."""

    place: Place
    release: Word | None = None
    flags: tuple[str, ...] = ()
    flags_from: Place | None = None  # None where no command that starts it was found
    gpus: Word | None = None
    # Each repository as it is written, with the folders of the checkout that are put there or directly in it.
    repositories: tuple[tuple[str, tuple[Path, ...]], ...] = ()
    notes: tuple[str, ...] = ()
    is_unread: bool = False  # its file could not be parsed


def launches_of(container: Container, followed: set[Path]) -> Iterator[Launch]:
    """Adds the scripts that it follows to `followed`, since those are then no launchers of their own."""
    words = [*container.entrypoint, *container.command]
    if words and words[0].startswith("-") and (container.is_triton or names_repository(words)):
        words.insert(0, "tritonserver")  # the entrypoint of an image that is not here
    shell = Shell(container.files, container.closed)
    at = container.command_from or container.place
    found = shell.commands(words, container.environment, container.folder, at)
    followed.update(shell.scripts)
    servers = [command for command in found if is_server(command)]
    for command in servers:
        launch = launch_of(command, container.files, container.gpus)
        yield replace(launch, place=container.place, release=container.release, notes=container.notes)
    line = " ".join(words)
    if container.is_triton and not servers and not _TOOLS.search(line):
        flags = () if _WAITS.fullmatch(line) else (unknown("flags"),)
        mounted = tuple(mount.source for mount in container.files.mounts if isinstance(mount.source, Path))
        gpus = _visible_gpus(container.environment, container.gpus, container.place)
        yield Launch(container.place, container.release, flags, None, gpus, (("", mounted),), container.notes)


def is_server(command: Command) -> bool:
    return posixpath.basename(command.words[0]) in SERVER_PROGRAMS


def names_repository(words: Sequence[str]) -> bool:
    return any(flag in word for word in words for flag in REPOSITORY_FLAGS)


def launch_of(command: Command, files: HostFiles | ContainerFiles, gpus: Word | None = None) -> Launch:
    program, *flags = command.words
    if program.endswith(".py"):
        flags = [f"--model-repository={path}" for path in _values(flags, _SCRIPT_REPOSITORY)]
    paths = _values(flags, re.compile(r"--model-(?:rep[a-z]*|store)(?:=(.*))?", re.DOTALL))
    repositories = tuple((path, tuple(files.sources(joined(command.folder, path)))) for path in paths)
    gpus = _visible_gpus(command.environment, gpus, command.place)
    release = command.environment.get(RELEASE_VARIABLE)
    return Launch(
        command.place, release if isinstance(release, Word) else None, tuple(flags), command.place, gpus, repositories
    )


def _values(words: list[str], flag: re.Pattern[str]) -> list[str]:
    matches = zip(map(flag.fullmatch, words), [*words[1:], ""], strict=False)
    return [following if match[1] is None else match[1] for match, following in matches if match]


def gpus_listed(devices: str, place: Place) -> Word | None:
    """How many GPUs a list such as `0,1` names. None for all that the machine has."""
    if unknowns_in(devices):
        return Word(devices, place)
    names = [name for name in re.split(r"[,\s]+", devices) if name not in ("", "none", "void", "-1")]
    return None if "all" in names else Word(str(len(names)), place)


def _visible_gpus(environment: Mapping[str, str], given: Word | None, place: Place) -> Word | None:
    if given is None and "NVIDIA_VISIBLE_DEVICES" in environment:
        devices = environment["NVIDIA_VISIBLE_DEVICES"]
        given = gpus_listed(devices, place_of(devices, place))
    if (devices := environment.get("CUDA_VISIBLE_DEVICES", "all")) == "all":
        return given
    visible = gpus_listed(devices, place_of(devices, place))
    return given if given and visible and given.isdecimal() and _fewer(given, visible) else visible


def _fewer(given: str, visible: str) -> bool:
    return given == "1" if not visible.isdecimal() else len(given) < 6 and int(given) <= int(visible)
