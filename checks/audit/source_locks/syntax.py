"""Reading tree-sitter's C++ syntax trees."""

from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

_NAMES = {
    "identifier",
    "field_identifier",
    "type_identifier",
    "qualified_identifier",
    "destructor_name",
    "operator_name",
    "template_function",
    "structured_binding_declarator",
}


def parse(source: str) -> Node:
    return Parser(Language(tree_sitter_cpp.language())).parse(source.encode()).root_node


def text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def part(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def items(node: Node | None) -> list[Node]:
    return node.named_children if node else []


def path_of(node: Node | None) -> tuple[str, ...]:
    """`a::B<int>::c` as ("a", "B", "c")."""
    if node is None:
        return ()
    if node.type == "qualified_identifier":
        return path_of(part(node, "scope")) + path_of(part(node, "name"))
    if node.type == "dependent_name":
        return path_of(items(node)[0])
    if node.type.startswith("template_"):
        return path_of(part(node, "name"))
    return (text(node).replace(" ", ""),)


def template_arguments(node: Node | None) -> list[Node]:
    while node and node.type == "qualified_identifier":
        node = part(node, "name")
    return items(part(node, "arguments"))


class Declarator(NamedTuple):
    name: Node | None
    indirections: int  # pointers and array dimensions
    is_reference: bool
    parameters: Node | None
    is_function_pointer: bool
    value: Node | None


def declarator_of(node: Node | None) -> Declarator:
    indirections, is_reference, is_function_pointer = 0, False, False
    parameters = value = None
    while node and node.type not in _NAMES:
        kind = node.type.removeprefix("abstract_")
        if kind == "init_declarator":
            value = part(node, "value")
        elif kind == "function_declarator":
            parameters = part(node, "parameters")
        elif kind in ("pointer_declarator", "array_declarator"):
            indirections += 1
            is_function_pointer |= parameters is not None
        is_reference |= kind == "reference_declarator"
        has_no_field = kind in ("reference_declarator", "parenthesized_declarator", "variadic_declarator")
        node = next(reversed(items(node)), None) if has_no_field else part(node, "declarator")
    return Declarator(node, indirections, is_reference, parameters, is_function_pointer, value)


def as_arguments(parameters: Node) -> list[Node]:
    """The arguments of `Guard lock(mu_);`, which the grammar takes for the declaration of a function."""
    call = parse("\n" * parameters.start_point[0] + f"auto x = f{text(parameters)};")
    return items(part(part(part(items(call)[0], "declarator"), "value"), "arguments"))


def error_lines(root: Node) -> Iterator[int]:
    pending = [root]
    while pending:
        node = pending.pop()
        if node.is_error or node.is_missing:
            yield line_of(node)
        elif node.has_error:
            pending.extend(reversed(node.children))
