"""The functions of `impl/` as they are loaded now, and which of them a name can mean."""

import ast
import builtins
import importlib
import inspect
import linecache
import pkgutil
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from types import FunctionType

from stallproof import impl
from stallproof.checks.engines.proofs.symbolic.logic import Unsupported
from stallproof.spec.python_source import parse_python


@dataclass(eq=False)
class Definition:
    function: FunctionType
    owner: type | None
    name: str
    tree: ast.FunctionDef

    def __str__(self) -> str:
        return f"{self.owner.__name__}.{self.name}" if self.owner else self.name

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Those of its body that can name something."""
        return [node for node in self.parents if isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Global)]

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        parents: dict[ast.AST, ast.AST] = dict.fromkeys(self.tree.body, self.tree)
        for node in (found := list(parents)):
            if not isinstance(node, ast.Name | ast.Constant):
                children = dict.fromkeys(ast.iter_child_nodes(node), node)
                parents |= children
                found += children
        return parents

    def quote(self, node: ast.AST) -> str:
        return f"`{ast.unparse(node).splitlines()[0]}` in {self}"


class ImplSource:
    def __init__(self) -> None:
        self.classes: dict[str, type] = {}
        self.definitions: dict[FunctionType, Definition] = {}
        self.named: dict[str, list[Definition]] = defaultdict(list)
        self._records: dict[str, type] = {}  # the dataclasses that it imports
        self._files: dict[str, dict[int, ast.FunctionDef]] = {}
        for found in pkgutil.walk_packages(impl.__path__, f"{impl.__name__}."):
            for name, value in vars(importlib.import_module(found.name)).items():
                if getattr(value, "__module__", None) == found.name:
                    self._add(None, name, value)
                elif isinstance(value, type) and is_dataclass(value):
                    self._records[name] = value
        nodes = [node for definition in self.definitions.values() for node in definition.nodes]
        self.rebound_globals = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        stored = {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
        self.rebound_globals |= {name for name in stored if not hasattr(builtins, name)}  # as by `module.name = ...`
        self.field_types: dict[str, list[set[type] | None]] = defaultdict(list)
        for definition in self.named["__init__"]:
            for name, types in self._declared_fields(definition):
                self.field_types[name].append(types)
        for kind in self.classes.values():
            for name, annotation in inspect.get_annotations(kind).items():
                self.field_types[name].append(self._classes_in(str(annotation)))

    def meanings(self, node: ast.AST, within: Definition) -> list[Definition]:
        """The functions that a name or an attribute can stand for. Annotations, which mypy checks, narrow them."""
        if isinstance(node, ast.Name):
            value = within.function.__globals__.get(node.id)
            if isinstance(value, type):
                return [each for each in self.named["__init__"] if each.owner and issubclass(value, each.owner)]
            return [self.definitions[value]] if isinstance(value, FunctionType) and value in self.definitions else []
        if not isinstance(node, ast.Attribute) or not (candidates := self.named.get(node.attr)):
            return []
        types = self.types_of(node.value, within)
        return [each for each in candidates if types is None or not each.owner or related(each.owner, types)]

    def is_indirect(self, call: ast.Call, within: Definition) -> bool:
        """Whether it calls what a variable or a field holds, which could be any function."""
        match call.func:
            case ast.Name(id=name):
                return name in (*within.function.__code__.co_varnames, *within.function.__code__.co_cellvars)
            case ast.Attribute(value=owner, attr=name):
                types = self.types_of(owner, within)
                is_method = types is not None and all(callable(getattr(kind, name, None)) for kind in types)
                return name in self.field_types and not is_method
        return True

    def types_of(self, node: ast.expr, within: Definition) -> set[type] | None:
        """The classes that an expression can be. None where that is not known."""
        match node:
            case ast.Name(id="self") | ast.Call(func=ast.Name(id="super")) if within.owner:
                return {within.owner}
            case ast.Name(id=name):
                annotation = next((each.annotation for each in within.tree.args.args if each.arg == name), None)
                return self._classes_in(ast.unparse(annotation)) if annotation else self._local_types(node, within)
            case ast.Call(func=function) if not self.is_indirect(node, within):
                results = [each.tree.returns for each in self.meanings(function, within)]
                return _union([self._classes_in(ast.unparse(result)) if result else None for result in results])
            case ast.Attribute(attr=name) if (declared := self.field_types.get(name)) and name not in self.named:
                return _union(declared)
        return None

    def _local_types(self, use: ast.Name, within: Definition) -> set[type] | None:
        """mypy gives a variable the type of its first assignment."""
        stores = (node for node in within.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        first = min((node for node in stores if node.id == use.id), key=lambda node: node.lineno, default=None)
        assignment = within.parents.get(first or use)
        if first and isinstance(assignment, ast.Assign) and (assignment.end_lineno or use.lineno) < use.lineno:
            return self.types_of(assignment.value, within)
        return None

    def _add(self, owner: type | None, name: str, value: object) -> None:
        if isinstance(value, type):
            self.classes[name] = value
            for member, inner in vars(value).items():
                if not isinstance(inner, type):
                    self._add(value, member, inner)
        elif isinstance(value, property):
            self._add(owner, name, value.fget)
            self._add(owner, name, value.fset)
        elif wrapped := getattr(value, "__wrapped__", None) or getattr(value, "func", None):
            self._add(owner, name, wrapped)
        elif isinstance(value, FunctionType) and _is_written_in_impl(value) and value not in self.definitions:
            self.definitions[value] = Definition(value, owner, name, self._tree(value))
            self.named[name].append(self.definitions[value])

    def _tree(self, function: FunctionType) -> ast.FunctionDef:
        file = function.__code__.co_filename
        if file not in self._files:
            module = parse_python(textwrap.dedent("".join(linecache.getlines(file))))
            self._files[file] = {
                min([node.lineno, *(each.lineno for each in node.decorator_list)]): node
                for outer in module.body
                for node in (outer.body if isinstance(outer, ast.ClassDef) else [outer])
                if isinstance(node, ast.FunctionDef)
            }
        if not (tree := self._files[file].get(function.__code__.co_firstlineno)):
            raise Unsupported(f"{function.__qualname__}, whose source cannot be read")
        return tree

    def _declared_fields(self, constructor: Definition) -> Iterator[tuple[str, set[type] | None]]:
        for node in constructor.nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                match constructor.parents[node]:
                    case ast.AnnAssign(annotation=annotation):
                        yield node.attr, self._classes_in(ast.unparse(annotation))
                    case ast.Assign(value=ast.Call(func=ast.Name(id=name))) if name in self.classes:
                        yield node.attr, {self.classes[name]}
                    case ast.Assign(value=ast.Name() as value):
                        yield node.attr, self.types_of(value, constructor)
                    case _:
                        yield node.attr, None

    def _classes_in(self, annotation: str) -> set[type] | None:
        """A protocol, or anything else that names neither a class of `impl/` nor a record, could be any object."""
        words = re.findall(r"\w+", annotation)
        if re.fullmatch(r"(deque|dict|list|set|tuple)\[.*\]", annotation):
            return {list}
        return {kind for word in words if (kind := self.classes.get(word) or self._records.get(word))} or None


def _is_written_in_impl(function: FunctionType) -> bool:
    made_by_dataclass = function.__code__.co_filename == "<string>"
    return function.__globals__.get("__name__", "").startswith(impl.__name__) and not made_by_dataclass


def _union(types: list[set[type] | None]) -> set[type] | None:
    return None if None in types else {kind for each in types for kind in each or ()} or None


def related(kind: type, others: set[type]) -> bool:
    return any(issubclass(kind, other) or issubclass(other, kind) for other in others)
