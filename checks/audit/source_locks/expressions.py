"""The value of an expression, and the calls made on the way to it."""

from dataclasses import replace

from tree_sitter import Node

from stallproof.checks.audit.source_locks import calls, library
from stallproof.checks.audit.source_locks.frame import FunctionReading, joined
from stallproof.checks.audit.source_locks.index import ancestry
from stallproof.checks.audit.source_locks.model import FUNCTION, GUARDS, NOTHING, POINTERS, THIS, Type, Value
from stallproof.checks.audit.source_locks.syntax import items, part, path_of, text

_NAMES = ("identifier", "qualified_identifier", "template_function")
_UNEVALUATED = ("sizeof_expression", "decltype", "type_descriptor", "string_literal")


def evaluate(frame: FunctionReading, node: Node | None) -> Value:
    if node is None or node.type in _UNEVALUATED:
        return NOTHING
    match node.type:
        case "identifier" | "qualified_identifier" | "template_function":
            return _name(frame, node)
        case "this":
            return Value(frame.scope.type.pointer(), identity=THIS)
        case "number_literal" | "true" | "false":
            return Value(Type("int"))
        case "field_expression":
            return _field(frame, _receiver(frame, node), path_of(part(node, "field"))[-1])
        case "call_expression":
            return _call(frame, node)
        case "pointer_expression":
            operand = evaluate(frame, part(node, "argument"))
            return operand.typed(operand.type.pointer()) if node.children[0].type == "&" else _pointee(operand)
        case "subscript_expression":
            evaluate(frame, part(node, "indices"))
            return library.element_at(evaluate(frame, part(node, "argument")))
        case "assignment_expression":
            return _assign(frame, node)
        case "lambda_expression":
            return _lambda(frame, node)
        case "conditional_expression":
            evaluate(frame, part(node, "condition"))
            return evaluate(frame, part(node, "consequence")) | evaluate(frame, part(node, "alternative"))
        case "cast_expression":
            return evaluate(frame, part(node, "value")).typed(frame.index.resolve(part(node, "type"), frame.scope))
        case "new_expression" | "compound_literal_expression":
            made = frame.index.resolve(part(node, "type"), frame.scope)
            value = calls.construct(
                frame, node, made, evaluate_all(frame, part(node, "arguments") or part(node, "value"))
            )
            return value.typed(made.pointer()) if node.type == "new_expression" else value
        case "delete_expression":
            calls.destroy(frame, node, _pointee(joined(evaluate_all(frame, node))))
            return NOTHING
        case "parenthesized_expression" | "initializer_list" | "initializer_pair" | "update_expression":
            return joined(evaluate_all(frame, node))
        case "binary_expression":
            return _operators(frame, node)
    evaluate_all(frame, node)
    return NOTHING


def evaluate_all(frame: FunctionReading, node: Node | None) -> list[Value]:
    return [evaluate(frame, child) for child in items(node)]


def _operators(frame: FunctionReading, node: Node) -> Value:
    """Walks a chain such as `log << a << b` without recursion, for it can be long."""
    operands = []
    left: Node | None = node
    while left and left.type == "binary_expression":
        operands.append(part(left, "right"))
        left = part(left, "left")
    first = evaluate(frame, left)
    for operand in reversed(operands):
        evaluate(frame, operand)
    is_offset = first.type.name == "*" and node.children[1].type in ("+", "-")
    return replace(first, identity="") if is_offset else NOTHING


def _name(frame: FunctionReading, node: Node) -> Value:
    path = path_of(node)
    name = path[-1]
    if len(path) == 1 and name in frame.variables:
        return frame.variable(name)
    if name in library.TAGS:
        return Value(Type(name))
    for record in frame.index.scopes_for(path, frame.scope):
        if name in record.fields:
            return frame.member(record, name, THIS)
        if name in record.methods:
            return Value(FUNCTION, callbacks=frozenset(each for each in record.methods[name] if each.body))
    if name in frame.program.macros:
        calls.check_macro(frame, node, name)
    return NOTHING


def _pointee(value: Value) -> Value:
    return value.typed(value.type.pointee)


def _receiver(frame: FunctionReading, access: Node) -> Value:
    value = evaluate(frame, part(access, "argument"))
    return _pointee(value) if access.children[1].type == "->" else value


def _field(frame: FunctionReading, receiver: Value, name: str) -> Value:
    if receiver.type.name == "pair":
        return library.half_of(receiver, name)
    for record in ancestry(receiver.type.record) if receiver.type.record else ():
        if name in record.fields:
            return frame.member(record, name, receiver.identity)
    return NOTHING


def _call(frame: FunctionReading, node: Node) -> Value:
    callee = part(node, "function")
    if callee and callee.type == "field_expression":
        receiver = _receiver(frame, callee)
        arguments = evaluate_all(frame, part(node, "arguments"))
        return calls.call_method(frame, node, receiver, path_of(part(callee, "field")), arguments)
    arguments = evaluate_all(frame, part(node, "arguments"))
    if callee is None or callee.type == "primitive_type":
        return NOTHING
    if callee.type in _NAMES:
        return calls.call_name(frame, node, callee, arguments)
    return calls.call_value(frame, node, evaluate(frame, callee), arguments)


def _assign(frame: FunctionReading, node: Node) -> Value:
    left = part(node, "left")
    value, target = evaluate(frame, part(node, "right")), evaluate(frame, left)
    changed = replace(target, identity="")  # it may now be another object
    if target.type.name in GUARDS:
        frame.holding = frame.holding.without(hold for hold in frame.holding.maybe if hold.guard == target.guard)
        frame.holding = frame.holding.handed_over(frame.holding.guarded_by(value.guard), target.guard)
        changed = replace(target, locks=value.locks)
    else:
        frame.program.store(target.place, value)
    if left and left.type == "identifier" and (target.type.name in POINTERS or target.type.name in GUARDS):
        # The last map is the lambda's captures, which other readings share.
        for block in frame.variables.maps[:-1]:
            if text(left) in block:
                block[text(left)] = changed
                break
    return value


def _lambda(frame: FunctionReading, node: Node) -> Value:
    visible = dict(frame.variables)
    for capture in items(part(node, "captures")):
        if name := part(capture, "left"):
            visible[text(name)] = evaluate(frame, part(capture, "right"))
    function = frame.program.closure(node, frame.function, visible)
    return Value(FUNCTION, callbacks=frozenset({function}), identity=THIS)
