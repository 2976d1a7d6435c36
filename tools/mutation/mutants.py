"""Makes mechanical mutants: each is one small change to the syntax tree of one file of impl/."""

import ast
import copy
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

ROOT = Path(__file__).resolve().parents[2]

_OPERATORS: dict[type, tuple[type, ...]] = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
    ast.Add: (ast.Sub,),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.FloorDiv,),
    ast.And: (ast.Or,),
    ast.Or: (ast.And,),
}
_NAMES = {"min": "max", "max": "min", "any": "all", "all": "any", "popleft": "pop"}


@dataclass(frozen=True)
class Mutant:
    file: str
    node: int  # its place in `_nodes`
    variant: int
    line: int
    change: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.change}"

    def install(self) -> None:
        """For the rest of this process, which must not have imported the file yet. No file is changed."""
        path, original = (ROOT / self.file).resolve(), SourceFileLoader.get_code
        assert not any(name.startswith("stallproof.impl") for name in sys.modules)

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if Path(loader.path).resolve() != path:
                return original(loader, name)
            tree = ast.parse(path.read_text())
            old = list(_nodes(tree))[self.node]
            new = ast.copy_location(list(_variants(old))[self.variant], old)
            return compile(ast.fix_missing_locations(_Replace(old, new).visit(tree)), loader.path, "exec")

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


class _Replace(ast.NodeTransformer):
    def __init__(self, old: ast.AST, new: ast.AST) -> None:
        self.old, self.new = old, new

    def visit(self, node: ast.AST) -> ast.AST:
        return self.new if node is self.old else self.generic_visit(node)


def all_mutants(pattern: str = "**/*.py") -> Iterator[Mutant]:
    for path in sorted((ROOT / "impl").glob(pattern)):
        for number, node in enumerate(_nodes(ast.parse(path.read_text()))):
            for variant, new in enumerate(_variants(node)):
                change = f"`{_first_line(node)}` becomes `{_first_line(new)}`"
                yield Mutant(str(path.relative_to(ROOT)), number, variant, getattr(node, "lineno", 0), change)


def _first_line(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0]


def _nodes(node: ast.AST) -> Iterator[ast.AST]:
    """All but those in annotations and assertions, which do nothing for the scheduler."""
    yield node
    for name, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if (
                isinstance(child, ast.AST)
                and name not in ("annotation", "returns")
                and not isinstance(child, ast.Assert)
            ):
                yield from _nodes(child)


def _variants(node: ast.AST) -> Iterator[ast.AST]:
    def changed(**fields: object) -> ast.AST:
        new = copy.copy(node)
        vars(new).update(fields)
        return new

    match node:
        case ast.Compare(ops=operators):
            for index, operator in enumerate(operators):
                for other in _OPERATORS[type(operator)]:
                    yield changed(ops=[*operators[:index], other(), *operators[index + 1 :]])
        case ast.BinOp(op=operator) | ast.BoolOp(op=operator) | ast.AugAssign(op=operator):
            yield from (changed(op=other()) for other in _OPERATORS.get(type(operator), ()))
        case ast.UnaryOp(op=ast.Not() | ast.USub(), operand=operand):
            yield operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield ast.Constant(value + 1)
        case ast.Name(id=name) if name in _NAMES:
            yield changed(id=_NAMES[name])
        case ast.Attribute(attr=name) if name in _NAMES:
            yield changed(attr=_NAMES[name])
        case ast.If(test=test) | ast.IfExp(test=test) if ast.unparse(test) != "TYPE_CHECKING":
            yield from (changed(test=ast.Constant(always)) for always in (True, False))
    match node:
        case ast.Expr(value=ast.Call()) | ast.AugAssign() | ast.Delete() | ast.Break() | ast.Continue():
            yield ast.Pass()
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript() | ast.Tuple()]):
            yield ast.Pass()
