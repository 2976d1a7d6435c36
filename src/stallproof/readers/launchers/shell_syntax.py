"""The parts of a shell script's syntax tree that need no state: words, and the tests between `[` and `]`."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from stallproof.readers.launchers.words import unknowns_in

_PARSER = Parser(Language(tree_sitter_bash.language()))

Status = bool | None  # whether a command succeeds; None where only running it would tell


def tree_of(text: str) -> Node:
    return _PARSER.parse(text.encode(errors="replace")).root_node


def first_error_line(node: Node) -> int | None:
    """The parser skips what it does not understand, and goes on."""
    if not node.has_error:
        return None
    return next(filter(None, map(first_error_line, node.children)), node.start_point[0] + 1)


def source_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def raw_words(nodes: Sequence[Node]) -> list[str]:
    """Nodes that touch are one word. The grammar parts some, as in `$A/x:$B/y`."""
    words: list[str] = []
    for before, node in zip([None, *nodes], nodes, strict=False):
        if before and before.end_byte == node.start_byte:
            words[-1] += source_of(node)
        else:
            words.append(source_of(node))
    return words


def negated(status: Status) -> Status:
    return None if status is None else not status


def outcome_of(node: Node, word: Callable[[str], str]) -> Status:
    """What `[ ... ]` gives. A test of a file is left open: the server's files are not the checkout's."""
    parts = node.children
    if node.type not in ("unary_expression", "binary_expression"):
        return None if unknowns_in(value := word(source_of(node))) else bool(value)
    operator = source_of(parts[-2]) if len(parts) > 1 else ""
    if operator in ("!", "-z", "-n"):
        return outcome_of(parts[-1], word) if operator == "-n" else negated(outcome_of(parts[-1], word))
    if operator in ("&&", "-a", "||", "-o") and len(parts) == 3:
        sides, decisive = {outcome_of(parts[0], word), outcome_of(parts[2], word)}, operator in ("||", "-o")
        return decisive if decisive in sides else None if None in sides else not decisive
    if operator in ("=", "==", "-eq", "!=", "-ne") and len(parts) == 3:
        left, right = word(source_of(parts[0])), word(source_of(parts[2]))
        return None if unknowns_in(left, right) else fnmatchcase(left, right) == (operator in ("=", "==", "-eq"))
    return None
