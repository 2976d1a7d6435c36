"""Renders a template with a chart's values, and keeps the place that each line of the result came from.

What a function that is not known here gives is an unknown. A condition that is unknown is taken to hold.
"""

import json
import re
from collections import ChainMap, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from stallproof.readers.launchers.documents import mapping, mappings_in
from stallproof.readers.launchers.helm.functions import FUNCTIONS, is_true, text
from stallproof.readers.launchers.helm.syntax import TemplateAction, TemplateNode, TemplateText, parse_template
from stallproof.readers.launchers.words import LONGEST_VALUE, RELEASE_NUMBER, Word, unknown
from stallproof.spec.errors import InputError
from stallproof.spec.results.servers import Place

MOST_STEPS = 100_000
_CONSTANTS = {"true": True, "false": False, "nil": None}

Scope = ChainMap[str, Any]  # the variables, and under "." the current value


@dataclass
class Rendered:
    text: str = ""
    places: list[Place] = field(default_factory=list)  # of each line

    def locate(self, line: int) -> Place:
        return self.places[max(0, min(line, len(self.places)) - 1)]


class ChartRenderer:
    def __init__(self, root: dict[str, Any], templates: Iterable[Sequence[TemplateNode]]) -> None:
        self.root = root
        actions = (node for nodes in templates for node in nodes if isinstance(node, TemplateAction))
        self.defined = {each.tokens[0][1:-1]: each.body for each in actions if each.keyword == "define" and each.tokens}
        self.used: list[Word] = []  # the values that the current action has read
        self.steps = 0

    def render(self, nodes: Sequence[TemplateNode]) -> Rendered:
        pieces: list[str] = []
        places = [nodes[0].place]
        for piece, place, is_text in self.pieces(nodes, ChainMap({".": self.root, "$": self.root})):
            if not is_text and piece and not re.match(r"\s*\n", piece) and not self.keeps_place(pieces, piece):
                places[-1] = place
            places += (place._replace(line=place.line + is_text * line) for line in range(1, piece.count("\n") + 1))
            pieces.append(piece)
        return Rendered("".join(pieces), places)

    def keeps_place(self, pieces: list[str], piece: str) -> bool:
        """A line that already has a release's number stays where that was written."""
        line = "".join(pieces[-8:]).rpartition("\n")[2]
        return bool(RELEASE_NUMBER.search(line)) and not RELEASE_NUMBER.search(piece)

    def pieces(self, nodes: Sequence[TemplateNode], scope: Scope) -> Iterator[tuple[str, Place, bool]]:
        """Each piece of the result, its place, and whether it is the template's own text."""
        for node in nodes:
            self.steps += 1 + (len(node.text) // 1_000 if isinstance(node, TemplateText) else 0)
            if self.steps > MOST_STEPS:
                raise InputError("the template is too long to follow", *node.place)
            if isinstance(node, TemplateText):
                yield node.text, node.place, True
            elif not node.keyword:
                start = len(self.used)
                piece = text(self.statement(node, scope))
                read = self.used[start:]
                number = RELEASE_NUMBER.search(piece)
                source = next((each for each in read if number and number[0] in each), read[-1] if read else None)
                yield piece, source.place if source else node.place, False
            elif node.keyword not in ("define", "block"):
                yield from self.block(node, scope.new_child())

    def block(self, node: TemplateAction, scope: Scope) -> Iterator[tuple[str, Place, bool]]:
        names, tokens = _declared(node.tokens)
        value = self.pipeline(deque(tokens), scope)
        if not is_true(value) or (node.keyword == "range" and not isinstance(value, list | dict)):
            yield from self.pieces(node.otherwise, scope)
        elif node.keyword == "range":
            pairs = (
                sorted(value.items(), key=lambda pair: text(pair[0])) if isinstance(value, dict) else enumerate(value)
            )
            for key, item in pairs:
                own = {".": item} | dict(zip(reversed(names), (item, str(key)), strict=False))
                yield from self.pieces(node.body, scope.new_child(own))
        else:
            own = dict.fromkeys(["."] * (node.keyword == "with") + names, value)
            yield from self.pieces(node.body, scope.new_child(own))

    def statement(self, node: TemplateAction, scope: Scope) -> object:
        names, tokens = _declared(node.tokens)
        value = self.pipeline(deque(tokens), scope)
        if not names:
            return value
        holders = (each for each in scope.maps if "=" in node.tokens and names[0] in each)
        next(holders, scope)[names[0]] = value
        return ""

    def pipeline(self, tokens: deque[str], scope: Scope) -> Any:
        piped: list[object] = []
        while tokens and not tokens[0].startswith(")"):
            name = tokens.popleft() if re.fullmatch(r"[A-Za-z]\w*", tokens[0]) and tokens[0] not in _CONSTANTS else ""
            operands = []
            while tokens and not tokens[0].startswith((")", "|")):
                operands.append(self.operand(tokens, scope))
            piped = [self.called(name, [*operands, *piped])] if name else operands[:1]
            if tokens and tokens[0] == "|":
                tokens.popleft()
        return piped[0] if piped else None

    def operand(self, tokens: deque[str], scope: Scope) -> object:
        token = tokens.popleft()
        if token == "(":
            value = self.pipeline(tokens, scope)
            return self.field(value, tokens.popleft()[1:] if tokens else "")
        if token[0] in '"`':
            return _unquoted(token)
        if token[0] in ".$":
            start, dot, path = token.partition(".")
            return self.field(scope.get(start or "."), dot + path)
        return self.called(token, []) if token in FUNCTIONS else _CONSTANTS.get(token, token)

    def field(self, value: object, path: str) -> object:
        for key in filter(None, path.split(".")):
            value = value if isinstance(value, str) else mapping(value).get(key)
        if path or isinstance(value, Word):
            first = next(mappings_in(value), {}).values() if isinstance(value, dict) else value
            inside = [first] if isinstance(first, Word) else first if isinstance(first, Iterable) else ()
            self.used += [each for each in inside if isinstance(each, Word)][:1] if not isinstance(inside, str) else []
        return value

    def called(self, name: str, arguments: list[Any]) -> object:
        try:
            if name in ("include", "template", "tpl"):
                source, context = (*arguments, None)[:2]
                nodes = parse_template(text(source), "") if name == "tpl" else self.defined[text(source)]
                pieces = self.pieces(nodes, ChainMap({".": context, "$": context}))
                result: object = "".join(piece for piece, _, _ in pieces)
            else:
                result = FUNCTIONS[name](*arguments)
        except (LookupError, TypeError, ValueError, AttributeError):
            return unknown(name)
        return unknown(name) if isinstance(result, str | list) and len(result) > LONGEST_VALUE else result


def _declared(tokens: list[str]) -> tuple[list[str], list[str]]:
    """The variables that `$a, $b := ...` names, and the rest."""
    sign = next((index for index, token in enumerate(tokens[:4]) if token in (":=", "=")), -1)
    return [token for token in tokens[: max(sign, 0)] if token != ","], tokens[sign + 1 :]


def _unquoted(token: str) -> str:
    try:
        return token[1:-1] if token[0] == "`" else str(json.loads(token))
    except ValueError:
        return token[1:-1]
