"""Reads `docker run` and `docker build`."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dotenv import dotenv_values

from stallproof.readers.files import shown
from stallproof.readers.launchers.containers import Container, gpus_listed, is_server, names_repository
from stallproof.readers.launchers.dockerfile import Build
from stallproof.readers.launchers.filesystems import HostFiles, Mount, joined, text_of
from stallproof.readers.launchers.images import Images, is_nvidias
from stallproof.readers.launchers.shell import Command
from stallproof.readers.launchers.words import Expander, Word, place_of, starts_unknown, unknown, unknowns_in
from stallproof.spec.results.servers import Place

# The options that take no value. Any other takes one.
_SWITCHES = re.compile(
    r"-[ditPq]+|--(rm|detach|interactive|tty|init|privileged|read-only|publish-all|quiet|no-healthcheck|sig-proxy"
    r"|oom-kill-disable|replace|no-cache|force-rm|load|push|squash|compress)"
)
_SHORT = {"-v": "--volume", "-e": "--env", "-w": "--workdir", "-f": "--file", "-t": "--tag"}

Options = Mapping[str, list[Word]]


def read_env_file(path: Path) -> dict[str, str]:
    """Each value knows its line. `${OTHER}` is filled from the lines above."""
    text = text_of(path)
    lines = {
        match[1]: number
        for number, line in enumerate(text.split("\n"), 1)
        if (match := re.match(r"\s*(?:export\s+)?(\w+)", line))
    }
    known: dict[str, tuple[str, ...]] = {}
    for name, value in dotenv_values(stream=io.StringIO(text), interpolate=False).items():
        if value is not None:
            known[name] = (Expander(known, Place(shown(path), lines.get(name, 1))).interpolated(value),)
    return {name: values[0] for name, values in known.items()}


def after(command: Command, *verbs: str) -> Sequence[str] | None:
    """The words that follow one of these verbs, as in `docker run` or `docker container run`."""
    words = command.words
    if "compose" in words[:2] or is_server(command):
        return None
    return next((words[index + 1 :] for index, word in enumerate(words[:4]) if word in verbs), None)


def _parsed(words: Sequence[str], place: Place, is_build: bool) -> tuple[Options, list[str]]:
    """The options, and the other words. `docker run` takes no option after its image."""
    options: dict[str, list[Word]] = defaultdict(list)
    others: list[str] = []
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            others.append(word)
            if not is_build and not _stands_for_options(word, words):
                return options, [word, *rest]
        elif not _SWITCHES.fullmatch(word) or (is_build and word == "-t"):
            name, equals, value = word.partition("=") if word.startswith("--") else (word[:2], word[2:], word[2:])
            value = value if equals else next(rest, "")
            options[_SHORT.get(name, name)].append(Word(value.removeprefix("="), place_of(value, place)))
    return options, others


def _stands_for_options(word: str, words: Sequence[str]) -> bool:
    """An unknown word is the image only if what follows it can be the container's command."""
    following = words[words.index(word) + 1 :]
    if not starts_unknown(word) or not following or ":" in word:
        return False
    first = following[0]
    return not names_repository([first]) and (first.startswith("-") or starts_unknown(first) or _is_image(first))


def _is_image(word: str) -> bool:
    return ":" in word or ("/" in word and is_nvidias(word) and not word.startswith("/"))


def builds_of(command: Command, host: HostFiles) -> Iterator[tuple[Sequence[str], Build]]:
    """The names that `docker build` gives, with what it builds."""
    options, others = _parsed(after(command, "build") or (), command.place, is_build=True)
    context = host.find(joined(command.folder, others[-1])) if others else None
    if not context:
        return
    file = joined(command.folder, options["--file"][-1]) if options["--file"] else str(context / "Dockerfile")
    if dockerfile := host.find(file):
        arguments = _assignments(options["--build-arg"], command.environment)
        target = "".join(options["--target"][-1:])
        yield options["--tag"], Build(dockerfile, replace(host, folder=context), arguments, target)


def containers_of(command: Command, host: HostFiles, images: Images) -> Iterator[Container]:
    options, others = _parsed(after(command, "run", "create") or (), command.place, is_build=False)
    if not others:
        return
    name, *words = others
    entrypoint = tuple(filter(None, options["--entrypoint"][-1:])) if options["--entrypoint"] else None
    image = images.to_run(Word(name, place_of(name, command.place)), names_repository(words))
    env_files = [host.find(joined(command.folder, path)) for path in options["--env-file"]]
    environment = {**image.environment}
    for path in filter(None, env_files):
        environment |= read_env_file(path)
    yield replace(
        image.running(entrypoint, tuple(words), command.place),
        place=command.place,
        environment=environment | _assignments(options["--env"], command.environment),
        closed=all(env_files),
        folder=joined(image.folder, "".join(options["--workdir"][-1:])),
        files=image.files.with_volumes([*_volumes(options, command.folder, host)]),
        gpus=next((_gpus(request) for request in options["--gpus"]), None),
    )


def _assignments(pairs: Sequence[Word], environment: Mapping[str, str]) -> dict[str, str]:
    """`NAME=VALUE`, or `NAME` alone for the script's own value."""
    parts = ((pair.place, *pair.partition("=")) for pair in pairs)
    return {
        name: Word(value, place) if equals else environment.get(name, unknown(name))
        for place, name, equals, value in parts
    }


def _volumes(options: Options, folder: str, host: HostFiles) -> Iterator[Mount]:
    pairs = [volume.split(":")[:2] for volume in options["--volume"] if ":" in volume]
    for mount in options["--mount"]:
        fields = dict(each.partition("=")[::2] for each in mount.split(","))
        target = fields.get("target") or fields.get("dst") or fields.get("destination") or ""
        pairs.append([fields.get("source") or fields.get("src") or "", target])
    for source, target in pairs:
        is_path = "/" in source or source.startswith(".")  # or else a named volume
        yield Mount(joined("/", target), host.find(joined(folder, source)) if is_path else None)


def _gpus(request: Word) -> Word | None:
    text = request.strip("'\"")
    if devices := re.search(r"device=(.*?)(?:[\"']|,\w+=|$)", text):
        return gpus_listed(devices[1], request.place)
    count = re.match(r"(?:count=)?([1-9]\d*)(?:,|$)", text)
    return Word(count[1], request.place) if count else request if unknowns_in(text) else None
