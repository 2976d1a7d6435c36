"""Rewrites a `config.pbtxt` as one plain statement a line, so that Python's `text_format` reads it as Triton does.

On the way it refuses what only the C++ reader refuses, and notes each field's line and each placeholder.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from stallproof.readers.pbtxt.schema import ConfigMessage, Message, first_release_with
from stallproof.readers.pbtxt.tokens import Misspelt, Refused, Token, stray_refusal, string_bytes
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


def _nearest(word: str, choices: list[str]) -> str | None:
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    return next((by_lower[near] for near in difflib.get_close_matches(word[:80].lower(), by_lower, 1, 0.7)), None)


class _FieldWalk:
    def __init__(self, tokens: list[Token], release: Release, placeholders: bool) -> None:
        self.ahead = tokens[::-1]
        self.release = release
        self.placeholders = placeholders
        self.found = ConfigOutline()

    def take(self) -> Token:
        token = self.ahead[-1]
        if token.kind == "stray":
            raise stray_refusal(token)
        if token.kind == "placeholder" and not self.placeholders:
            raise Refused(f"the placeholder {token} was never filled", "Give it a value when rendering.", token.line)
        return token if token.kind == "end" else self.ahead.pop()

    def took(self, mark: str) -> bool:
        return self.ahead[-1].text == mark and bool(self.ahead.pop())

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
            near = _nearest(name.text, list(schema.fields_by_name))
            fix = f"Did you mean {near}?" if near else "Remove it, or move it to the block that it belongs in."
            raise (Misspelt if near else Refused)(f"{schema.name} has no field {name}", fix, name.line)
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
            raise Refused(f"{name} needs a colon before {self.take()}", f"Write {name.text}: VALUE.", name.line)

        def one(line: int) -> None:
            index = counts[name.text] = counts.get(name.text, -1) + 1
            self.value(known, f"{path}{name.text}.{index}" if known.is_repeated else path + name.text, line)

        if not self.took("["):
            return one(name.line)
        if not known.is_repeated:
            raise Refused(f"{name} takes one value, not a list", "Remove the square brackets.", name.line)
        while not self.took("]"):
            one(self.ahead[-1].line)
            if self.ahead[-1].text != "]":
                after = self.take()
                if after.text != "," and after.kind != "placeholder":
                    cause = f"the list of {name} needs `,` or `]` before {after}"
                    raise Refused(cause, "Put a comma between items, and close the list.", after.line)
                if self.ahead[-1].text == "]" and after.text == ",":
                    raise Refused(f"the list of {name} ends with a comma", "Remove the last comma.", after.line)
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
            if near := _nearest(token.text, names):
                raise Misspelt(
                    f"`{known.name}` cannot be {token._replace(text=sign + token.text)}", f"Write {near}.", token.line
                )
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
        raise Refused(f"`{known.name}` cannot be {got}", f"Write {wanted}.", token.line)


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
        return Refused(f"{opener} is never closed", f"Add the missing {_CLOSERS[opener.text]}.", opener.line)
    if token.text == "{":
        fix = "Write protobuf text format, not JSON, and render any {{ template }} first."
    elif opener:
        fix = f"Remove it, or first close the block of line {opener.line} with {_CLOSERS[opener.text]}."
    else:
        fix = "Remove it, or add what is missing before it."
    return Refused(f"a field's name is needed where {token} stands", fix, token.line)
