"""Finds and reads the settings file: stallproof.toml, or [tool.stallproof] in pyproject.toml."""

import glob
import os
import re
import shlex
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from stallproof.readers.files import absolute, decode, read_bytes, shown
from stallproof.readers.server_args import parse_server_args
from stallproof.readers.settings.toml_table import TomlFile, TomlTable
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.settings import REPORT_FORMATS, DeclaredCalls, Settings, Suppression
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.behaviour import parse_patches, parse_release

FORMAT_VERSION = 1
_VERDICT_FLAGS = ("server_args", "gpus", "triton_version", "rendered", "exclude", "patches", "fail_on", "baseline")
_FLAGS = (*_VERDICT_FLAGS, "format", "output", "save", "jobs")
_KEYS = ("format_version", *_FLAGS, "set", "models", "suppress")
_OUR_SECTION = re.compile(r"^\s*(\[+\s*)?(tool\s*\.\s*)?[\"']?stallproof[\"']?\s*[\].=]", re.MULTILINE)


def load_settings(explicit: Path | None, checked: Sequence[Path]) -> Settings:
    """The named file; else the nearest at or above the checked paths; else that of the working directory."""
    if explicit is not None:
        return _read(absolute(explicit))
    nearest = cache(_nearest)
    folders = (path if os.path.isdir(path) else path.parent for path in map(absolute, checked))  # noqa: PTH112
    found = list(dict.fromkeys(file for folder in folders if (file := nearest(folder))))
    if len({os.path.realpath(file) for file in found}) > 1:
        raise InputError(
            f"the paths have different settings files, {' and '.join(map(shown, found))}: "
            "check them in separate runs, or choose one with --settings"
        )
    chosen = found[0] if found else nearest(Path.cwd())
    return _read(chosen) if chosen else Settings()


def _nearest(start: Path) -> Path | None:
    for folder in (start, *start.parents):
        own, project = folder / "stallproof.toml", folder / "pyproject.toml"
        has_own, has_section = os.path.lexists(own), _has_section(project)
        if has_own and has_section:
            raise InputError(f"{shown(project)} also has [tool.stallproof]: keep the settings in one file", shown(own))
        if has_own or has_section:
            return own if has_own else project
        if os.path.lexists(folder / ".git"):
            break
    return None


def _has_section(project: Path) -> bool:
    """A pyproject.toml that does not speak of this tool is none of its business, even when it is broken."""
    try:
        data = read_bytes(project)
    except InputError:
        return False
    text = decode(data, "replace")
    return bool(_OUR_SECTION.search(text)) and _section(TomlFile(project).parse()) is not None


def _section(document: TomlTable) -> TomlTable | None:
    tools = document.table("tool")
    return tools.table("stallproof") if "stallproof" in tools.content else None


def _read(path: Path) -> Settings:
    document = TomlFile(path).parse()
    section = _section(document)
    if path.name == "pyproject.toml" and section is None:
        raise InputError("it has no [tool.stallproof] table", shown(path))
    if section and path.name == "stallproof.toml" and len(document.content) > 1:
        document.fail("tool", "only some settings are under [tool.stallproof]: in this file, drop that prefix")
    table, folder = section or document, path.parent

    version = table.number("format_version", 1, 2**31)
    if version not in (None, FORMAT_VERSION):
        table.fail("format_version", f"format_version {version} is newer than this stallproof reads: upgrade it")
    if "scheduler" in table.content:
        table.fail("scheduler", "a file in a repository may not choose where work is sent: pass --scheduler instead")
    table.allow(_KEYS)

    fail_on, baseline = table.choice("fail_on", [level.value for level in Level]), table.text("baseline")
    settings = Settings(
        file=shown(path),
        server_args=_server_args(table),
        gpus=table.number("gpus", 0, 1024),
        triton_version=table.scalar_text("triton_version"),
        values=_values(table.table("set")),
        rendered=table.flag("rendered") or False,
        exclude=tuple(_anchored(pattern, folder) for pattern in table.texts("exclude") or ()),
        patches=table.texts("patches") or (),
        fail_on=Level(fail_on) if fail_on else None,
        baseline=str(absolute(folder / baseline)) if baseline else None,
        calls=tuple(_declared(table.table("models"), name) for name in table.table("models").content),
        suppressions=tuple(_suppression(entry, folder) for entry in table.tables("suppress")),
        report_format=table.choice("format", REPORT_FORMATS),
        output=_written_path(table, "output", folder),
        save=_written_path(table, "save", folder),
        jobs=table.number("jobs", 1, 1024),
    )
    _try(table, "server_args", lambda: parse_server_args(settings.server_args or ""))
    _try(table, "triton_version", lambda: settings.triton_version is None or parse_release(settings.triton_version))
    _try(table, "patches", lambda: parse_patches(settings.patches))
    return settings


