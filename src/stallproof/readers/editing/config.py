"""Sets, removes or moves one field in the text of a `config.pbtxt`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from stallproof.readers.pbtxt.tokens import Token, tokens

_CLOSERS = {"{": "}", "<": ">"}
# Placeholders that the tokens do not know. Each is hidden behind a word of its own length.
_FOREIGN = re.compile(r"\{\{[^\n]*?\}\}|(?<=: )(?:#[A-Z_]\w*(?=\s*\n\s*[A-Za-z}\]])|<\w+>|@\w+@|%\w+%)")
_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(#[^\r\n]*)""")


class CannotEdit(Exception):
    """The text is not as the change expects."""


@dataclass
class ValueSpan:
    start: int
    end: int
    fields: list["FieldSpan"] | None = None  # of a block


@dataclass
class FieldSpan:
    """One writing of a field: its name and one value, or a list of them."""

    name: str
    start: int
    end: int = 0
    values: list[ValueSpan] = field(default_factory=list)


def with_field(text: str, path: str, value: str | None) -> str:
    """`path` and `value` are those of a `SetField`."""
    return _changed(text, _whole(text), path.split("."), value)


def with_item_last(text: str, path: str) -> str:
    """`path` is that of a `MoveLast`. The comments on the lines above an item go with it."""
    *blocks, name, index = path.split(".")
    block = _whole(text)
    for outer in blocks:
        block = _items(block, outer, at_least=1)[0][1]
    items = _items(block, name, at_least=int(index) + 1)[int(index) :]
    values = [(item.start, item.end) for _, item in items]
    comments = [_comments_above(text, item.start) for _, item in items]
    moves = (zip(spans, [*spans[1:], spans[0]], strict=True) for spans in (comments, values))
    moved = text
    for (start, end), (new_start, new_end) in sorted((move for each in moves for move in each), reverse=True):
        moved = moved[:start] + text[new_start:new_end] + moved[end:]
    return moved


def _whole(text: str) -> ValueSpan:
    ahead = tokens(_FOREIGN.sub(lambda found: "X" * len(found[0]), text), "")[::-1]
    return ValueSpan(-1, len(text), _fields(ahead, ""))


def _items(block: ValueSpan, name: str, at_least: int = 0) -> list[tuple[FieldSpan, ValueSpan]]:
    items = [(span, item) for span in block.fields or () if span.name == name for item in span.values]
    if len(items) < at_least:
        raise CannotEdit
    return items


def _comments_above(text: str, at: int) -> tuple[int, int]:
    """Empty, and at `at`, where another item ends on its line."""
    start = end = text.rfind("\n", 0, at) + 1
    if re.search(r"[{}<>\[]", text[start:at]):
        return at, at
    while start and text[(above := text.rfind("\n", 0, start - 1) + 1) : start].lstrip().startswith("#"):
        start = above
    return start, end


def _fields(ahead: list[Token], closer: str) -> list[FieldSpan]:
    found = []
    while ahead[-1].text != closer:
        name = _take(ahead)
        span = FieldSpan(name.text, name.start, name.end)
        if ahead[-1].text == ":":
            ahead.pop()
        elif ahead[-1].text not in ("[", *_CLOSERS):  # a placeholder for whole fields
            continue
        if ahead[-1].text == "[":
            ahead.pop()
            while ahead[-1].text != "]":
                span.values.append(_value(ahead))
                _skip(ahead, ",")
            span.end = ahead.pop().end
        else:
            span.values.append(_value(ahead))
            span.end = span.values[0].end
        _skip(ahead, ",", ";")
        found.append(span)
    return found


def _take(ahead: list[Token]) -> Token:
    if len(ahead) < 2:
        raise CannotEdit
    return ahead.pop()


def _skip(ahead: list[Token], *marks: str) -> None:
    if ahead[-1].text in marks:
        ahead.pop()


def _value(ahead: list[Token]) -> ValueSpan:
    first = last = _take(ahead)
    if first.text in _CLOSERS:
        inside = _fields(ahead, _CLOSERS[first.text])
        return ValueSpan(first.start, ahead.pop().end, inside)
    while last.text == "-" or last.kind == ahead[-1].kind == "string":
        last = _take(ahead)
    return ValueSpan(first.start, last.end)


