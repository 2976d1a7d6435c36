"""Works out strings, numbers and paths from their parts."""

import ast
import itertools
import json
import math
import operator
import os
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from stallproof.readers.calls.machine import Machine
from stallproof.readers.calls.values import (
    MAX_POSSIBILITIES,
    UNKNOWN,
    Arguments,
    Atom,
    Const,
    Items,
    Listing,
    UnknownValue,
    Value,
    const,
    derived,
    items_of,
    join,
)
from stallproof.readers.models.templates import PLACEHOLDER

_WIDE_FIELD = re.compile(r"[:%][^{}%a-z]*([0-9]{4}|\*|\{)")

OPERATORS: dict[type[ast.AST], Callable[[Any, Any], object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: lambda a, b: a * b if isinstance(a, int) and isinstance(b, int) else _refuse(),
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: lambda a, b: _narrow(a) % (tuple(b) if isinstance(b, list) else b),
    ast.BitOr: lambda a, b: a | b if isinstance(a, int) and isinstance(b, int) else _refuse(),
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}

PURE_FUNCTIONS: dict[str, Callable[..., object]] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": bool,
    "json.loads": json.loads,
    "ast.literal_eval": ast.literal_eval,
    "os.fspath": os.fspath,
    "os.path.join": os.path.join,
    "os.path.dirname": os.path.dirname,
    "os.path.basename": os.path.basename,
    "os.path.normpath": os.path.normpath,
    "os.path.abspath": os.path.normpath,
    "os.path.realpath": os.path.normpath,
    "pathlib.Path": PurePath,
}
_STRING_METHODS = {
    *("strip", "lstrip", "rstrip", "lower", "upper", "casefold", "title", "capitalize", "replace", "removeprefix"),
    *("removesuffix", "split", "rsplit", "splitlines", "partition", "rpartition", "startswith", "endswith"),
    *("isdigit", "encode", "decode", "joinpath"),
}


def parameter(text: str) -> Value:
    """A string from the config, where a placeholder is still to be filled."""
    found = PLACEHOLDER.search(text)
    return (UnknownValue(f"the placeholder {found[0]}", text),) if found else const(text)


def compute(m: Machine, function: Callable[..., object], arguments: Arguments, keeps_text: bool = False) -> Value:
    """Applies a pure function to every mix of its arguments. `keeps_text`: it carries a placeholder over unchanged."""
    values = [*arguments.positional, *arguments.named.values()]
    count = math.prod(map(len, values))
    if arguments.rest or count > MAX_POSSIBILITIES:
        return derived(*arguments.values)
    m.spend(count)
    results = []
    for atoms in itertools.product(*values):
        try:
            plain = [_plain(atom, keeps_text) for atom in atoms]
            split = len(arguments.positional)
            result = function(*plain[:split], **dict(zip(arguments.named, plain[split:], strict=True)))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, SyntaxError, MemoryError):
            m.risky_calls += 1
            results.append(derived(atoms))
        else:
            results.append(from_plain(m, result, any(isinstance(atom, UnknownValue | Listing) for atom in atoms)))
    return join(results)


def from_plain(m: Machine, plain: object, templated: bool = False) -> Value:
    m.spend()
    if isinstance(plain, list | tuple | set):
        ordered = sorted(plain, key=str) if isinstance(plain, set) else plain
        return m.heap.listing(Items(tuple(from_plain(m, item, templated) for item in ordered)))
    if isinstance(plain, dict):
        return m.heap.dictionary({Const(key): from_plain(m, item, templated) for key, item in plain.items()})
    return parameter(plain) if templated and isinstance(plain, str) and const(plain) != UNKNOWN else const(plain)


def string_method(m: Machine, receiver: Atom, name: str, arguments: Arguments) -> Value:
    given = Arguments(((receiver,), *arguments.positional), arguments.named, arguments.rest)
    if name in ("resolve", "absolute", "as_posix"):
        return (receiver,)
    if name == "format":
        return compute(m, lambda text, /, *a, **k: _narrow(text).format(*a, **k), given, isinstance(receiver, Const))
    if name == "zfill":
        return compute(m, lambda text, width: text.zfill(width) if width < 1000 else _refuse(), given)
    if name != "join" and name not in _STRING_METHODS:
        return derived(*given.values)

    def method(text: object, *more: object) -> object:
        return getattr(text, name)(*(tuple(item) if isinstance(item, list) else item for item in more))

    return compute(m, method, given, name in ("join", "strip"))


def formatted(value: object, spec: str) -> str:
    return format(value, _narrow(f":{spec}")[1:])


def _plain(atom: Atom, keeps_text: bool) -> object:
    if isinstance(atom, Const):
        return atom.value
    if isinstance(atom, UnknownValue) and atom.text and keeps_text:
        return atom.text
    if isinstance(atom, Listing) and (items := items_of(atom)).exact:
        flat = all(len(value) == 1 and not isinstance(value[0], Listing) for value in items.values)
        if flat:
            return [_plain(value[0], keeps_text) for value in items.values]
    return _refuse()


def _narrow(template: Any) -> Any:
    """Refuses a format whose field could be made wide enough to fill the memory."""
    return _refuse() if isinstance(template, str | bytes) and _WIDE_FIELD.search(str(template)) else template


def _refuse() -> object:
    raise ValueError
