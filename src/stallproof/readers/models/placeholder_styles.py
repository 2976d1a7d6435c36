"""Rewrites the placeholders of other tools as `${NAME}`, and keeps each line's number.

Jinja and Go write `{{ name }}`. For sed, people write `#NAME`, `<NAME>`, `@NAME@` and the like, or a bare word. A bare
word counts only where it cannot be a slip: in capitals where a number belongs, or in a file named as a template.
"""

import re
from collections.abc import Iterator
from functools import cache

from stallproof.readers.pbtxt.schema import ConfigMessage, Message

_TAG = re.compile(r"\{\{-?(.*?)-?\}\}|\{%[-+]?((?s:.*?))[-+]?%\}|\{#(?s:.*?)#\}")
_NAME_IN_TAG = re.compile(r"(?:^|[\s(])[.$]?(?:Values\.|Env\.)?([A-Za-z_][\w.]*)")
_GO_FUNCTIONS = re.compile(r"""^\s*(?:(?:default|required)\s+(?:"[^"]*"|\S+)|int|quote|toYaml|include)\s+""")
_OPENS, _ELSE, _CLOSES = ("if", "for", "range", "with"), ("else", "elif"), ("end", "endif", "endfor", "endwith")
_SCHEDULING = re.compile(
    r"batching|max_batch_size|instance_group|ensemble_scheduling|queue|preferred|priority|timeout|microseconds"
    r"|\b(count|kind|gpus|passive|step|model_name|decoupled|rate_limiter|resources|oldest|direct|backend|platform)\b"
)
_FORMAT_STYLE = re.compile(r"\w[ :\[]*\{\{\s*(?:\n|\w+\s*:|\}\})")  # Python's str.format doubles every other brace
_MARKED = r"#[A-Za-z_]\w*#?|<[A-Za-z_]\w*>|@\w+@|%\w+%|%\(\w+\)[sd]|\{[A-Za-z_]\w*\}|__\w+__"
_FIELD = re.compile(
    rf"""(?P<field>\b\w+)[ \t]*:[ \t]*(?P<value>\[[^][\n{{}}"]*\]|"(?:\\.|[^"\\\n])*"|"""
    rf"""(?:{_MARKED})(?![ \t]*\w)|[\w$]+)"""
    r"""|^[ \t]*(?P<whole>#?[A-Z][A-Z0-9_]+)(?=[ \t\r]*$)|"(?:\\.|[^"\\\n])*"|#.*""",
    re.MULTILINE,
)
_ITEM = re.compile(rf"(?<![\w$])(?:{_MARKED}|[A-Za-z_]\w*)")
_NAMING_FIELDS = ("backend", "platform", "model_name")


class Unrendered(Exception):
    """A template that says too little until it is rendered."""

    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause, line)
        self.cause = cause
        self.line = line


def has_tags(text: str) -> bool:
    return any(tag[0][1] != "#" for tag in _TAG.finditer(re.sub(r'"(?:\\.|[^"\\\n])*"|#.*', "", text)))


def with_dollar_placeholders(text: str, is_template: bool) -> str:
    if is_template and _FORMAT_STYLE.search(text):
        text = re.sub(r"\{\{|\}\}|\{(\w+)\}", lambda part: f"${part[0]}" if part[1] else part[0][0], text)
    elif is_template or has_tags(text):
        text = "".join(_without_tags(text))
    else:
        text = re.sub(r'"\{\{ *\.?([\w.]+) *\}\}"', r'"${\1}"', text)
    return _FIELD.sub(lambda match: _with_words_marked(match, is_template), text)


def _without_tags(text: str) -> Iterator[str]:
    """A block that has nothing of scheduling counts as its first arm, once."""
    at = 0
    blocks: list[bool] = []  # for each that is open, whether its first arm has ended
    for tag in _TAG.finditer(text):
        before, inside = text[at : tag.start()], (tag[1] or tag[2] or "").strip()
        if blocks and _SCHEDULING.search(re.sub(r"#.*", "", before)):
            line = text.count("\n", 0, at) + 1
            raise Unrendered("a condition or a loop decides its scheduling", line)
        yield _blank(before) if any(blocks) else before
        keyword = re.split(r"[\s(]", inside)[0]
        if keyword in _OPENS:
            blocks.append(False)
        elif keyword in _ELSE + _CLOSES:
            blocks[-1:] = [True] if keyword in _ELSE else []
        elif tag[2] and keyword != "set":
            raise Unrendered(f"its `{keyword}` brings in other text", text.count("\n", 0, tag.start()) + 1)
        elif tag[1] and not any(blocks) and not inside.startswith("/*") and ":=" not in inside:
            name = _NAME_IN_TAG.search(_GO_FUNCTIONS.sub("", inside).replace('"', " "))
            yield f"${{{name[1] if name else 'value'}}}"
        yield _blank(tag[0])
        at = tag.end()
    yield text[at:]


def _blank(text: str) -> str:
    return "\n" * text.count("\n")


def _with_words_marked(match: re.Match[str], is_template: bool) -> str:
    field, value, whole = match["field"], match["value"], match["whole"]
    if whole and is_template and (whole[0] != "#" or re.search("BATCH|INSTANCE|QUEUE|SCHED", whole)):
        return match[0] if whole in _enum_names() else match[0].replace(whole, _placeholder(whole))
    if not field:
        return match[0]
    start = match[0].removesuffix(value)
    if value.startswith('"'):
        is_word = re.fullmatch(_MARKED, value[1:-1]) or (value[1:-1].isupper() and field != "model_name")
        return f'{start}"{_placeholder(value)}"' if is_template and field in _NAMING_FIELDS and is_word else match[0]
    if field not in _scalar_fields() or (value[0] == "#" and _value_follows(match)):
        return match[0]

    def marked(item: re.Match[str]) -> str:
        word, is_number = item[0], _scalar_fields()[field]
        if re.fullmatch(_MARKED, word):
            return _placeholder(word)
        if word in _enum_names() or re.match(r"(?i)(true|false|inf|infinity|nan|[tf])$|(TYPE|KIND|FORMAT)_", word):
            return word
        return _placeholder(word) if is_template or (is_number and word.isupper()) else word

    return start + (value if "$" in value else _ITEM.sub(marked, value))


def _value_follows(match: re.Match[str]) -> bool:
    """Then what looks like `#NAME` is a comment."""
    return bool(re.compile(r".*\n\s*(?:[-\d\[]|\w+\s*(?![\s\w:{\[<]))").match(match.string, match.end()))


def _placeholder(word: str) -> str:
    name = re.search(r"[A-Za-z0-9](?:\w*[A-Za-z0-9])?", word)
    return f"${{{name[0] if name else 'value'}}}"


def _fields(schema: Message, seen: set[str]) -> Iterator[Message]:
    for field in schema.fields if schema.full_name not in seen else ():
        seen.add(schema.full_name)
        yield from _fields(field.message_type, seen) if field.message_type else [field]


@cache
def _scalar_fields() -> dict[str, bool]:
    """Each field that takes no string, and whether it takes a number."""
    fields = [field for field in _fields(ConfigMessage.DESCRIPTOR, set()) if field.cpp_type != field.CPPTYPE_STRING]
    return {field.name: not field.enum_type and field.cpp_type != field.CPPTYPE_BOOL for field in fields}


@cache
def _enum_names() -> frozenset[str]:
    enums = (field.enum_type for field in _fields(ConfigMessage.DESCRIPTOR, set()) if field.enum_type)
    return frozenset(name for enum in enums for name in enum.values_by_name)
