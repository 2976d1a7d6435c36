"""Local variables: guards, mutexes, and objects with constructors and destructors."""

from dataclasses import replace

from tree_sitter import Node

from stallproof.checks.audit.source_locks import calls
from stallproof.checks.audit.source_locks.expressions import evaluate, evaluate_all
from stallproof.checks.audit.source_locks.frame import FunctionReading, LocalObject, named_locks
from stallproof.checks.audit.source_locks.model import (
    GUARDS,
    NO_GUARD,
    STATIC,
    UNKNOWN,
    Guard,
    Type,
    Value,
    WrittenType,
)
from stallproof.checks.audit.source_locks.syntax import Declarator, as_arguments, declarator_of, items, part, text


def declare(frame: FunctionReading, node: Node, element: Value | None = None) -> None:
    """A declaration, or the variable of a range loop over `element`s."""
    written = part(node, "type")
    is_static = any(child.type == "storage_class_specifier" for child in node.children)
    for child in node.children_by_field_name("declarator"):
        declarator = declarator_of(child)
        if (name := declarator.name) is None:
            continue
        declared = frame.index.type_of(WrittenType(written, child, frame.scope))
        guard = Guard(frame.depth, name.start_byte)
        before = frame.holding.maybe
        value = element or _initial_value(frame, node, declarator, declared)
        if declared != UNKNOWN:
            value = value.typed(declared)
        if name.type == "structured_binding_declarator":
            for position, each in enumerate(items(name)):
                bind(frame, each, replace(value, type=value.type.argument(position)))
            continue
        is_own = not (declarator.is_reference or value.type.name == "*")
        if is_own and value.type.name in GUARDS:
            moved = frame.holding.guarded_by(value.guard) if value.guard != NO_GUARD else []
            frame.holding = frame.holding.handed_over(moved, guard)
            value = replace(value, guard=guard)
        elif is_own and value.type.core.name in GUARDS:
            frame.gap(node, f"`{text(name)}` keeps a guard in a container or pointer", hides_a_lock=True)
        elif is_own and not value.locks and element is None:
            label = f"{frame.function.name.rpartition('::')[2]}::{text(name)}"
            value = replace(value, locks=named_locks(label, value.type, STATIC if is_static else _identity(name)))
            if value.locks and not is_static:
                frame.summary.local_mutexes.add(label)
        bind(frame, name, replace(value, place="") if is_own else value, value.identity if not is_own else "")
        if is_own and value.type.record and not is_static:
            # What its constructor leaves locked is held for as long as it lives.
            frame.holding = frame.holding.handed_over(frame.holding.maybe - before, guard)
            frame.objects.append(LocalObject(frame.depth, node, frame.variables[text(name)]))


def bind(frame: FunctionReading, name: Node, value: Value, identity: str = "") -> None:
    place = value.place or f"{frame.function.file} {_identity(name)}"
    is_closure = value.callbacks and value.identity
    identity = value.identity if is_closure else identity or _identity(name)
    frame.variables[text(name)] = replace(value, identity=identity, place=place)


def _identity(name: Node) -> str:
    return f"variable {name.start_byte}"


def _initial_value(frame: FunctionReading, node: Node, declarator: Declarator, declared: Type) -> Value:
    initialiser = declarator.value or part(node, "value")
    if initialiser is None:
        written = as_arguments(declarator.parameters) if declarator.parameters else []
        arguments = [] if declarator.is_function_pointer else [evaluate(frame, each) for each in written]
    elif initialiser.type in ("argument_list", "initializer_list"):
        arguments = evaluate_all(frame, initialiser)
    else:
        return evaluate(frame, initialiser)
    if arguments and (declarator.is_reference or declared == UNKNOWN) and node.type == "declaration":
        is_deduced = (written_type := part(node, "type")) and written_type.type == "placeholder_type_specifier"
        if declarator.is_reference or is_deduced:
            return arguments[0]
    return calls.construct(frame, node, declared, arguments)
