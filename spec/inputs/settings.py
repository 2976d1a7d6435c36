"""Each setting, declared once, and what else a settings file and a baseline hold."""

import datetime
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated

from stallproof.spec.errors import MAX_INSTANCES
from stallproof.spec.inputs.load import Objective
from stallproof.spec.inputs.setting import Setting, Topic, ValueKind
from stallproof.spec.results.findings import Finding, Level, Undecided
from stallproof.spec.triton.behaviour import Patch, parse_patches
from stallproof.spec.triton.releases import parse_release

REPORT_FORMATS = ("text", "json", "sarif", "junit", "html", "markdown", "github")
MAX_JOBS = 1024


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
    """A field that carries a `Setting` is a flag, a key of the settings file and an argument of the API's `check`."""

    file: str | None = None
    server_args: Annotated[
        str | None, Setting(ValueKind.SHELL_WORDS, "The flags that tritonserver is started with.", '"FLAGS"')
    ] = None
    gpus: Annotated[
        int | None,
        Setting(
            ValueKind.WHOLE, "The server's GPUs. Without it, 1, 2 and 8 are tried.", "N", limits=(0, MAX_INSTANCES)
        ),
    ] = None
    triton_version: Annotated[
        str | None, Setting(ValueKind.TEXT, "Triton's release, as 24.10 or 2.51.", "VERSION", parse=parse_release)
    ] = None
    values: Annotated[
        Mapping[str, str],  # "NAME" or "MODEL:NAME" to its value
        Setting(ValueKind.PLACEHOLDERS, "Fill ${NAME}. Repeats.", "[MODEL:]NAME=VALUE", key="set"),
    ] = field(default_factory=dict)
    rendered: Annotated[
        bool, Setting(ValueKind.SWITCH, "The files are as the server gets them: a placeholder is an error.")
    ] = False
    exclude: Annotated[
        tuple[str, ...], Setting(ValueKind.GLOBS, "Leave out the files and folders that match. Repeats.", "GLOB")
    ] = ()
    patches: Annotated[
        tuple[str, ...],
        Setting(
            ValueKind.NAMES,
            f"Repeats. One of: none, all, {', '.join(Patch)}.",
            "NAME",
            flag="--patch",
            parse=parse_patches,
        ),
    ] = ()
    fail_on: Annotated[
        Level | None,
        Setting(ValueKind.CHOICE, "The least level that fails.", topic=Topic.VERDICT, choices=tuple(Level)),
    ] = None
    baseline: Annotated[
        str | None, Setting(ValueKind.PATH, "Fail only on what this baseline does not list.", "FILE", Topic.VERDICT)
    ] = None
    report_format: Annotated[
        str | None,
        Setting(ValueKind.CHOICE, "The default is text.", topic=Topic.REPORT, key="format", choices=REPORT_FORMATS),
    ] = None
    output: Annotated[str | None, Setting(ValueKind.WRITTEN_PATH, "Write the report here.", "FILE", Topic.REPORT)] = (
        None
    )
    save: Annotated[
        str | None, Setting(ValueKind.WRITTEN_PATH, "Write each counterexample as a file in DIR.", "DIR", Topic.RUN)
    ] = None
    jobs: Annotated[
        int | None, Setting(ValueKind.WHOLE, "Share the work among N processes.", "N", Topic.RUN, limits=(1, MAX_JOBS))
    ] = None
    verbose: bool = False  # a flag alone, since logging starts before the file is read
    calls: tuple[DeclaredCalls, ...] = ()
    suppressions: tuple[Suppression, ...] = ()
    objectives: tuple[Objective, ...] = ()

    def overridden_by(self, flags: "Settings") -> "Settings":
        """A flag replaces its key, but for the kinds that add to it."""
        unset = Settings()
        given = {name: value for name in DECLARED if (value := getattr(flags, name)) != getattr(unset, name)}
        merged = {name: DECLARED[name].merged(getattr(self, name), value) for name, value in given.items()}
        return replace(self, verbose=flags.verbose, **merged)


DECLARED: Mapping[str, Setting] = {
    each.name: setting.named(each.name)
    for each in fields(Settings)
    for setting in getattr(each.type, "__metadata__", ())
}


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
