"""Finds what looks like a config or a model's code and was not read, so that it does not pass in silence."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from stallproof.readers.discovery import Layout, ModelFolder
from stallproof.readers.file_kinds import CONFIG_SIGNS, FileKind, config_signs
from stallproof.readers.files import decode, read_bytes
from stallproof.spec.errors import InputError

_MODEL_CLASS = re.compile(r"(?m)^[ \t]*class TritonPythonModel\b")
_JSON_CONFIG = re.compile(r'"(dynamic_batching|sequence_batching|ensemble_scheduling|instance_group)"\s*:')
_BIND = re.compile(r"(?m)^[^#\n]*?\.bind\(")
_PYTRITON = re.compile(r"(?m)^\s*(?:from|import) pytriton\b")


class Skipped(StrEnum):
    """Each starts the id of an undecided item, so they never change."""

    CONFIG = "unread-config"
    CONFIG_TEXT = "unread-config-text"
    CODE = "unread-code"
    BIND = "pytriton-bind"


@dataclass(frozen=True)
class UnreadFiles:
    """Files of one kind in one folder."""

    kind: Skipped
    paths: tuple[Path, ...]
    line: int  # in the first


def text_or_nothing(path: Path) -> str:
    with suppress(InputError):
        return decode(read_bytes(path), "replace")
    return ""


def unread_files(
    layout: Layout, models: Sequence[ModelFolder], read: Collection[Path], config_parts: Mapping[Path, int]
) -> list[UnreadFiles]:
    """`read` has the files that were read, and the folders whose other files Triton is known to pass over."""
    groups: dict[tuple[Skipped, Path], list[tuple[Path, int]]] = defaultdict(list)
    real = {path.resolve() for path in (*read, *(model.config for model in models if model.config and not model.text))}
    for path, kind in sorted(layout.files.items()):
        if real.isdisjoint((resolved := path.resolve(), *resolved.parents)):
            for skipped, line in _skipped(path, kind, config_parts):
                groups[skipped, path.parent if skipped is Skipped.CONFIG else path].append((path, line))
    return [UnreadFiles(kind, tuple(path for path, _ in each), each[0][1]) for (kind, _), each in groups.items()]


def _skipped(path: Path, kind: FileKind, config_parts: Mapping[Path, int]) -> Iterator[tuple[Skipped, int]]:
    text = text_or_nothing(path)
    if kind is FileKind.CONFIG:
        # Other programs, such as TensorFlow and MediaPipe, also name their files .pbtxt.
        is_broken_link = path.name.endswith(".pbtxt") and not path.is_file()
        if config_signs(text) > (".pbtxt" not in path.name) or is_broken_link:
            yield Skipped.CONFIG, 1
        return
    if code := _MODEL_CLASS.search(text):
        yield Skipped.CODE, _line(text, code.end())
    if kind is FileKind.PYTHON and _PYTRITON.search(text) and (bind := _BIND.search(text)):
        yield Skipped.BIND, _line(text, bind.end())
    if path.suffix == ".json" and path.name.startswith("config") and _JSON_CONFIG.search(text):
        yield Skipped.CONFIG_TEXT, 1
    elif path in config_parts:
        yield Skipped.CONFIG_TEXT, config_parts[path]
    elif kind is not FileKind.DOCUMENT and (line := line_of_config(text)):
        yield Skipped.CONFIG_TEXT, line


def line_of_config(text: str) -> int | None:
    """Where a script or a template spells out a config."""
    found = [match.start() for sign in CONFIG_SIGNS if (match := sign.search(text))]
    own_syntax = any(sign.search(text) for sign in CONFIG_SIGNS[:3])
    return _line(text, min(found)) if own_syntax and len(found) > 1 else None


def _line(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
