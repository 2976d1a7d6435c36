"""YAML and JSON whose keys and scalars know their file and line."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stallproof.readers.launchers.words import Word
from stallproof.readers.monitoring.documents import Scalar, items, load, mapping
from stallproof.spec.results.servers import Place

__all__ = [
    "documents_in",
    "documents_of",
    "items",
    "mapping",
    "mappings_in",
    "merged",
    "place_of_key",
    "with_words",
    "word",
]


def documents_of(text: str, file: str, locate: Callable[[int], Place] | None = None) -> list[Any]:
    """`locate` gives the place of each line, for text that a template made."""

    def placed(node: object) -> Any:
        if isinstance(node, dict):
            return {placed(key): placed(value) for key, value in node.items()}
        if isinstance(node, list):
            return [placed(item) for item in node]
        if node is None:
            return None
        line = node.line if isinstance(node, Scalar) else 1
        spelt = f"{node:g}" if isinstance(node, float) else str(node).lower() if isinstance(node, bool) else str(node)
        return Word(spelt, locate(line) if locate else Place(file, line))

    return [placed(document) for document in load(Scalar(text, literal=True), file)]


def documents_in(block: Word) -> list[Any]:
    """Those of a block of text inside another document."""
    file, start = block.place
    return documents_of(block, file, lambda line: Place(file, start + line))


def with_words(node: Any, change: Callable[[Word], Word]) -> Any:
    if isinstance(node, dict):
        return {key: with_words(value, change) for key, value in node.items()}
    if isinstance(node, list):
        return [with_words(item, change) for item in node]
    return change(node) if isinstance(node, Word) else node


def word(node: object, *path: str) -> Word | None:
    found = mapping(node, *path[:-1]).get(path[-1])
    return found if isinstance(found, Word) and found else None


def place_of_key(node: Mapping[str, Any], *names: str) -> Place:
    return next(key.place for key in node if key in names and isinstance(key, Word))


def merged(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key, and anything else is replaced."""
    both = {key: merged(below[key], above[key]) for key in above if _is_mapping(below, key) and _is_mapping(above, key)}
    return below | above | both


def _is_mapping(node: dict[str, Any], key: str) -> bool:
    return isinstance(node.get(key), dict)


def mappings_in(node: object) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
    for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from mappings_in(inner)
