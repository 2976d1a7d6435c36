"""Rewrites a `config.pbtxt` as one plain statement a line, so that Python's `text_format` reads it as Triton does.

On the way it refuses what only the C++ reader refuses, and notes each field's line and each placeholder.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from stallproof.readers.pbtxt.schema import ConfigMessage, Message, first_release_with
from stallproof.readers.pbtxt.tokens import Misspelt, Refused, Splice, Token, stray_refusal, string_bytes
from stallproof.spec.spelling import nearest, surely_meant
from stallproof.spec.triton.config_text import quoted
from stallproof.spec.triton.releases import NEWEST_KNOWN, Release

_CLOSERS = {"{": "}", "<": ">"}
_BOOLEANS = ("true", "True", "t", "false", "False", "f", "0", "1")


class Statement(NamedTuple):
    path: str  # "instance_group.0.count"
    field: Message  # its descriptor in the schema
    value: str  # "2"; for a block, "{" where it opens, "}" where it closes, or "{}"
    line: int

    @property
    def text(self) -> str:
        return self.value if self.value == "}" else f"{self.field.name}: {self.value}"


class Placeholder(NamedTuple):
    """A placeholder outside quotes, where a value or whole fields belong."""

    text: str
    path: str  # of the field; for whole fields, of the message around them
    line: int
    field: Message | None  # None for whole fields
    statement: int  # the index of the statement that holds a stand-in for it


@dataclass
class ConfigOutline:
    statements: list[Statement] = field(default_factory=list)
    holes: list[Placeholder] = field(default_factory=list)
    skipped: list[Token] = field(default_factory=list)  # names that only a release newer than the schema can know


def outline(tokens: list[Token], release: Release, placeholders: bool) -> ConfigOutline:
    walk = _FieldWalk(tokens, release, placeholders)
    walk.fields(ConfigMessage.DESCRIPTOR, "", None)
    return walk.found


class _FieldWalk:
    def __init__(self, tokens: list[Token], release: Release, placeholders: bool) -> None:
        self.ahead = tokens[::-1]
        self.last_taken = Token("end", "", 1)
        self.release = release
        self.placeholders = placeholders
        self.found = ConfigOutline()

    def take(self) -> Token:
        token = self.ahead[-1]
        if token.kind == "stray":
            raise stray_refusal(token, self.last_taken)
        if token.kind == "placeholder" and not self.placeholders:
            raise Refused(f"the placeholder {token} was never filled", "Give it a value when rendering.", token.line)
        if token.kind != "end":
            self.last_taken = self.ahead.pop()
        return token

    def took(self, mark: str) -> bool:
        return self.ahead[-1].text == mark and bool(self.take())

    def fields(self, schema: Message, path: str, opener: Token | None) -> None:
        counts: dict[str, int] = {}
        while True:
            token = self.take()
            if token.text == _CLOSERS[opener.text] if opener else token.kind == "end":
                return
            if token.kind == "placeholder":
                self.found.holes.append(Placeholder(token.text, path.rstrip("."), token.line, None, -1))
                if self.ahead[-1].text in (":", "{", "<", "["):
                    self.skip_value()
            elif token.kind != "word":
                raise _not_a_field(token, opener)
            elif known := self.field_named(token, schema):
                self.values(known, token, path, counts)
            else:
                self.skip_value()
            if not self.took(";"):
                self.took(",")

    def field_named(self, name: Token, schema: Message) -> Message:
        known = schema.fields_by_name.get(name.text)
        if known and (since := first_release_with(known)) and self.release < since:
            cause = f"{name} is unknown before release {since}"
            raise Refused(cause, f"Remove the field, or upgrade to {since} or later.", name.line)
        if not known and self.release <= NEWEST_KNOWN:
            near = nearest(name.text, schema.fields_by_name)
            fix = f"Did you mean {near}?" if near else "Remove it, or move it to the block that it belongs in."
            mend = _respelt(name, schema.fields_by_name)
            raise (Misspelt if near else Refused)(f"{schema.name} has no field {name}", fix, name.line, *mend)
        if not known:
            self.found.skipped.append(name)
        return known

    def skip_value(self) -> None:
        self.took(":")
        self.took("-")
        depth = 0
        while True:
            token = self.take()
            if token.kind == "end":
                raise Refused("the file ends inside a field", "Close each bracket that is open.", token.line)
            depth += (token.text in ("{", "<", "[")) - (token.text in ("}", ">", "]"))
            if depth <= 0 and self.ahead[-1].kind != "string":
                return

    def values(self, known: Message, name: Token, path: str, counts: dict[str, int]) -> None:
        if not self.took(":") and not known.message_type:
            cause = f"{name} needs a colon before {self.take()}"
            raise Refused(cause, f"Write {name.text}: VALUE.", name.line, name.becoming(f"{name.text}:"))

        def one(line: int) -> None:
            index = counts[name.text] = counts.get(name.text, -1) + 1
            self.value(known, f"{path}{name.text}.{index}" if known.is_repeated else path + name.text, line)

        if self.ahead[-1].text == "[" and not known.is_repeated:
            cause = f"{name} takes one value, not a list"
            raise Refused(cause, "Remove the square brackets.", name.line, *_without_brackets(reversed(self.ahead)))
        if not self.took("["):
            return one(name.line)
        while not self.took("]"):
            one(self.ahead[-1].line)
            if self.ahead[-1].text != "]":
                comma = self.last_taken.becoming(f"{self.last_taken.text},")
                after = self.take()
                if after.text != "," and after.kind != "placeholder":
                    cause = f"the list of {name} needs `,` or `]` before {after}"
                    mend = [comma] if after.text in _CLOSERS or after.kind in ("integer", "float") else []
                    raise Refused(cause, "Put a comma between items, and close the list.", after.line, *mend)
                if self.ahead[-1].text == "]" and after.text == ",":
                    cause = f"the list of {name} ends with a comma"
                    raise Refused(cause, "Remove the last comma.", after.line, after.becoming(""))
                if after.kind == "placeholder":
                    self.ahead.append(after)
        return None

    def value(self, known: Message, path: str, line: int) -> None:
        statements = self.found.statements
        negative = not known.message_type and self.took("-")
        token = self.take()
        if token.kind == "placeholder":
            self.found.holes.append(
                Placeholder(token.text, path, token.line, None if known.message_type else known, len(statements))
            )
            statements.append(Statement(path, known, "{}" if known.message_type else _stand_in(known, token), line))
        elif not known.message_type:
            statements.append(Statement(path, known, self.scalar(known, token, negative), line))
        elif token.text in _CLOSERS:
            statements.append(Statement(path, known, "{", line))
            self.fields(known.message_type, f"{path}.", token)
            statements.append(Statement(path, known, "}", line))
        else:
            raise Refused(f"`{known.name}` takes a block, not {token}", f"Write {known.name} {{ ... }}.", token.line)

    def scalar(self, known: Message, token: Token, negative: bool) -> str:
        kind, sign = token.kind, "-" * negative
        number = _decimal(token) if kind == "integer" else None
        if known.cpp_type == known.CPPTYPE_STRING:
            if kind == "string" and not negative:
                data = string_bytes(token)
                while self.ahead[-1].kind == "string":
                    data += string_bytes(self.take())
                return quoted(data.decode(errors="replace"))
            wanted = "a string in quotes"
        elif known.cpp_type == known.CPPTYPE_BOOL:
            if (number or token.text) in _BOOLEANS and not negative:
                return number or token.text
            wanted = "true or false"
        elif known.enum_type:
            names = list(known.enum_type.values_by_name)
            if number or token.text in names:
                return sign + (number or token.text)
            if kind == "word" and self.release > NEWEST_KNOWN:
                self.found.skipped.append(token)
                return _stand_in(known, token)
            if near := nearest(token.text, names):
                cause = f"`{known.name}` cannot be {token._replace(text=sign + token.text)}"
                raise Misspelt(cause, f"Write {near}.", token.line, *_respelt(token, names))
            wanted = f"one of {', '.join(names)}"
        elif known.cpp_type in (known.CPPTYPE_FLOAT, known.CPPTYPE_DOUBLE):
            if kind == "float" or number == token.text or token.text.lower() in ("inf", "infinity", "nan"):
                return sign + token.text
            wanted = "a decimal number"
        else:
            unsigned = known.cpp_type in (known.CPPTYPE_UINT32, known.CPPTYPE_UINT64)
            if number and not (negative and unsigned):
                return sign + number
            wanted = "a whole number of 0 or more" if unsigned else "a whole number"
        got = token._replace(text=sign + token.text)
        raise Refused(f"`{known.name}` cannot be {got}", f"Write {wanted}.", token.line, *_retyped(token, known))


def _respelt(token: Token, names: Iterable[str]) -> list[Splice]:
    meant = surely_meant(token.text.strip("\"'"), names)
    return [token.becoming(meant)] if meant else []


def _retyped(token: Token, known: Message) -> list[Splice]:
    """The same value, written as this field's type asks."""
    text, is_decimal = token.text, known.cpp_type in (known.CPPTYPE_FLOAT, known.CPPTYPE_DOUBLE)
    if known.cpp_type == known.CPPTYPE_STRING:
        return [token.becoming(quoted(text))] if token.kind in ("word", "integer", "float") else []
    if known.cpp_type == known.CPPTYPE_BOOL:
        return _respelt(token, ("true", "false"))
    if re.fullmatch(r"""(["'])-?(0|[1-9][0-9]*)(\.[0-9]+)?\1""", text):
        return [token.becoming(text[1:-1])]
    number = float(text.rstrip("fF")) if token.kind == "float" and not is_decimal else 0.5
    return [token.becoming(str(int(number)))] if number.is_integer() and number < 2**53 else []


