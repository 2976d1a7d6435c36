"""Which functions a call reaches, going by the type of its receiver."""

import re
from collections.abc import Iterable, Sequence

from tree_sitter import Node

from stallproof.checks.audit.source_locks import library
from stallproof.checks.audit.source_locks.frame import FunctionReading, excerpt, joined
from stallproof.checks.audit.source_locks.index import ancestry, descendants
from stallproof.checks.audit.source_locks.model import (
    GUARDS,
    MUTEXES,
    NOTHING,
    THIS,
    UNKNOWN,
    CppClass,
    CppFunction,
    Type,
    Value,
    WrittenType,
)
from stallproof.checks.audit.source_locks.program import CallContext
from stallproof.checks.audit.source_locks.syntax import part, path_of, template_arguments

LOCKING_CODE = re.compile(rf"\b(?:{'|'.join(sorted(GUARDS))})\b|(?:\.|->|::)\s*(?:un|try_)?lock\s*\(")
_CASTS = {"static_cast", "dynamic_cast", "reinterpret_cast", "const_cast"}
_MAKERS = {"make_unique", "make_shared", "static_pointer_cast", "dynamic_pointer_cast"}


def call_value(frame: FunctionReading, node: Node, callee: Value, arguments: Sequence[Value]) -> Value:
    """A call of a lambda, a `std::function`, a function pointer or an object with `operator()`."""
    if callee.callbacks:
        return frame.call(node, callee.callbacks, callee.identity, arguments)
    if callee.type.record:
        return call_method(frame, node, callee, ("operator()",), arguments)
    frame.gap(node, f"`{excerpt(part(node, 'function') or node)}` is a callback whose target is unknown")
    return NOTHING


def call_method(
    frame: FunctionReading, node: Node, receiver: Value, path: tuple[str, ...], arguments: Sequence[Value]
) -> Value:
    name = path[-1]
    if record := receiver.type.record:
        for owner in frame.index.scopes_for(path, record) if len(path) > 1 else ancestry(record):
            if name in owner.fields:
                return call_value(frame, node, frame.member(owner, name, receiver.identity), arguments)
            if name in owner.methods:
                overriders = _overriders(record, name) if len(path) == 1 else []
                return _call_overloads(frame, node, [owner, *overriders], name, receiver.identity, arguments)
    elif receiver.type.name == "pair" and name in ("first", "second"):
        return call_value(frame, node, library.half_of(receiver, name), arguments)
    elif (result := library.call_method(frame, node, receiver, name, arguments)) is not None:
        return result
    is_untyped = receiver.type == UNKNOWN
    if is_untyped and name in ("lock", "unlock", "try_lock", "lock_shared", "unlock_shared"):
        frame.gap(node, f"which mutex `{excerpt(node)}` acts on is unknown", hides_a_lock=True)
    elif is_untyped and name in frame.index.method_names:
        frame.gap(node, f"the class of the object in `{excerpt(node)}` is unknown")
    elif record and not record.base_names:  # a base that is not in the checkout makes the method foreign
        frame.gap(node, f"no definition of `{record.name}::{name}` was found")
    else:
        _leaves_checkout(frame, node, arguments)
    # What a foreign class hands out, such as a protobuf's field, is foreign too.
    return NOTHING if is_untyped or record or receiver.type.arguments else Value(Type("foreign"))


def call_name(frame: FunctionReading, node: Node, callee: Node, arguments: Sequence[Value]) -> Value:
    path = path_of(callee)
    name = path[-1]
    if len(path) == 1 and name in frame.variables:
        return call_value(frame, node, frame.variable(name), arguments)
    if name in _CASTS or name in _MAKERS:
        wanted = frame.index.resolve(next(iter(template_arguments(callee)), None), frame.scope)
        made = construct(frame, node, wanted, arguments) if name.startswith("make_") else joined(arguments)
        return made.typed(wanted if name in _CASTS else Type("shared_ptr", (wanted,)))
    for owner in frame.index.scopes_for(path, frame.scope):
        if name in owner.fields:
            return call_value(frame, node, frame.member(owner, name, THIS), arguments)
        if name in owner.methods and name != owner.name:
            overriders = _overriders(frame.scope, name) if len(path) == 1 and owner.parent else []
            return _call_overloads(frame, node, [owner, *overriders], name, THIS, arguments)
    if named := frame.index.named_type(path, frame.scope):
        return construct(frame, node, named, arguments)
    if name in GUARDS or name in MUTEXES or name == "function" or name.endswith("_ptr"):
        return construct(frame, node, frame.index.resolve(callee, frame.scope), arguments)
    if path[0] == "std":
        return library.call_function(frame, node, name, arguments)
    if name in frame.program.macros:
        check_macro(frame, node, name)
    elif not _leaves_checkout(frame, node, arguments) and not name.startswith("LOG_") and not name.endswith("_t"):
        frame.gap(node, f"no definition of `{'::'.join(path)}` was found")
    return NOTHING


