"""YAML and JSON as plain dicts and lists, whose scalars are strings that know their line."""

import json
import json.scanner
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, Self

from stallproof.readers.files import check_nesting, too_deep
from stallproof.spec.errors import MAX_FILE_BYTES, MAX_NESTING, InputError, LimitError

_NULLS = ("", "~", "null", "Null", "NULL")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Scalar(str):
    line: int
    literal: bool  # a `|` block, whose lines are the file's next lines

    def __new__(cls, text: str, line: int = 0, literal: bool = False) -> Self:
        scalar = super().__new__(cls, _SURROGATE.sub("\ufffd", text))
        scalar.line, scalar.literal = line, literal
        return scalar


def mapping(node: object, *path: str) -> dict[str, Any]:
    """The mapping at a path of keys. Like the two below, it is empty where the document has another shape."""
    for key in path:
        node = node.get(key) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}


def items(node: object, *path: str) -> list[Any]:
    found = mapping(node, *path[:-1]).get(path[-1])
    return found if isinstance(found, list) else []


def text(node: object, *path: str) -> Scalar:
    found = mapping(node, *path[:-1]).get(path[-1])
    if isinstance(found, int | float):
        return Scalar(json.dumps(found))
    return found if isinstance(found, Scalar) else Scalar("")


def load(source: Scalar, file: str) -> list[object]:
    """The documents in a file's text, or in a string that one of its documents holds."""
    if source.lstrip().startswith(("{", "[")):
        try:
            return [_json(source, file)]
        except json.JSONDecodeError as error:
            if file.endswith(".json"):
                raise InputError(f"this is not JSON: {error.msg}", file, _line(source, error.lineno - 1)) from None
    return _Yaml(source, file).documents()


def _line(source: Scalar, index: int) -> int:
    return source.line + 1 + index if source.literal else source.line


def _json(source: Scalar, file: str) -> object:
    breaks = [found.start() for found in re.finditer("\n", source)]
    decoder: Any = json.JSONDecoder(parse_int=float)
    scan_string = decoder.parse_string

    def scan_scalar(whole: str, start: int, strict: bool) -> tuple[Scalar, int]:
        value, end = scan_string(whole, start, strict)
        return Scalar(value, _line(source, bisect_right(breaks, start))), end

    # Only the scanner that is written in Python calls back for each string.
    decoder.parse_string = scan_scalar
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        document: object = decoder.decode(source)
    except RecursionError:
        raise too_deep(file) from None
    check_nesting(document, file)
    return document


class _Yaml:
    """Builds from the parser's events, so that the limits hold before anything is expanded and no tag is run."""

    def __init__(self, source: Scalar, file: str) -> None:
        from ruamel.yaml import YAML

        self._source, self._file = source, file
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(str(source))
        self._anchors: dict[str, tuple[object, int, int]] = {}  # each node, with its size and its height
        self._size = 0

    def documents(self) -> list[object]:
        from ruamel.yaml import events
        from ruamel.yaml.error import YAMLError

        try:
            with warnings.catch_warnings(action="ignore"):
                starts = (event for event in self._events if isinstance(event, events.DocumentStartEvent))
                return [self._node(next(self._events), 0)[0] for _ in starts]
        except (YAMLError, ValueError, AssertionError, OverflowError) as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
            raise InputError(
                f"this is not YAML: {problem}", self._file, mark and _line(self._source, mark.line)
            ) from None

    def _node(self, event: Any, depth: int) -> tuple[object, int]:
        """The node that starts at this event, and its height."""
        from ruamel.yaml import events

        line, before = _line(self._source, event.start_mark.line), self._size
        node: object
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise InputError(f"the alias *{event.anchor} has no complete anchor before it", self._file, line)
            node, size, height = self._anchors[event.anchor]
            self._grow(size, depth + height, line)
            return node, height
        if isinstance(event, events.ScalarEvent):
            self._grow(len(event.value) + 1, depth, line)
            null = not event.style and event.value in _NULLS
            node, height = None if null else Scalar(event.value, line, event.style == "|" and self._source.literal), 0
        else:
            self._grow(1, depth + 1, line)
            parts = []
            while not isinstance(inner := next(self._events), events.CollectionEndEvent):
                parts.append(self._node(inner, depth + 1))
            nodes, height = [part for part, _ in parts], 1 + max((tall for _, tall in parts), default=0)
            node = self._mapping(nodes, line) if isinstance(event, events.MappingStartEvent) else nodes
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - before, height
        return node, height

    def _mapping(self, nodes: list[object], line: int) -> dict[object, object]:
        own: dict[object, object] = {}
        merged: dict[object, object] = {}
        for key, value in zip(nodes[::2], nodes[1::2], strict=True):
            if isinstance(key, dict | list):
                raise InputError("a key here is a list or a mapping, and must be text", self._file, line)
            if key != "<<":
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                merged = (source if isinstance(source, dict) else {}) | merged
        return merged | own

    def _grow(self, size: int, depth: int, line: int) -> None:
        self._size += size
        if depth > MAX_NESTING:
            raise too_deep(self._file, line)
        if self._size > MAX_FILE_BYTES:
            cause = f"past the file size limit of {MAX_FILE_BYTES // 2**20} MiB once its aliases are expanded"
            raise LimitError(cause, self._file, line)