def _without_brackets(from_the_opener: Iterable[Token]) -> list[Splice]:
    """None unless the list has one item."""
    inside, depth = [], 0
    for token in from_the_opener:
        depth += (token.text in ("{", "<", "[")) - (token.text in ("}", ">", "]"))
        inside.append(token)
        if depth == 1 and token.text == ",":
            break
        if depth == 0:
            opener, first, last = inside[0], inside[1], inside[-2]
            before = Splice(opener.start, first.start if first.line == opener.line else opener.end, "")
            after = Splice(last.end if last.line == token.line else token.start, token.end, "")
            return [before, after] if len(inside) > 2 else []
    return []


def _decimal(token: Token) -> str:
    digits = token.text.lower()
    if len(digits.lstrip("0x")) > 40:
        raise Refused(f"{token} is out of range", "Write a smaller number.", token.line)
    return str(int(digits, 16 if digits.startswith("0x") else 8 if digits.startswith("0") else 10))


def _stand_in(known: Message, token: Token) -> str:
    """A harmless value, so that the rest of the file can be read."""
    if known.cpp_type == known.CPPTYPE_STRING:
        return quoted(token.text)
    return "0" if known.cpp_type == known.CPPTYPE_BOOL or (known.enum_type and known.name != "data_type") else "1"


def _not_a_field(token: Token, opener: Token | None) -> Refused:
    if opener and token.kind == "end":
        closer = _CLOSERS[opener.text]
        return Refused(
            f"{opener} is never closed", f"Add the missing {closer}.", opener.line, token.becoming(f"\n{closer}\n")
        )
    if token.text == "{":
        fix = "Write protobuf text format, not JSON, and render any {{ template }} first."
    elif opener:
        fix = f"Remove it, or first close the block of line {opener.line} with {_CLOSERS[opener.text]}."
    else:
        fix = "Remove it, or add what is missing before it."
    return Refused(f"a field's name is needed where {token} stands", fix, token.line)