def construct(frame: FunctionReading, node: Node, made: Type, arguments: Sequence[Value]) -> Value:
    if made.name in GUARDS:
        return library.make_guard(frame, node, made, arguments)
    if made.name in library.THREADS:
        return library.call_function(frame, node, made.name, arguments)
    if (record := made.record) is None:
        if made.core.name not in MUTEXES and any(argument.type.core.name in MUTEXES for argument in arguments):
            _leaves_checkout(frame, node, arguments)
        return joined(arguments).typed(made)
    if record.name in record.methods:
        if not (len(arguments) == 1 and arguments[0].type == made):
            frame.call(node, _fitting(frame, record.methods[record.name], arguments), "", arguments)
    else:
        for member, argument in zip(record.fields, arguments, strict=False):
            frame.program.store(frame.index.member_name(record, member), argument)
    return Value(made)


def destroy(frame: FunctionReading, node: Node, value: Value) -> None:
    for record in ancestry(value.type.record) if value.type.record else ():
        frame.call(node, _fitting(frame, record.methods.get(f"~{record.name}", []), ()), value.identity, ())


def check_macro(frame: FunctionReading, node: Node, name: str) -> None:
    """Macros are not expanded, so one that could lock is a gap."""
    body = frame.program.macros[name]
    if LOCKING_CODE.search(body):
        frame.gap(node, f"the macro `{name}` takes or releases a lock", hides_a_lock=True)
        return
    for called in re.findall(r"(\w+)\s*\(", body):
        functions = frame.index.functions_named.get(called, ())
        takes = any(frame.program.summary(CallContext(each), frame.context).takes for each in functions)
        if takes or LOCKING_CODE.search(frame.program.macros.get(called, "")):
            frame.gap(node, f"the macro `{name}` calls `{called}`, which may take a lock")


def _leaves_checkout(frame: FunctionReading, node: Node, arguments: Sequence[Value]) -> bool:
    """Notes a lock or a callback that is handed to unknown code."""
    handed = joined(arguments)
    if handed.locks:
        frame.gap(node, f"`{excerpt(node)}` hands a mutex to code that was not read", hides_a_lock=True)
    elif handed.callbacks:
        frame.gap(node, f"`{excerpt(node)}` hands a callback to code that was not read, and may run it at once")
    return bool(handed.locks or handed.callbacks)


def _overriders(record: CppClass, name: str) -> list[CppClass]:
    if not any(name in each.virtual for each in ancestry(record)):
        return []
    return [each for each in descendants(record) if name in each.methods]


def _call_overloads(
    frame: FunctionReading, node: Node, owners: Sequence[CppClass], name: str, receiver: str, arguments: Sequence[Value]
) -> Value:
    targets = [target for owner in owners for target in _fitting(frame, owner.methods[name], arguments)]
    if targets:
        return frame.call(node, targets, receiver, arguments)
    declared = owners[0].methods[name][0]
    frame.gap(node, f"no definition of `{declared.name}` was found")
    return Value(frame.index.type_of(declared.returns))


def _fitting(frame: FunctionReading, overloads: Sequence[CppFunction], arguments: Sequence[Value]) -> list[CppFunction]:
    """The definitions that these arguments could select. Where the types leave a choice, all of them."""
    given = len(arguments)
    # Default arguments stand in the declaration alone.
    lengths = {len(each.parameters) for each in overloads if _required(each) <= given <= len(each.parameters)}
    fitting = [each for each in overloads if each.body and len(each.parameters) in lengths]
    if len(fitting) > 1:
        fitting = [each for each in fitting if not any(_conflicts(frame, each, arguments))] or fitting
    if len(fitting) > 1 and fitting[0].scope is frame.index.top:  # helpers that are local to their files
        fitting = [each for each in fitting if each.file == frame.function.file] or fitting
    return fitting or [each for each in overloads if each.body and _is_variadic(each)]


def _required(function: CppFunction) -> int:
    return sum(parameter.type == "parameter_declaration" for parameter in function.parameters)


def _is_variadic(function: CppFunction) -> bool:
    return any(parameter.type.startswith("variadic") for parameter in function.parameters)


def _conflicts(frame: FunctionReading, function: CppFunction, arguments: Sequence[Value]) -> Iterable[bool]:
    for parameter, argument in zip(function.parameters, arguments, strict=False):
        wanted = frame.index.type_of(WrittenType(part(parameter, "type"), None, function.scope)).core
        given = argument.type.core
        if UNKNOWN not in (wanted, given) and (wanted.record or given.record):
            yield not (given.record and wanted.record and wanted.record in ancestry(given.record))
