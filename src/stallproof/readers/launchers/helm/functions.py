"""The template functions that charts use on the way to a container. Every scalar is text here, as YAML wrote it."""

import json
import re
from functools import reduce
from typing import Any

from stallproof.readers.launchers.documents import mapping, merged


def text(value: object) -> str:
    if isinstance(value, list):
        return f"[{' '.join(map(text, value))}]"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def is_true(value: object) -> bool:
    return bool(value) and value not in ("false", "False", "0")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _yaml(value: object) -> str:
    """The top level is a block, so that a template can add to it."""
    if value and isinstance(value, list):
        return "\n".join(f"- {_json(item)}" for item in value)
    if value and isinstance(value, dict):
        return "\n".join(f"{_json(key)}: {_json(item)}" for key, item in value.items())
    return _json(value)


def _indented(width: str, value: object) -> str:
    return "\n".join(" " * min(int(width), 200) + line for line in text(value).split("\n"))


def _formatted(pattern: str, *values: object) -> str:
    rest = iter(values)
    return re.sub(r"%([svdq])", lambda verb: (_json if verb[1] == "q" else str)(text(next(rest, ""))), pattern)


def _indexed(node: Any, key: str) -> object:
    return node[int(key)] if isinstance(node, list) else mapping(node).get(key)


def _number(value: object) -> float:
    return float(text(value) or 0)


FUNCTIONS: dict[str, Any] = {
    "default": lambda fallback, value=None: value if is_true(value) else fallback,
    "required": lambda _, value: value,
    "coalesce": lambda *values: next(filter(is_true, values), None),
    "ternary": lambda yes, no, condition: yes if is_true(condition) else no,
    "and": lambda *values: next((value for value in values if not is_true(value)), values[-1]),
    "or": lambda *values: next(filter(is_true, values), values[-1]),
    "not": lambda value: not is_true(value),
    "empty": lambda value: not is_true(value),
    "eq": lambda first, *others: text(first) in map(text, others),
    "ne": lambda first, second: text(first) != text(second),
    "gt": lambda first, second: _number(first) > _number(second),
    "ge": lambda first, second: _number(first) >= _number(second),
    "lt": lambda first, second: _number(first) < _number(second),
    "le": lambda first, second: _number(first) <= _number(second),
    "int": lambda value: text(value) or "0",
    "int64": lambda value: text(value) or "0",
    "toString": text,
    "quote": lambda value: _json(text(value)),
    "squote": lambda value: f"'{text(value)}'",
    "toYaml": _yaml,
    "toJson": _json,
    "indent": _indented,
    "nindent": lambda width, value: "\n" + _indented(width, value),
    "printf": _formatted,
    "print": lambda *values: "".join(map(text, values)),
    "join": lambda separator, values: separator.join(map(text, values or ())),
    "splitList": lambda separator, value: text(value).split(separator),
    "lower": lambda value: text(value).lower(),
    "upper": lambda value: text(value).upper(),
    "trim": lambda value: text(value).strip(),
    "trunc": lambda length, value: text(value)[: int(length)],
    "trimPrefix": lambda part, value: text(value).removeprefix(part),
    "trimSuffix": lambda part, value: text(value).removesuffix(part),
    "replace": lambda old, new, value: text(value).replace(old, new),
    "contains": lambda part, value: text(part) in text(value),
    "hasPrefix": lambda part, value: text(value).startswith(part),
    "list": lambda *values: list(values),
    "append": lambda values, value: [*(values or ()), value],
    "concat": lambda *lists: [value for values in lists for value in values or ()],
    "dict": lambda *parts: dict(zip(parts[::2], parts[1::2], strict=False)),
    "merge": lambda *nodes: reduce(merged, map(mapping, reversed(nodes))),
    "mergeOverwrite": lambda *nodes: reduce(merged, map(mapping, nodes)),
    "deepCopy": lambda value: value,
    "hasKey": lambda node, key: key in mapping(node),
    "get": _indexed,
    "index": lambda node, *keys: reduce(_indexed, keys, node),
    "len": lambda value: str(len(value or ())),
}
