"""Finds the lines and branches of the reference scheduler that no engine ran, for `verify --coverage`."""

import ast
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import coverage

from stallproof import impl
from stallproof.checks.engines.not_run_reasons import REASONS
from stallproof.spec.python_source import parse_python
from stallproof.spec.results.verdicts import NotRun

Returned = TypeVar("Returned")

_NO_CODE = (r"raise NotImplementedError", r"^\s*def .*: \.\.\.$", r"^\s*\.\.\.$")


def with_coverage(work: Callable[[], Returned]) -> tuple[Returned, tuple[NotRun, ...]]:
    """`work` must stay in this process."""
    folder = Path(impl.__file__).resolve().parent
    measuring = coverage.Coverage(data_file=None, branch=True, config_file=False, source=[str(folder)])
    measuring.set_option("run:disable_warnings", ["no-data-collected", "already-imported"])
    measuring.set_option("report:exclude_lines", list(_NO_CODE))
    with measuring.collect():
        returned = work()
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch) / "coverage.json"
        measuring.json_report(morfs=[str(path) for path in folder.rglob("*.py")], outfile=str(report))
        files = {Path(name).resolve(): facts for name, facts in json.loads(report.read_bytes())["files"].items()}
    return returned, tuple(each for path in sorted(files) for each in _not_run(path, folder, files[path]))


def _not_run(path: Path, folder: Path, facts: dict[str, Any]) -> Iterator[NotRun]:
    """Only the bodies of functions count: the rest ran on import, before the measuring began."""
    source = path.read_text(encoding="utf-8")
    lines, functions = source.splitlines(), dict(_function_of_each_line(parse_python(source)))
    missing = set(facts["missing_lines"])
    gaps: list[tuple[int, int | None]] = [(line, None) for line in missing]
    gaps += [(line, to) for line, to in facts["missing_branches"] if line not in missing and to not in missing]
    for line, to in sorted(gaps, key=lambda gap: gap[0]):
        if function := functions.get(line):
            code = lines[line - 1].strip()
            reason = next(
                (why for name, start, why in REASONS if name == function and code.startswith(start)),
                None,
            )
            yield NotRun(f"impl/{path.relative_to(folder).as_posix()}", line, function, code, to is not None, reason)


def _function_of_each_line(node: ast.AST, within: str = "") -> Iterator[tuple[int, str]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            yield from _function_of_each_line(child, f"{child.name}.")
        elif isinstance(child, ast.FunctionDef):
            body = range(child.body[0].lineno, (child.end_lineno or 0) + 1)
            yield from ((line, within + child.name) for line in body)