def _try(table: TomlTable, key: str, read: Callable[[], object]) -> None:
    """Reads a value as its flag would be read, so that an error in it gets its line."""
    try:
        read()
    except InputError as error:
        table.fail(key, error.cause)


def _server_args(table: TomlTable) -> str | None:
    if isinstance(table.get("server_args"), list):
        return shlex.join(table.texts("server_args") or ())
    return "" if table.get("server_args") == "" else table.text("server_args")


def _anchored(pattern: str, folder: Path) -> str:
    pattern = pattern.replace("\\", "/").rstrip("/") or "/"
    return os.path.normpath(Path(glob.escape(str(folder)), pattern)) if "/" in pattern else pattern


def _written_path(table: TomlTable, key: str, folder: Path) -> str | None:
    if (name := table.text(key)) is None:
        return None
    if not Path(os.path.realpath(folder / name)).is_relative_to(os.path.realpath(folder)):
        table.fail(key, f"{key} must lie within the settings file's folder: to write elsewhere, pass --{key}")
    return str(absolute(folder / name))


def _values(table: TomlTable) -> dict[str, str]:
    values = {}
    for key, content in table.content.items():
        owner, prefix = (table.table(key), f"{key}:") if isinstance(content, dict) else (table, "")
        for name in content if prefix else [key]:
            if not re.fullmatch(r"([^=]+:)?\w+", name):
                owner.fail(name, f'{name!r} is no placeholder\'s name: for ${{NAME}} write NAME, or "MODEL:NAME"')
            if name in _VERDICT_FLAGS and not prefix:
                advice = f'move it above the first table, or for ${{{name}}} write "MODEL:{name}"'
                owner.fail(name, f"here {name} would fill a placeholder: {advice}")
            if prefix + name in values:
                owner.fail(name, f"{prefix}{name} is set twice: keep one")
            values[prefix + name] = owner.scalar_text(name) or ""
    return values


def _allow_within(table: TomlTable, keys: Sequence[str]) -> None:
    for key in table.content:
        if key.replace("-", "_") in _FLAGS:
            table.fail(key, f"{key} is a setting for the whole run: move it above the file's first table")
    table.allow(keys)


def _declared(models: TomlTable, name: str) -> DeclaredCalls:
    table = models.table(name)
    if any(isinstance(content, dict) for content in table.content.values()):
        models.fail(name, 'a model\'s name with a dot in it needs quotes, as in [models."llava-1.5"]')
    _allow_within(table, ("calls", "denies", "holds"))
    calls, denies = table.texts("calls"), table.texts("denies") or ()
    if both := set(calls or ()) & set(denies):
        table.fail("denies", f"{min(both)!r} is in both calls and denies: keep it in one")
    return DeclaredCalls(name, calls, denies, table.flag("holds"), table.line())


def _suppression(table: TomlTable, folder: Path) -> Suppression:
    _allow_within(table, ("id", "reason", "model", "file", "expires"))
    identifier = table.text("id") or table.fail("id", "a suppression needs the id of a rule or of an undecided item")
    reason = table.text("reason") or table.fail("reason", 'a suppression needs a reason: add reason = "…"')
    file = table.text("file")
    return Suppression(
        identifier, reason, table.text("model"), file and _anchored(file, folder), table.date("expires"), table.line()
    )
