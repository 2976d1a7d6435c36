"""Finds and reads the settings file: stallproof.toml, or [tool.stallproof] in pyproject.toml."""

import glob
import os
import re
import shlex
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from stallproof.readers.files import absolute, decode, read_bytes, shown
from stallproof.readers.server_args import parse_server_args
from stallproof.readers.settings.toml_table import TomlFile, TomlTable
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.load import Objective
from stallproof.spec.inputs.setting import Setting, Topic, ValueKind
from stallproof.spec.inputs.settings import DECLARED, DeclaredCalls, Settings, Suppression

FORMAT_VERSION = 1
_FLAGS = {each.key: each for each in DECLARED.values() if each.kind is not ValueKind.PLACEHOLDERS}
_VERDICT_FLAGS = [key for key, each in _FLAGS.items() if each.topic in (Topic.DEPLOYMENT, Topic.VERDICT)]
_KEYS = ("format_version", *(each.key for each in DECLARED.values()), "models", "suppress", "objective")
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

    written = {name: each for name, each in DECLARED.items() if table.get(each.key) is not None}
    return Settings(
        file=shown(path),
        calls=tuple(_declared(table.table("models"), name) for name in table.table("models").content),
        suppressions=tuple(_suppression(entry, folder) for entry in table.tables("suppress")),
        objectives=tuple(_objective(entry, folder) for entry in table.tables("objective")),
        **{name: _checked(table, each, _value(table, each, folder)) for name, each in written.items()},
    )


def _value(table: TomlTable, setting: Setting, folder: Path) -> object:
    key = setting.key
    match setting.kind:
        case ValueKind.TEXT:
            return table.scalar_text(key)
        case ValueKind.SHELL_WORDS:
            return _shell_words(table, key)
        case ValueKind.WHOLE:
            return table.number(key, *setting.limits)
        case ValueKind.SWITCH:
            return table.flag(key)
        case ValueKind.CHOICE:
            return table.text(key)
        case ValueKind.NAMES:
            return table.texts(key)
        case ValueKind.GLOBS:
            return tuple(_anchored(pattern, folder) for pattern in table.texts(key) or ())
        case ValueKind.PLACEHOLDERS:
            return _values(table.table(key))
        case ValueKind.PATH:
            return str(absolute(folder / (table.text(key) or "")))
        case ValueKind.WRITTEN_PATH:
            return _written_path(table, key, folder)


def _checked(table: TomlTable, setting: Setting, value: Any) -> Any:
    """Checks a value as its flag would be checked, so that an error in it gets its line."""
    try:
        if setting is DECLARED["server_args"]:
            parse_server_args(value)  # a reader's job, which the declaration cannot reach
        return setting.checked(value, setting.key)
    except InputError as error:
        table.fail(setting.key, error.cause)


def _shell_words(table: TomlTable, key: str) -> str | None:
    if isinstance(table.get(key), list):
        return shlex.join(table.texts(key) or ())
    return "" if table.get(key) == "" else table.text(key)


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


def _objective(table: TomlTable, folder: Path) -> Objective:
    from stallproof.readers.settings.objectives import OBJECTIVE_KEYS, read_objective

    _allow_within(table, OBJECTIVE_KEYS)
    return read_objective(table, folder)


def _suppression(table: TomlTable, folder: Path) -> Suppression:
    _allow_within(table, ("id", "reason", "model", "file", "expires"))
    identifier = table.text("id") or table.fail("id", "a suppression needs the id of a rule or of an undecided item")
    reason = table.text("reason") or table.fail("reason", 'a suppression needs a reason: add reason = "…"')
    file = table.text("file")
    return Suppression(
        identifier, reason, table.text("model"), file and _anchored(file, folder), table.date("expires"), table.line()
    )
