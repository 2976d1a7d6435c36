"""Reads JSON in which a slip is an error that names its place, and never a silent default.

A schema library such as msgspec would not shorten this. It accepts a key that is given twice, refuses the `2.0` that
spreadsheets write for a count, and gives its errors only as sentences, which name no cure.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NoReturn

from stallproof.readers.files import check_nesting, read_bytes, shown, too_deep
from stallproof.spec.errors import MAX_FILE_BYTES, InputError

LATEST_MS = 1e15


def read_json(path: Path, limit: int = MAX_FILE_BYTES) -> object:
    data, file = read_bytes(path, limit), shown(path)

    def unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
        found = dict(pairs)
        if len(found) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"the key {key!r} is given twice in one object: keep one", file)
        return found

    try:
        document: object = json.loads(data, object_pairs_hook=unique)
    except UnicodeDecodeError as error:
        raise InputError("this is not UTF-8: save it as UTF-8", file, data.count(b"\n", 0, error.start) + 1) from None
    except json.JSONDecodeError as error:
        raise InputError(f"broken JSON at column {error.colno}: {error.msg}", file, error.lineno) from None
    except ValueError:
        raise InputError("broken JSON: a number has too many digits", file) from None
    except RecursionError:
        raise too_deep(file) from None
    check_nesting(document, file)
    return document


class Fields:
    """One JSON object. A getter with no default needs its field."""

    def __init__(self, value: object, file: str, where: str = "", known: Collection[str] | None = None) -> None:
        self.file = file
        self.where = where
        if not isinstance(value, dict):
            self.fail(f"a JSON object is needed, not {_brief(value)}")
        self.values: dict[str, Any] = value
        if known is not None:
            self.allow_only(known)

    def fail(self, cause: str) -> NoReturn:
        raise InputError(f"{self.where}: {cause}" if self.where else cause, self.file)

    def allow_only(self, known: Collection[str]) -> None:
        for name in self.values:
            if name not in known:
                self.fail(f"unknown field {name!r}: the fields are {', '.join(known)}")

    def has(self, name: str) -> bool:
        return self.values.get(name) is not None

    def _get(self, name: str, default: object) -> object:
        if name not in self.values and default is None:
            self.fail(f"{name} is missing")
        return self.values.get(name, default)

    def text(self, name: str, default: str | None = None) -> str:
        value = self._get(name, default)
        if not isinstance(value, str):
            self.fail(f"{name} must be a string, not {_brief(value)}")
        return self._encodable(value)

    def texts(self, name: str) -> list[str]:
        values = self._get(name, [])
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            self.fail(f"{name} must be a list of strings, not {_brief(values)}")
        return [self._encodable(value) for value in values]

    def names(self) -> list[str]:
        return [self._encodable(name) for name in self.values]

    def _encodable(self, text: str) -> str:
        if not text.isascii() and any("\ud800" <= char <= "\udfff" for char in text):
            self.fail(f"{text!a} holds half of a surrogate pair")
        return text

    def whole(self, name: str, default: int | None = None, least: int = 0) -> int:
        value = self._get(name, default)
        if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value < 2**64 or value % 1:
            self.fail(f"{name} must be a whole number of {least} or more, not {_brief(value)}")
        return int(value)

    def time(self, name: str, default: float | None = None) -> float:
        value = self._get(name, default)
        if isinstance(value, bool) or not isinstance(value, int | float):
            self.fail(f"{name} must be a number of milliseconds, not {_brief(value)}")
        if not 0 <= value <= LATEST_MS:
            self.fail(f"{name} is {_brief(value)}: a time may not be negative, and must be {LATEST_MS:g} ms at most")
        return value

    def child(self, name: str, default: dict[str, object] | None = None) -> "Fields":
        return Fields(self._get(name, default), self.file, name)

    def listed(self, name: str, default: list[object] | None = None) -> list[object]:
        values = self._get(name, default)
        if not isinstance(values, list):
            self.fail(f"{name} must be a list, not {_brief(values)}")
        return values

    def items(self, name: str, known: Collection[str], default: list[object] | None = None) -> Iterator["Fields"]:
        values = self.listed(name, default)
        return (Fields(value, self.file, f"{name}[{index}]", known) for index, value in enumerate(values))


def _brief(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "this list"
    return json.dumps(value, default=repr)[:60]
