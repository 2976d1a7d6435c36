"""Finds configs that are text inside YAML: in a chart's values, a ConfigMap, or what `helm template` prints."""

import re
from collections.abc import Iterator
from pathlib import Path

from stallproof.readers.discovery import ModelFolder, RepositoryFolder
from stallproof.readers.file_kinds import config_signs
from stallproof.readers.files import shown
from stallproof.readers.monitoring.documents import Scalar, load, mapping

_WHOLE = re.compile(r'(?m)^(?:name|backend|platform) *: *"')
_NAME = re.compile(r'(?m)^name *: *"([\w.-]+)"')
_PLAIN_KEYS = re.compile(r"(?i)[._-]*(?:(?:model_?)?config(?:\.?pbtxt)?|\.?pbtxt)$|^(?:data|content|text)$")


def embedded_configs(path: Path, text: str) -> tuple[RepositoryFolder | None, list[int]]:
    """A file's whole configs as one repository, and the lines of its parts of configs. Raises InputError."""
    folders: dict[str, ModelFolder] = {}
    parts = []
    for document in load(Scalar(text, literal=True), shown(path)):
        for names, config in _strings(document, ()):
            if "pbtxt" not in "".join(names[-1:]) and not (_WHOLE.search(config) and config_signs(config) > 1):
                parts.append(config.line)
                continue
            name = _model_name(config, names) or path.stem
            if name in folders:  # the same model for another server
                parts.append(config.line)
            else:
                folders[name] = ModelFolder(name, path / name, path, (), _at_its_lines(config))
    return RepositoryFolder(path, folders, checked=set(folders), embedded=True) if folders else None, parts


def _strings(node: object, names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Scalar]]:
    """Each string that has a config's syntax, with the keys and names on the way to it."""
    if isinstance(node, Scalar) and config_signs(node) > ("pbtxt" not in "".join(names[-1:]) and "{" not in node):
        yield names, node
    elif isinstance(node, list):
        for item in node:
            yield from _strings(item, names)
    elif isinstance(node, dict):
        own = node.get("name") or mapping(node, "metadata").get("name")
        for key, value in node.items():
            yield from _strings(value, (*names, *([own] if isinstance(own, str) else []), str(key)))


def _model_name(config: str, names: tuple[str, ...]) -> str:
    if written := _NAME.search(config):
        return written[1]
    return next(filter(None, (_PLAIN_KEYS.sub("", name).replace("/", "") for name in reversed(names))), "")


def _at_its_lines(config: Scalar) -> str:
    """Blank lines before it make its lines those of the file. A quoted string is all on its first line."""
    if config.literal:
        return "\n" * config.line + config
    return "\n" * (config.line - 1) + re.sub(r'#[^\n"]*\n|\n', " ", config)
