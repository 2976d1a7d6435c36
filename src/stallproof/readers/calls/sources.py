"""Finds and parses a model's Python files."""

import ast
import os
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from stallproof.readers.files import read_bytes, shown
from stallproof.spec.errors import InputError

MAX_SOURCE_BYTES = 2 * 1024 * 1024  # a syntax tree takes some hundred times the memory of its source
MAX_FOLDERS = 500
# These send a request, or lead to files outside the model's folder that may.
SENDING_WORDS = (b".exec(", b"async_exec", b"path.append", b"path.insert")


def read_source(path: Path) -> bytes:
    if os.path.isfile(path) and path.stat().st_size > MAX_SOURCE_BYTES:  # noqa: PTH113
        raise InputError(f"a Python file over {MAX_SOURCE_BYTES >> 20} MiB is not read", shown(path), 1)
    return read_bytes(path)


class SourceFiles:
    """One run's syntax trees. Models often carry copies of one helper, so a tree is kept by its source."""

    def __init__(self) -> None:
        self._parse = lru_cache(maxsize=32)(_parse)
        self.is_generator = lru_cache(maxsize=1024)(_is_generator)

    def parse(self, path: Path) -> ast.Module:
        try:
            return self._parse(read_source(path))
        except SyntaxError as error:
            raise InputError(f"Python cannot parse it: {error.msg}", shown(path), error.lineno or 1) from None
        except ValueError as error:
            raise InputError(f"Python cannot parse it: {error}", shown(path), 1) from None
        except (RecursionError, MemoryError):
            raise InputError("it is nested too deeply for Python to parse", shown(path), 1) from None


def _parse(source: bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)


def _is_generator(function: ast.AST) -> bool:
    pending = list(ast.iter_child_nodes(function))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            pending += ast.iter_child_nodes(node)
    return False


def mentions(path: Path, *words: bytes) -> bool:
    """Whether a file may hold one of the words. One that cannot be read may."""
    try:
        source = read_source(path).replace(b"\0", b"")  # so that UTF-16 is searched too
    except InputError:
        return True
    return any(word in source for word in words)


def python_files(model_dir: Path, version_dir: Path) -> Iterator[Path]:
    """The files that a model can import as it stands: those of its folder, less the other versions."""
    seen: set[str] = set()
    for folder, subfolders, names in os.walk(model_dir, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen or len(seen) >= MAX_FOLDERS:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if name.isidentifier() or name == version_dir.name)
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".py"))


def find_module(name: str, folders: Iterable[Path]) -> Path | None:
    """The file of a module or package. A package with no `__init__.py` gets the path that it would have."""
    bare = None
    for folder in folders:
        package = folder / name / "__init__.py"
        for file in (package, folder / f"{name}.py"):
            if os.path.lexists(file):
                return file
        if bare is None and os.path.isdir(package.parent):  # noqa: PTH112
            bare = package
    return bare


def request_lines(sources: SourceFiles, path: Path) -> list[int]:
    """The lines of code that name the class of a request, other than in an annotation."""
    if not mentions(path, b"InferenceRequest"):
        return []
    try:
        pending: list[ast.AST] = [sources.parse(path)]
    except InputError:
        return [1]
    lines = set()
    while pending:
        node = pending.pop()
        named = getattr(node, "attr", None) or getattr(node, "id", None)
        if isinstance(node, ast.Attribute | ast.Name) and named == "InferenceRequest":
            lines.add(node.lineno)
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        pending += (child for child in ast.iter_child_nodes(node) if child is not annotation)
    return sorted(lines)
