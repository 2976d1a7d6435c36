"""Parses Go's template language into a tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from stallproof.spec.errors import InputError
from stallproof.spec.results.servers import Place

_ACTION = re.compile(r'\{\{(-\s)?\s*(/\*.*?\*/|(?:"(?:\\.|[^"\\\n])*+"|`[^`]*+`|[^{])*?)\s*(\s-)?\}\}', re.DOTALL)
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|`[^`]*`|:=|[(|,=]|\)[\w.]*|[^\s()|,=:]+')
_OPENERS = ("if", "with", "range", "define", "block")


@dataclass
class TemplateText:
    text: str
    place: Place


@dataclass
class TemplateAction:
    tokens: list[str]
    place: Place
    keyword: str = ""  # one of _OPENERS, if it has a body
    body: list["TemplateText | TemplateAction"] = field(default_factory=list)
    otherwise: list["TemplateText | TemplateAction"] = field(default_factory=list)


TemplateNode = TemplateText | TemplateAction


def parse_template(text: str, file: str) -> list[TemplateNode]:
    nodes, closer = _until_closed(_flat(text, file))
    if closer:
        raise InputError(f"this {{{{ {closer.tokens[0]} }}}} closes nothing", *closer.place)
    return nodes


def _flat(text: str, file: str) -> Iterator[TemplateNode]:
    """Text and actions in turn. `{{-` and `-}}` remove the space beside them."""
    at, line, trims = 0, 1, False
    for action in (*_ACTION.finditer(text), None):
        before = text[at : action.start() if action else None]
        kept = before.lstrip() if trims else before
        first_line = line + before.count("\n") - kept.count("\n")
        yield TemplateText(kept.rstrip() if action and action[1] else kept, Place(file, first_line))
        line += before.count("\n")
        if action:
            if not action[2].startswith("/*") and (tokens := _TOKEN.findall(action[2])):
                yield TemplateAction(tokens, Place(file, line))
            at, line, trims = action.end(), line + action[0].count("\n"), bool(action[3])


def _until_closed(flat: Iterator[TemplateNode]) -> tuple[list[TemplateNode], TemplateAction | None]:
    """The nodes up to the next `else` or `end`, and that action."""
    nodes: list[TemplateNode] = []
    for node in flat:
        if isinstance(node, TemplateAction) and node.tokens[0] in ("else", "end"):
            return nodes, node
        is_opener = isinstance(node, TemplateAction) and node.tokens[0] in _OPENERS
        nodes.append(_block(node, flat) if is_opener and isinstance(node, TemplateAction) else node)
    return nodes, None


def _block(opener: TemplateAction, flat: Iterator[TemplateNode]) -> TemplateAction:
    block = TemplateAction(opener.tokens[1:], opener.place, opener.tokens[0])
    block.body, closer = _until_closed(flat)
    if closer and closer.tokens[0] == "else":
        if closer.tokens[1:]:
            block.otherwise = [_block(TemplateAction(closer.tokens[1:], closer.place), flat)]
        else:
            block.otherwise, closer = _until_closed(flat)
    if not closer:
        raise InputError(f"this {{{{ {block.keyword} }}}} has no end", *opener.place)
    return block
