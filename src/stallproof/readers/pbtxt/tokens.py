"""Splits a `config.pbtxt` into tokens by the rules of protobuf's C++ reader, which are not those of Python's."""

import re
import unicodedata
from typing import NamedTuple

from stallproof.readers.files import too_deep
from stallproof.spec.errors import MAX_NESTING

_TOKEN = re.compile(
    r"""
    (?:[ \t\r\v\f]+|\#[^\n\0]*)*+
    (?: (?P<newline>\n)
      | (?P<mark>[][{}<>:,;-])
      | (?P<placeholder>\w*+(?:\$(?:\{[^{}\n:][^{}\n]*+\}|[A-Za-z_])\w*+)+)
      | (?P<word>[A-Za-z_]\w*)
      | (?P<string>"(?:[^"\\\n\0]|\\.)*+"|'(?:[^'\\\n\0]|\\.)*+')
      | (?P<integer>(?:0[xX][0-9a-fA-F]+|0[0-7]*|[1-9][0-9]*)(?![\w.]))
      | (?P<float>(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?[fF]?(?![\w.]))
      | (?P<stray>[0-9][\w.]*|//|[\u2018\u2019\u201c\u201d](?:[^\u2018\u2019\u201c\u201d"\n]*+[\u2019\u201d"])?|.)
      | (?P<end>\Z)
    )""",
    re.VERBOSE | re.ASCII,
)
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d"
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|U(00[01][0-9a-fA-F]{5})|(.))")
_SIMPLE_ESCAPES = dict(zip(b"abfnrtv\\?'\"", b"\a\b\f\n\r\t\v\\?'\"", strict=True))


class Splice(NamedTuple):
    """A stretch of the text, and what takes its place."""

    start: int
    end: int
    new: str


class Refused(Exception):
    """Text that Triton cannot parse. It has a `mend` where only one thing can have been meant."""

    def __init__(self, cause: str, fix: str, line: int, *mend: Splice) -> None:
        super().__init__(cause, fix, line)
        self.cause = cause
        self.fix = fix
        self.line = line
        self.mend = mend


class Misspelt(Refused):
    """A word that is near to one that Triton knows, and so is a slip and no placeholder."""


class Token(NamedTuple):
    kind: str  # a group of _TOKEN
    text: str
    line: int
    start: int = 0  # its offset in the text

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def becoming(self, new: str) -> Splice:
        return Splice(self.start, self.end, new)

    def __str__(self) -> str:
        if self.kind == "end":
            return "the end of the file"
        return f"`{self.text}`" if len(self.text) <= 40 else f"`{self.text[:40]}...`"


def tokens(text: str, file: str) -> list[Token]:
    """Ends with a token of kind `end`, or at the first `stray` one."""
    found: list[Token] = []
    line, depth = 1, 0
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup or "end"
        if kind == "newline":
            line += 1
            continue
        token = Token(kind, match[kind], found[-1].line if kind == "end" and found else line, match.start(kind))
        found.append(token)
        if kind == "mark":
            depth += (token.text in "{<[") - (token.text in "}>]")
            if depth > MAX_NESTING:
                raise too_deep(file, line)
        elif kind in ("stray", "end"):
            break
    return found


def stray_refusal(token: Token, previous: Token) -> Refused:
    char = token.text[0]
    if char in "0123456789":
        cause, fix = f"{token} is not a number", "Write plain digits, with no unit, separator or leading zero."
    elif char == "/":
        cause, fix = "`//` and `/* */` do not start a comment", "Start each comment with #."
    elif char in "\"'":
        cause, fix = "a string is not closed on its line", "Add the closing quote."
    elif char in _CURLY_QUOTES:
        cause, fix = "a curly quote does not delimit a string", 'Use the plain quote, ".'
    elif char == "+":
        cause, fix = "a number may not start with +", "Remove the sign."
    elif char == "=":
        cause, fix = "`=` does not set a field", "Write NAME: VALUE."
    elif char.isascii() and char.isprintable():
        cause, fix = f"{token} is not allowed outside a string or a comment", "Remove it, or put the value in quotes."
    else:
        is_byte = "\udc80" <= char <= "\udcff"
        name = f"byte 0x{ord(char) & 0xFF:02X}" if is_byte else f"U+{ord(char):04X} {unicodedata.name(char, '')}"
        cause, fix = f"{name.strip()} is not allowed outside a string", "Remove it, or type it again in ASCII."
    meant = _meant_by(token.text, previous)
    return Refused(cause, fix, token.line, *([] if meant is None else [token.becoming(meant)]))


def _meant_by(stray: str, previous: Token) -> str | None:
    if re.fullmatch(r"[1-9][0-9]*(_[0-9]+)+", stray):
        return stray.replace("_", "")
    if stray[0] in _CURLY_QUOTES:
        return f'"{stray[1:-1]}"' if len(stray) > 1 else None
    if stray == "+":
        return "" if previous.kind == "mark" else None  # after a number it is a sum
    invisible = {"Zs": " ", "Cf": ""}.get(unicodedata.category(stray[0]))
    return {"//": "#", "=": ":"}.get(stray, invisible)


def string_bytes(token: Token) -> bytes:
    """What a string token stands for, with its escapes undone."""

    def unescaped(match: re.Match[bytes]) -> bytes:
        octal, hexadecimal, short, long, other = match.groups()
        if octal or hexadecimal:
            return bytes([int(octal, 8) & 0xFF if octal else int(hexadecimal, 16)])
        if short or long:
            return chr(min(int(short or long, 16), 0x10FFFF)).encode(errors="replace")
        if other[0] not in _SIMPLE_ESCAPES:
            escape = match[0].decode(errors="replace")
            at = token.start + 1 + len(match.string[: match.start()].decode(errors="surrogateescape"))
            fix = "Write a backslash in a string as two."
            raise Refused(f"`{escape}` is not an escape", fix, token.line, Splice(at, at, "\\"))
        return bytes([_SIMPLE_ESCAPES[other[0]]])

    return _ESCAPE.sub(unescaped, token.text[1:-1].encode(errors="surrogateescape"))
