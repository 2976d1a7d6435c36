"""Expands variables and quotes as a shell does. Compose files and Dockerfiles use a part of the same rules.

A part whose value the files do not give becomes an *unknown*: its name between two marks that no real text holds. It
passes through any later expansion unchanged, so a word that is only partly known keeps the part that is.
"""

import re
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Self

from stallproof.spec.results.servers import Place

RELEASE_NUMBER = re.compile(r"(?<![\d.])[12]\d\.(?:0[1-9]|1[0-2])(?!\d)")
LONGEST_VALUE = 100_000
_UNKNOWN = re.compile("\ue000([^\ue000\ue001]*)\ue001")
_PLAIN = re.compile(r"""[^\\'"$`\s]+""")
_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!]", re.ASCII)
_PARAMETER = re.compile(r"(\w+|[@*])(?:\[([@*]|\d+)\])?(:?[-=+?]|##?|%%?|//?|:|\Z)(.*)", re.DOTALL | re.ASCII)


class Word(str):
    """Text that knows where it was written. If it holds a release's number, that is where the number was written."""

    place: Place

    def __new__(cls, text: str, place: Place) -> Self:
        word = super().__new__(cls, text)
        word.place = place
        return word


def place_of(text: str, otherwise: Place) -> Place:
    return text.place if isinstance(text, Word) else otherwise


def unknown(name: str) -> str:
    return "\ue000" + re.sub(r"[^\w.@-]", "", name)[:60] + "\ue001"


def unknowns_in(*texts: str) -> list[str]:
    return list(dict.fromkeys(name for text in texts for name in _UNKNOWN.findall(text)))


def starts_unknown(text: str) -> bool:
    return bool(_UNKNOWN.match(text))


def without_unknowns(text: str) -> str:
    return _UNKNOWN.sub("", text)


def readable(text: str) -> str:
    return _UNKNOWN.sub(r"${\1}", text)


