"""Finds and parses a model's Python files."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from stallproof.readers.files import read_bytes, shown
from stallproof.spec.errors import InputError
from stallproof.spec.python_source import parse_python

MAX_SOURCE_BYTES = 2 * 1024 * 1024  # a syntax tree takes some hundred times the memory of its source
MAX_FOLDERS = 5_000
# What a line looks like that only a later Python can parse, and the first Python that can.
_NEWER_SYNTAX = (
    (re.compile(r"\s*(?:(?:async\s+)?def|class|type)\s+\w+\s*\[[^]]*="), (3, 13), "a default for a type parameter"),
    (re.compile(r"\s*(?:(?:async\s+)?def|class|type)\s+\w+\s*\["), (3, 12), "a type parameter"),
    (re.compile(r"\s*type\s+\w+\s*="), (3, 12), "a `type` statement"),
    (
        re.compile(r""".*?\b[rR]?[fF][rR]?(["'])(?:(?!\1).)*\{(?:(?!\1)[^}\\])*(?:\\|\1.*\}|$)"""),
        (3, 12),
        "a quote, backslash or line break inside the braces of an f-string",
    ),
    (
        re.compile(r"\s*except\*?\s+[\w.]+\s*,\s*(?:[\w.]*\.)?[A-Z]"),
        (3, 14),
        "`except` with several types and no brackets",
    ),
    (re.compile(r""".*?[\s=(,]r?t["'].*\{"""), (3, 14), "a template string"),
)


def read_source(path: Path) -> bytes:
    if os.path.isfile(path) and path.stat().st_size > MAX_SOURCE_BYTES:  # noqa: PTH113
        raise InputError(f"a Python file over {MAX_SOURCE_BYTES >> 20} MiB is not read", shown(path), 1)
    return read_bytes(path)


class SourceFiles:
    """One run's syntax trees. Models often carry copies of one helper, so a tree is kept by its source."""

    def __init__(self) -> None:
        self._parse = lru_cache(maxsize=32)(_parse)
        self.is_generator = lru_cache(maxsize=1024)(_is_generator)
        self.shown = lru_cache(maxsize=1024)(shown)
        self.paths: set[Path] = set()  # of all that were read

    def parse(self, path: Path) -> ast.Module:
        self.paths.add(path)
        try:
            return self._parse(read_source(path))
        except SyntaxError as error:
            cause = _newer_syntax(error.text or "") or f"Python cannot parse it: {error.msg}"
            raise InputError(cause, shown(path), error.lineno or 1) from None
        except ValueError as error:
            raise InputError(f"Python cannot parse it: {error}", shown(path), 1) from None
        except (RecursionError, MemoryError):
            raise InputError("it is nested too deeply for Python to parse", shown(path), 1) from None


def _newer_syntax(line: str) -> str | None:
    for pattern, first, what in _NEWER_SYNTAX:
        if sys.version_info < first and pattern.match(line[:500]):
            running, needed = (".".join(map(str, version[:2])) for version in (sys.version_info, first))
            return (
                f"{what} needs Python {needed}, and stallproof runs on {running}, so the file was not read. "
                f"Run stallproof on Python {needed} or later"
            )
    return None


def _parse(source: bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return parse_python(source)


def _is_generator(function: ast.AST) -> bool:
    pending = list(ast.iter_child_nodes(function))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            pending += ast.iter_child_nodes(node)
    return False


def searchable_text(path: Path) -> bytes | None:
    """None if it cannot be read. A package need have no `__init__.py`."""
    try:
        return read_source(path).replace(b"\0", b"")  # so that UTF-16 is searched too
    except InputError:
        return b"" if path.name == "__init__.py" and not os.path.lexists(path) else None


def mentions(path: Path, *words: bytes) -> bool:
    """Whether a file may hold one of the words. One that cannot be read may."""
    text = searchable_text(path)
    return text is None or any(word in text for word in words)


def python_files(model_dir: Path, version_dir: Path) -> tuple[list[Path], bool]:
    """The files of a model's folder, less the other versions, and whether there were few enough to list them all."""
    files: list[Path] = []
    seen: set[str] = set()
    for folder, subfolders, names in os.walk(model_dir, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        if len(seen) == MAX_FOLDERS:
            return files, False
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if name.isidentifier() or name == version_dir.name)
        files += (Path(folder, name) for name in sorted(names) if name.endswith(".py"))
    return files, True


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
