"""Guards the proofs against code that depends on something which they hold fixed.

One pass of a loop stands for all only if the loop keeps nothing of its own between passes. A counter that stops it at
its tenth pass, or a test of a field that is not symbolic, would otherwise go unseen, and the proof would be false.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


# What the proofs make symbolic, or enumerate.
STATE = _names("""
    allocated allocation attempts_owed batch bound_to consumer_count cut_short delay kind max_batch_size needs now
    oldest_arrival payloads rank requests shape size staged staged_for taken totals used
""")
# The parts and methods that lead to that state, and what decides nothing.
WIRING = _names("""
    absorb_next add adjust_count allocator attempt best_first config context fits give_back grant granted
    make_available merge met model_name models name observer patches pools popleft priority push queue queues shared
    stage_available take thread unstage waiting
""")
HARMLESS_CALLS = frozenset({"InputError", "Staged", "getattr", "heappush", "isinstance", "max", "sum"})


def hidden_state(function: Callable[..., object]) -> str | None:
    """Names the first thing in the function that a proof could not see change."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError):
        return f"{function.__qualname__}, whose source cannot be read"
    in_loops = {id(node) for loop in ast.walk(tree) if isinstance(loop, ast.For | ast.While) for node in ast.walk(loop)}
    for node in ast.walk(tree):
        if _is_hidden(node, id(node) in in_loops):
            return f"`{ast.unparse(node).splitlines()[0]}` in {function.__qualname__}"
    return None


def _is_hidden(node: ast.AST, in_loop: bool) -> bool:
    match node:
        case ast.Global() | ast.Nonlocal() | ast.AnnAssign() | ast.Slice() | ast.Try():
            return True
        case ast.For(iter=source):
            return not isinstance(source, ast.Name)
        case ast.Assign(targets=[ast.Name() | ast.Tuple(elts=[ast.Name(), *_])]) | ast.AugAssign(target=ast.Name()):
            return in_loop
        case ast.NamedExpr():
            return in_loop
        case ast.Attribute(attr=name, ctx=ast.Store()) | ast.Subscript(value=ast.Attribute(attr=name), ctx=ast.Store()):
            return name not in STATE
        case ast.Subscript(ctx=ast.Store()):
            return True
        case ast.Attribute(attr=name):
            return not (name in STATE or name in WIRING or name.endswith("lock") or name.isupper())
        case ast.Call(func=ast.Name(id=name)):
            return name not in HARMLESS_CALLS
    return False
