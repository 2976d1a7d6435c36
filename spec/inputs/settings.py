"""What a settings file holds. A flag on the command line wins over the same setting."""

import datetime
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from stallproof.spec.results.findings import Finding, Level, Undecided

REPORT_FORMATS = ("text", "json", "sarif", "junit", "html", "markdown")


@dataclass(frozen=True)
class DeclaredCalls:
    """The user's word on one model's calls."""

    model: str
    calls: tuple[str, ...] | None = None  # added to the resolved ones; it stands for all that could not be resolved
    denies: tuple[str, ...] = ()
    holds: bool | None = None  # settles the calls for which the source leaves it unclear
    line: int | None = None  # in the settings file


@dataclass(frozen=True)
class Suppression:
    id: str  # a rule id, or an undecided item's id
    reason: str
    model: str | None = None
    file: str | None = None  # a glob: of a name if it has no "/", else of an absolute path
    expires: datetime.date | None = None
    line: int | None = None  # in the settings file


@dataclass(frozen=True)
class Settings:
    file: str | None = None
    server_args: str | None = None
    gpus: int | None = None
    triton_version: str | None = None
    values: Mapping[str, str] = field(default_factory=dict)  # `--set`: "NAME" or "MODEL:NAME" to its value
    rendered: bool = False
    exclude: tuple[str, ...] = ()  # from a settings file, a glob with a "/" has been made absolute
    patches: tuple[str, ...] = ()
    fail_on: Level | None = None
    baseline: str | None = None
    calls: tuple[DeclaredCalls, ...] = ()
    suppressions: tuple[Suppression, ...] = ()
    report_format: str | None = None
    output: str | None = None  # like `baseline` and `save`, absolute where it comes from a settings file
    save: str | None = None
    jobs: int | None = None


@dataclass(frozen=True)
class BaselineEntry:
    """A finding or an undecided item that is known. It has no line, so that it outlasts edits around it."""

    id: str
    level: Level
    file: str  # absolute
    models: tuple[str, ...]
    subject: str = ""
    undecided: bool = False

    @property
    def is_group(self) -> bool:
        """Whether it can stand for several models that have nothing to do with each other."""
        return bool(self.models) and (self.undecided or self.level is Level.NOTE)


def baseline_entry(item: Finding | Undecided) -> BaselineEntry:
    file = os.path.normpath(Path(item.file).absolute())
    if isinstance(item, Finding):
        return BaselineEntry(item.rule, item.level, file, item.models, item.subject)
    return BaselineEntry(item.id, item.level, file, item.models, undecided=True)


@dataclass(frozen=True)
class Baseline:
    file: str
    entries: tuple[BaselineEntry, ...] = ()


IN_BASELINE = "in the baseline"  # the reason shown for what a baseline sets aside
