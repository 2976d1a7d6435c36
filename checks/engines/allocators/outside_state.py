"""Refuses an allocator that keeps state outside `resources.memory`.

A search goes back and forth between states, and can restore only that memory. Anything else that the allocator reads
and changes would mix up unrelated runs. So the allocator is first tried on one busy system, and two things are watched:
the variables outside it that its source reads, and whether it always decides the same case the same way. A log or a
counter that it only adds to does no harm.
"""

import ast
import inspect
import textwrap
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from stallproof.checks.engines.allocators.families import Sketch
from stallproof.checks.engines.allocators.user import UserAllocator
from stallproof.checks.harness.crashes import endless_steps_raised
from stallproof.spec.errors import InputError
from stallproof.spec.protocols.allocation import AllocationProtocol
from stallproof.spec.python_source import parse_python
from stallproof.spec.triton.allocator import Resources, StagedInstance

BUSY = Sketch(((2, (2, 1, 1)), (1, (0, 1, 0))), ((), (), ())).system()
STATES_TRIED = 150
TRIES = 4
ADVICE = "A search cannot restore that. Keep its state in resources.memory, a dict."
MOST_DEPTH = 4
CONTAINERS = (dict, list, set, deque)


def refuse_outside_state(allocator: UserAllocator) -> None:
    name, variables = allocator.name, dict(_variables_read(allocator.policy, set()))
    at_first = {variable: _contents(read()) for variable, (read, _) in variables.items()}

    def watched(staged: Sequence[StagedInstance], resources: Resources) -> None:
        allocator(staged, resources)
        for variable, (read, place) in variables.items():
            if _contents(read()) != at_first[variable]:
                raise InputError(f"the allocator {name} keeps state in `{variable}`. {ADVICE}", *place)

    vars(watched)["traits"] = allocator.traits
    with endless_steps_raised():
        first, *again = [_some_steps(AllocationProtocol(BUSY, watched)) for _ in range(TRIES)]
    if any(steps != first for steps in again):
        raise InputError(f"the allocator {name} decides one case in two ways, so it has state or is random. {ADVICE}")


def _some_steps(protocol: AllocationProtocol) -> list[object]:
    states, steps = [protocol.start()], []
    for index, state in enumerate(states):
        if index < STATES_TRIED:
            steps.append(found := list(protocol.steps(state)))
            states += [step.after for step in found if step.after not in states]
    return list(steps)


_Variable = tuple[Callable[[], object], tuple[str, int]]  # how to read it, and a place that reads it


def _variables_read(policy: Any, seen: set[object], own: object = None) -> Iterator[tuple[str, _Variable]]:
    """Those of the policy and of the functions in its own file that it names. `own` is its `self`."""
    if isinstance(policy, partial):
        yield from _variables_read(policy.func, seen)
        yield "the arguments of its partial()", (lambda: (policy.args, policy.keywords), ("", 0))
    elif isinstance(policy, MethodType):
        yield from _variables_read(policy.__func__, seen, policy.__self__)
    elif not isinstance(policy, FunctionType):
        if isinstance(call := inspect.getattr_static(policy, "__call__", None), FunctionType):
            yield from _variables_read(call, seen, policy)
    elif policy not in seen:
        seen.add(policy)
        file, first_line = policy.__code__.co_filename, policy.__code__.co_firstlineno
        for path, line in _paths_read(policy):
            read = partial(_value_of, policy, own, path)
            value = read()
            if getattr(getattr(value, "__code__", None), "co_filename", None) == file:
                yield from _variables_read(value, seen)
            elif value is not None or path[0] in policy.__globals__ or own is not None or policy.__closure__:
                is_method = len(path) > 1 and isinstance(value, CONTAINERS) and hasattr(value, path[1])
                yield path[0] if is_method else ".".join(path), (read, (file, first_line + line - 1))


def _paths_read(function: FunctionType) -> Iterator[tuple[tuple[str, ...], int]]:
    """Each `name` or `name.attribute` that it reads, with the line. Without its source, none."""
    with suppress(OSError, SyntaxError):
        tree = parse_python(textwrap.dedent(inspect.getsource(function.__code__)))
        parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and not _only_added_to(node, parents):
                attribute = getattr(parents[node], "attr", None)
                yield (node.id, attribute) if attribute else (node.id,), node.lineno


def _only_added_to(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    """As in `log.append(x)`, `counts[x] += 1` or `last[x] = y`: a statement that gets nothing from it."""
    while isinstance(parent := parents[node], ast.Attribute | ast.Subscript) and parent.value is node:
        node = parent
    if isinstance(parent, ast.Call) and parent.func is node and isinstance(node, ast.Attribute):
        return isinstance(parents[parent], ast.Expr) and node.attr in ("add", "append", "extend", "update", "write")
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _value_of(function: FunctionType, own: object, path: tuple[str, ...]) -> object:
    code = function.__code__
    outside = function.__globals__ if path[0] not in (*code.co_varnames, *code.co_cellvars) else {}
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    scope = {name: each.default for name, each in parameters.items()}
    if own is not None:
        scope[code.co_varnames[0]] = own
    with suppress(ValueError):  # a variable that has no value yet
        scope |= {
            name: cell.cell_contents for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
        }
    value = scope.get(path[0], outside.get(path[0]))
    if len(path) == 1 or isinstance(value, CONTAINERS):
        return value
    return getattr(value, path[1], None)


def _contents(value: object, depth: int = 0) -> object:
    """Enough of a value to see it change."""
    if depth > MOST_DEPTH or callable(value) or isinstance(value, ModuleType):
        return None
    if isinstance(value, dict):
        return [(_contents(key, depth + 1), _contents(item, depth + 1)) for key, item in value.items()]
    if isinstance(value, list | tuple | set | deque):
        return [_contents(item, depth + 1) for item in value]
    return _contents(vars(value), depth + 1) if hasattr(value, "__dict__") else repr(value)
