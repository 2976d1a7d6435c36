"""How one setting is declared. Its flag, its key and its argument in the API all follow from that."""

import difflib
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from stallproof.spec.errors import InputError


class ValueKind(Enum):
    TEXT = auto()
    SHELL_WORDS = auto()  # one string; a file may list its words, and the flag repeats
    WHOLE = auto()
    SWITCH = auto()
    CHOICE = auto()
    NAMES = auto()  # a list; the flag repeats, and replaces the file's
    GLOBS = auto()  # a list; the flag adds to the file's, where a glob with a "/" is made absolute
    PLACEHOLDERS = auto()  # names and values; the flag adds to the file's
    PATH = auto()  # made absolute where it comes from a file
    WRITTEN_PATH = auto()  # the same, and a file may name none outside its own folder


class Topic(Enum):
    """A command can take all the flags of a topic at once."""

    DEPLOYMENT = auto()
    VERDICT = auto()
    REPORT = auto()
    RUN = auto()


@dataclass(frozen=True)
class Setting:
    kind: ValueKind
    help: str
    metavar: str | None = None
    topic: Topic = Topic.DEPLOYMENT
    key: str = ""  # in the file, where it is not the field's name
    flag: str = ""  # where it is not the key with dashes
    limits: tuple[int, int] = (0, 2**31)  # of a whole number
    choices: tuple[str, ...] = ()
    parse: Callable[[Any], object] | None = None  # raises InputError on a bad value

    def named(self, name: str) -> "Setting":
        key = self.key or name
        return replace(self, key=key, flag=self.flag or "--" + key.replace("_", "-"))

    def checked(self, value: Any, spelling: str) -> Any:
        """The value, if it is within the setting's limits. `spelling` is what the user called the setting."""
        least, most = self.limits
        if self.kind is ValueKind.WHOLE and not (type(value) is int and least <= value <= most):
            raise InputError(f"{spelling} must be a whole number from {least:,} to {most:,}")
        if self.kind is ValueKind.CHOICE:
            if value not in self.choices:
                raise InputError(f"{spelling} cannot be {value!r}: {suggestion(str(value), self.choices)}")
            return self.choices[self.choices.index(value)]  # as the member of its enumeration, if it has one
        if self.parse:
            self.parse(value)
        return value

    def merged(self, stored: Any, given: Any) -> Any:
        if self.kind is ValueKind.GLOBS:
            return (*stored, *given)
        if self.kind is ValueKind.PLACEHOLDERS:
            # `--set NAME` is the user's last word, also for a model that has its own value in the file.
            return {key: value for key, value in stored.items() if key.rpartition(":")[2] not in given} | dict(given)
        return given


def suggestion(word: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {str(close[0])!r}?" if close else f"choose from {', '.join(choices)}"