def _changed(text: str, block: ValueSpan, path: Sequence[str], value: str | None) -> str:
    if block.fields is None:
        raise CannotEdit
    name, *rest = path
    written = [span for span in block.fields if span.name == name]
    items = _items(block, name)
    if rest == ["+"] and value is not None:
        return _added(text, _up_to(block, written[-1]) if written else block, _spelt([name], value))
    if not rest:
        for extra in reversed(written[value is not None :]):
            text = _removed(text, extra.start, extra.end)
        if value is None:
            return text
        return _replaced(text, written[0], value) if written else _added(text, block, _spelt(path, value))
    index = int(rest.pop(0)) if rest[0].isdecimal() else 0
    if index >= len(items):
        if value is not None and index > len(items):
            raise CannotEdit
        return text if value is None else _added(text, block, _spelt(path, value))
    span, item = items[index]
    if rest:
        return _changed(text, item, rest, value)
    if value is not None:
        return text[: item.start] + value + text[item.end :]
    if len(span.values) == 1:
        return _removed(text, span.start, span.end)
    if item is span.values[-1]:  # a list may not end with a comma
        comma = _comma_after(text, span.values[-2].end)
        text = _removed(text, item.start, item.end)
        return text[:comma] + text[comma + 1 :]
    return _removed(text, item.start, item.end)


def _up_to(block: ValueSpan, last: FieldSpan) -> ValueSpan:
    """The block as if it closed where the field after this one starts."""
    assert block.fields
    count = block.fields.index(last) + 1
    if count == len(block.fields):
        return block
    return ValueSpan(max(block.start, 0), block.fields[count].start + 1, block.fields[:count])


def _comma_after(text: str, start: int) -> int:
    if gap := re.compile(r"(?:\s|#[^\n]*+)*+,").match(text, start):
        return gap.end() - 1
    raise CannotEdit


def _spelt(path: Sequence[str], value: str) -> str:
    *blocks, name = (part for part in path if not part.isdecimal())
    text = f"{name} {value}" if value.startswith("{") else f"{name}: {value}"
    for block in reversed(blocks):
        text = f"{block} {{ {text} }}"
    return text


def _replaced(text: str, span: FieldSpan, value: str) -> str:
    opening = re.compile(r"\s*:?\s*").match(text, span.start + len(span.name))
    start = opening.end() if opening else span.end
    colon = "" if value[0] in "{[" or ":" in text[span.start : start] else ": "
    return text[:start] + colon + value + _comments(text, start, span.end, after_value=True) + text[span.end :]


def _added(text: str, block: ValueSpan, new: str) -> str:
    """After the block's last field: on a line of its own if that has one, and else beside it."""
    newline, closer = _newline(text), block.end - (block.start >= 0)
    last = block.fields[-1] if block.fields else None
    end = last.end if last else block.start + 1
    line_end = text.find("\n", end, closer)
    if block.start < 0 and line_end < 0:
        return text + newline * bool(text) + (_indent(text, last.start) if last else "") + new + newline * (not text)
    if line_end < 0:
        return f"{text[:end]} {new}{' ' * (end == closer)}{text[end:]}"
    indent = _indent(text, last.start) if last else _indent(text, closer) + "  " * (block.start >= 0)
    return text[: line_end + 1] + indent + new + newline + text[line_end + 1 :]


def _removed(text: str, start: int, end: int) -> str:
    """Takes the separator too, and the line if nothing is left on it. Comments stay."""
    comments = _comments(text, start, end, after_value=False)
    after = re.compile(r"[ \t]*[,;]?[ \t]*").match(text, end)
    before, rest = text[:start], text[after.end() if after else end :]
    if not re.match(r"\r?\n|\Z", rest):
        return before + comments + rest
    if comments:
        return before + comments.rstrip() + rest
    before = before.rstrip(" \t")
    return before + (rest.partition("\n")[2] if before.endswith("\n") or not before else rest)


def _comments(text: str, start: int, end: int, after_value: bool) -> str:
    """Those in a stretch that goes, each with a line end after it."""
    found = [match[1] for match in _COMMENT.finditer(text, start, end) if match[1]]
    return "".join(f"{' ' * after_value}{comment}{_newline(text)}{_indent(text, start)}" for comment in found)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _indent(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]
