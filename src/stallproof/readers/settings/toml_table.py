"""Reads TOML strictly: each value is asked for by its type, and each error names its line."""

import datetime
import re
import tomllib
from collections.abc import Collection, Iterator
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from stallproof.readers.files import decode, read_bytes, shown
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.setting import suggestion

KeyPath = tuple[str | int, ...]

_MAX_TRIES = 200  # at finding the end of one value that spans lines
_LOOKALIKES = {
    "\u201c\u201d\u2018\u2019": "curly quotes: type straight ones",
    "\xa0": "a non-breaking space: retype it",
}


class TomlFile:
    def __init__(self, path: Path) -> None:
        self.name = shown(path)
        data = read_bytes(path)
        try:
            self.text = decode(data)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError("this is not UTF-8 text: save the file as UTF-8", self.name, line) from None

    def parse(self) -> "TomlTable":
        try:
            # As a float, the release 24.10 would become 24.1.
            return TomlTable(self, (), tomllib.loads(self.text, parse_float=Decimal))
        except RecursionError:
            raise InputError("its lists or tables are nested too deeply", self.name) from None
        except (ValueError, ArithmeticError) as error:
            cause, _, place = str(error).partition(" (at ")
            lines = self.text.rstrip().split("\n")
            line = min(int(found[1]), len(lines)) if (found := re.match(r"line (\d+)", place)) else len(lines)
            raise InputError(f"not valid TOML: {cause}{_hint(cause, lines[line - 1])}", self.name, line) from None

    @cached_property
    def lines(self) -> dict[KeyPath, int]:
        """tomllib keeps no positions, so each statement is parsed again on its own."""
        found: dict[KeyPath, int] = {}
        counts: dict[KeyPath, int] = {}
        table: KeyPath = ()
        for line, statement, parsed in self._statements():
            is_header = statement.lstrip().startswith("[")
            paths = [(*(() if is_header else table), *path) for path in _paths(parsed)]
            if is_header:
                table = paths[-1]
                if table[-1] == 0:
                    counts[table] = counts.get(table, -1) + 1
                    paths[-1] = table = (*table[:-1], counts[table])
            for path in paths:
                found.setdefault(path, line)
        return found

    def _statements(self) -> Iterator[tuple[int, str, object]]:
        pending: list[str] = []
        tries = 0
        for number, line in enumerate(self.text.split("\n"), 1):
            pending.append(line + "\n")
            if len(pending) > 1 and not any(end in line for end in ("]", '"""', "'''")):
                continue
            try:
                parsed = tomllib.loads(statement := "".join(pending))
            except tomllib.TOMLDecodeError:
                if (tries := tries + 1) > _MAX_TRIES:
                    return
            else:
                yield number + 1 - len(pending), statement, parsed
                pending, tries = [], 0


def _paths(value: object) -> Iterator[KeyPath]:
    pending: list[tuple[KeyPath, object]] = [((), value)]
    for path, item in pending:
        if path:
            yield path
        if isinstance(item, dict | list):
            inner = item.items() if isinstance(item, dict) else enumerate(item)
            pending += [((*path, key), part) for key, part in inner]


def _hint(cause: str, line: str) -> str:
    for characters, advice in _LOOKALIKES.items():
        if any(character in line for character in characters):
            return f". The line has {advice}"
    if "\r" in line.rstrip("\r"):
        return ". End each line with LF or CRLF"
    if "\\" in line:
        return ". In a path, write / for each \\"
    if cause.startswith(("Cannot overwrite", "Cannot declare")):
        return ". A key or a table may stand only once"
    if cause == "Invalid value":
        return ". Put text in quotes, and write true and false in lower case"
    return ""


class TomlTable:
    """The `_` in a key's name may be written `-`, as is the custom in pyproject.toml."""

    def __init__(self, file: TomlFile, path: KeyPath, content: dict[str, Any]) -> None:
        self.file = file
        self.path = path
        self.content = content

    def _written(self, key: str) -> str:
        return key if key in self.content else key.replace("_", "-")

    def get(self, key: str) -> Any:
        return self.content.get(self._written(key))

    def line(self, key: str = "") -> int | None:
        return self.file.lines.get((*self.path, self._written(key))) or self.file.lines.get(self.path)

    def fail(self, key: str, cause: str) -> NoReturn:
        raise InputError(cause, self.file.name, self.line(key))

    def allow(self, keys: Collection[str]) -> None:
        for key in self.content:
            name = key.replace("-", "_")
            if name not in keys:
                self.fail(key, f"unknown key {key!r}: {suggestion(name, keys)}")
            if name != key and name in self.content:
                self.fail(key, f"{key} and {name} are one setting: keep one of them")

    def _typed(self, key: str, kinds: tuple[type, ...], wanted: str) -> Any:
        value = self.get(key)
        if value is not None and type(value) not in kinds:
            self.fail(key, f"{key} must be {wanted}")
        return value

    def text(self, key: str) -> str | None:
        value: str | None = self._typed(key, (str,), "text in quotes")
        if value is not None and (not value.strip() or "\0" in value):
            self.fail(key, f"{key} is blank or holds a null character: give it a value")
        return value

    def scalar_text(self, key: str) -> str | None:
        """Text, which may be written bare where it is a number or true or false."""
        value = self._typed(key, (str, int, Decimal, bool), "text, a number, true or false")
        return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)

    def texts(self, key: str) -> tuple[str, ...] | None:
        wanted = 'a list of texts, such as ["a", "b"]'
        values = self._typed(key, (list,), wanted)
        if values is not None and not all(isinstance(v, str) and v.strip() and "\0" not in v for v in values):
            self.fail(key, f"{key} must be {wanted}, none of them blank")
        return None if values is None else tuple(values)

    def flag(self, key: str) -> bool | None:
        value: bool | None = self._typed(key, (bool,), "true or false, without quotes")
        return value

    def number(self, key: str, least: int, most: int) -> int | None:
        wanted = f"a whole number from {least:,} to {most:,}, without quotes"
        value: int | None = self._typed(key, (int,), wanted)
        if value is not None and not least <= value <= most:
            self.fail(key, f"{key} must be {wanted}")
        return value

    def real(self, key: str) -> float | None:
        value = self._typed(key, (int, Decimal), "a number, without quotes or a unit")
        return None if value is None else float(Decimal(value))

    def date(self, key: str) -> datetime.date | None:
        wanted = "a date written as year-month-day, such as 2027-03-31"
        value: str | datetime.date | None = self._typed(key, (datetime.date, str), wanted)
        try:
            return datetime.date.fromisoformat(value) if isinstance(value, str) else value
        except ValueError:
            self.fail(key, f"{key} must be {wanted}")

    def table(self, key: str) -> "TomlTable":
        content = self._typed(key, (dict,), f"a table: start it with {self._header(key)}")
        return TomlTable(self.file, (*self.path, key), content or {})

    def tables(self, key: str) -> list["TomlTable"]:
        wanted = f"a list of tables: start each with [{self._header(key)}]"
        contents = self._typed(key, (list,), wanted) or []
        if not all(isinstance(content, dict) for content in contents):
            self.fail(key, f"{key} must be {wanted}")
        return [TomlTable(self.file, (*self.path, key, index), content) for index, content in enumerate(contents)]

    def _header(self, key: str) -> str:
        return f"[{'.'.join(map(str, (*self.path, key)))}]"