@dataclass
class Expander:
    variables: MutableMapping[str, tuple[str, ...]]  # a plain variable is an array of one
    place: Place
    closed: bool = False  # every variable that is set is listed, so any other is empty and not unknown
    output_of: Callable[[str], str] = lambda command: unknown(command.strip().partition(" ")[0])
    _used: list[str] = field(default_factory=list)

    def words(self, raw: str) -> list[Word]:
        groups: list[list[str]] = [[]]
        for piece in self._pieces(raw):
            if piece is None:
                groups.append([])
            else:
                groups[-1].append(piece)
        # "$@" with no arguments is no word, where "" is an empty one.
        return [self._placed(group, raw) for group in groups if any(group) or (group and "@" not in raw)]

    def word(self, raw: str) -> Word:
        return self._placed((" " if piece is None else piece for piece in self._pieces(raw)), raw)

    def interpolated(self, raw: str) -> Word:
        """Compose's rules: quotes are ordinary characters, and `$$` is a dollar sign."""
        pieces, at = [], 0
        while (dollar := raw.find("$", at)) >= 0:
            pieces.append(raw[at:dollar])
            if re.match(r"[{A-Za-z_]", raw[dollar + 1 : dollar + 2]):
                values, at = self._dollar(raw, dollar)
                pieces.append(" ".join(values))
            else:
                pieces.append("$")
                at = dollar + 1 + raw.startswith("$$", dollar)
        return self._placed([*pieces, raw[at:]], raw)

    def _placed(self, pieces: Iterable[str], raw: str) -> Word:
        text, place = "".join(pieces), self.place
        if number := RELEASE_NUMBER.search(text):
            place = next((place_of(value, place) for value in self._used if number[0] in value), place)
        return Word(text if len(text) <= LONGEST_VALUE else unknown(raw), place)

    def _pieces(self, raw: str) -> Iterator[str | None]:
        """The text of the words, with None between two words."""
        at, quoted = 0, False
        while at < len(raw):
            char = raw[at]
            if plain := _PLAIN.match(raw, at):
                yield plain[0]
                at = plain.end()
            elif char == "\\":
                escaped = raw[at + 1 : at + 2]
                if escaped != "\n":
                    yield escaped if not quoted or escaped in '$`"\\' else char + escaped
                at += 2
            elif char == '"':
                yield ""
                at, quoted = at + 1, not quoted
            elif char == "'" and not quoted:
                end = _found(raw, "'", at + 1)
                yield raw[at + 1 : end]
                at = end + 1
            elif char in "$`":
                values, at = self._dollar(raw, at)
                yield from _split(values, quoted)
            else:
                yield char if quoted else None
                at += 1

    def _dollar(self, raw: str, at: int) -> tuple[tuple[str, ...], int]:
        """The values of the expansion that starts here, and where it ends."""
        if raw[at] == "`":
            end = _found(raw, "`", at + 1)
            return (self.output_of(raw[at + 1 : end]),), end + 1
        if raw.startswith(("${", "$("), at):
            end = _closing(raw, at + 1)
            inside = raw[at + 2 : end]
            return self._parameter(inside) if raw[at + 1] == "{" else (self.output_of(inside),), end + 1
        if name := _NAME.match(raw, at + 1):
            return self._parameter(name[0]), name.end()
        return ("$",), at + 1

    def _parameter(self, inside: str) -> tuple[str, ...]:
        if not (parts := _PARAMETER.match(inside)):
            return (unknown(inside),)
        name, index, operator, operand = parts.groups()
        values = self.variables.get("@" if name == "*" else name)
        if values is not None and name not in ("@", "*") and index not in ("@", "*"):
            position = int((index or "0")[:6])
            values = values[position : position + 1] or None
        self._used += values or ()
        is_set = bool(values) and (not operator.startswith(":") or any(values or ()))
        match operator.removeprefix(":"):
            case "-" | "=" if not is_set:
                values = (self.word(operand),)
                if operator.endswith("="):
                    self.variables[name] = values
            case "+" if values is not None or self.closed:
                values = tuple(self.words(operand)) if is_set else ()
            case "" if operator and values:
                values = values[int(operand) - (name == "@") :] if _is_offset(name, index, operand) else None
                return values if values is not None else (unknown(name),)
            case "#" | "##" | "%" | "%%" | "/" | "//" if values:
                values = tuple(self._edited(value, operator, operand) for value in values)
        if values is None:
            return () if self.closed else (unknown(name),)
        return values

    def _edited(self, value: str, operator: str, operand: str) -> str:
        """`${A%/*}` and its like."""
        if unknowns_in(value) or len(value) > 1_000:
            return unknown(operand) if len(value) > 1_000 else value
        if operator.startswith("/"):
            old, _, new = operand.partition("/")
            return value.replace(self.word(old), self.word(new), -1 if operator == "//" else 1) if old else value
        pattern, lengths = self.word(operand), range(len(value) + 1)
        for length in reversed(lengths) if len(operator) == 2 else lengths:
            cut = length if operator.startswith("#") else len(value) - length
            removed, kept = (value[:cut], value[cut:]) if operator.startswith("#") else (value[cut:], value[:cut])
            if fnmatchcase(removed, pattern):
                return kept
        return value


def _is_offset(name: str, index: str | None, operand: str) -> bool:
    return "@" in (name, index) and bool(re.fullmatch(r"[1-9]", operand))


def _split(values: Iterable[str], quoted: bool) -> Iterator[str | None]:
    for position, value in enumerate(values):
        if position:
            yield None
        if quoted:
            yield value
        else:
            yield from (None if part.isspace() else part for part in re.findall(r"\s+|\S+", value))


def _found(text: str, char: str, start: int) -> int:
    return end if (end := text.find(char, start)) >= 0 else len(text)


def _closing(text: str, opening: int) -> int:
    opener, depth = text[opening], 0
    for bracket in re.compile(r"[{}]" if opener == "{" else r"[()]").finditer(text, opening):
        depth += 1 if bracket[0] == opener else -1
        if not depth:
            return bracket.start()
    return len(text)
