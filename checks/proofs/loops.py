"""Guards the induction over a loop. One pass stands for all only if the loop keeps nothing of its own between passes.

A counter that stops the loop at its tenth pass would otherwise go unseen, and the proof would be false.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable

# What the proofs make symbolic at the head of a loop, or what no later pass reads.
MODELLED = frozenset({"consumer_count", "used", "allocated", "taken", "allocation", "staged_for", "requests", "size"})
HARMLESS_CALLS = frozenset({"isinstance", "getattr", "sum", "InputError"})


def hidden_loop_state(function: Callable[..., object]) -> str | None:
    """Names the first thing in a loop, or in a function that a loop calls, that could carry state unseen."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError):
        return f"{function.__qualname__}, whose source cannot be read"
    in_loops = {id(node) for loop in ast.walk(tree) if isinstance(loop, ast.For | ast.While) for node in ast.walk(loop)}
    for node in ast.walk(tree):
        if _carries_state(node, id(node) in in_loops):
            return f"`{ast.unparse(node).splitlines()[0]}` in {function.__qualname__}"
    return None


def _carries_state(node: ast.AST, in_loop: bool) -> bool:
    match node:
        case ast.Global() | ast.Nonlocal():
            return True
        case ast.For(iter=source):
            return not isinstance(source, ast.Name)
        case ast.Assign(targets=[ast.Name()], value=value):
            return in_loop or not isinstance(value, ast.Call | ast.Subscript | ast.Attribute)
        case ast.Assign(targets=[ast.Tuple(elts=[ast.Name(), *_])]) | ast.AnnAssign():
            return True
        case ast.AugAssign(target=ast.Name()) | ast.NamedExpr():
            return in_loop
        case ast.Attribute(attr=name, ctx=ast.Store()) | ast.Subscript(value=ast.Attribute(attr=name), ctx=ast.Store()):
            return name not in MODELLED
        case ast.Subscript(ctx=ast.Store()):
            return True
        case ast.Call(func=ast.Name(id=name)):
            return name not in HARMLESS_CALLS
        case ast.Call(func=ast.Attribute(attr=name)):
            return name in ("append", "extend", "insert", "update", "setdefault")
    return False
