"""Follows imports into the model's own files. Anything else is a library."""

import ast
import builtins
import os
import sys
from functools import partial
from pathlib import Path

from stallproof.readers.calls.budget import read_stretch
from stallproof.readers.calls.machine import Frame, Machine
from stallproof.readers.calls.sources import find_module
from stallproof.readers.calls.values import LibraryName, Scope, Value, const, present
from stallproof.spec.errors import InputError

STAR_IMPORTS = "<star imports>"
STEPS_TO_PARSE_A_LINE = 5


def load_module(m: Machine, file: Path) -> Value:
    file = Path(os.path.normpath(file))
    if loaded := present(m.modules.cells.get(file, ())):
        return loaded
    loaded_now = None if file in m.abandoned else read_stretch(m, file, file, (), partial(_run_module, m, file))
    return loaded_now or (LibraryName(file.parent.name if file.name == "__init__.py" else file.stem),)


def _run_module(m: Machine, file: Path) -> Value:
    scope = m.heap.new(Scope(file, cells={"__name__": const(file.stem), "__file__": const(str(file))}))
    m.heap.store(m.modules, file, (scope,))
    if file.name == "__init__.py" and not os.path.lexists(file):
        return (scope,)
    try:
        body = m.sources.parse(file).body
    except InputError as error:
        m.problems.append((file, str(error)))
        return (scope,)
    m.parsed.append(file)
    m.spend((body[-1].end_lineno or 0) * STEPS_TO_PARSE_A_LINE if body else 0)
    outer, refusals = (m.frame, m.line), len(m.refused)
    m.frame = Frame(scope, m.exit())
    ended = m.contain(lambda: m.run(body))
    m.frame, m.line = outer
    if ended is None and len(m.refused) > refusals:
        m.throw(by_triton=m.raised_by_triton)
    return (scope,)


def submodule(m: Machine, package: Scope, name: str) -> Value:
    file = find_module(name, [package.file.parent]) if package.file.name == "__init__.py" else None
    return load_module(m, file) if file else ()


def import_module(m: Machine, name: str, level: int = 0) -> Value:
    parts = name.split(".") if name else []
    if level:
        folder = m.frame.scope.file.parent.joinpath(*[".."] * (level - 1))
        module = load_module(m, folder / "__init__.py")
    else:
        # A copy of Triton's own module beside the model, kept for an editor's sake, is not the one that runs.
        is_local = parts and parts[0] != "triton_python_backend_utils" and parts[0] not in sys.stdlib_module_names
        file = find_module(parts[0], m.search_path) if is_local else None
        if file is None:
            m.risky_calls += 1
            return (LibraryName(name),)
        module = load_module(m, file)
        del parts[0]
    for part in parts:
        inner = tuple(atom for package in module if isinstance(package, Scope) for atom in submodule(m, package, part))
        module = inner or (LibraryName(name),)
    return module


def run_import(m: Machine, node: ast.Import | ast.ImportFrom) -> None:
    scope = m.frame.scope
    if isinstance(node, ast.Import):
        for alias in node.names:
            module, top = import_module(m, alias.name), alias.name.partition(".")[0]
            bind(m, alias.asname or top, module if alias.asname else import_module(m, top))
        return
    module = import_module(m, node.module or "", node.level)
    for alias in node.names:
        if alias.name != "*":
            bind(m, alias.asname or alias.name, m.attribute(module, alias.name))
            continue
        for atom in module:
            if isinstance(atom, Scope):
                for name, value in list(atom.cells.items()):
                    if str(name)[0] not in "_<":
                        m.heap.store(scope, name, value)
            else:
                m.heap.store(scope, STAR_IMPORTS, (*scope.cells.get(STAR_IMPORTS, ()), atom))


def bind(m: Machine, name: str, value: Value) -> None:
    scope = m.frame.scope
    m.heap.store(scope.owners.get(name, scope), name, value)


def look_up_name(m: Machine, name: str) -> Value:
    scope = m.frame.scope.owners.get(name, m.frame.scope)
    while not (value := present(scope.cells.get(name, ()))):
        if scope.parent is None:
            starred = () if hasattr(builtins, name) else present(scope.cells.get(STAR_IMPORTS, ()))
            return m.attribute(starred, name) if starred else (LibraryName(name),)
        scope = scope.parent
    return value
