"""The flags that follow from the declared settings, and the few others that several commands share."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from stallproof.commands.common.verbose import log_to_standard_error
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.setting import Setting, Topic, ValueKind
from stallproof.spec.inputs.settings import DECLARED, Settings

Command = Callable[..., Any]
PATH = click.Path(path_type=Path, readable=False)
_REPEATING = (ValueKind.SHELL_WORDS, ValueKind.NAMES, ValueKind.GLOBS, ValueKind.PLACEHOLDERS)

settings_file_option = click.option(
    "--settings", "settings_file", type=PATH, metavar="FILE", help="Read this, not the nearest settings."
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Share the work among the workers of this Dask cluster."
)


def setting_options(*wanted: str | Topic) -> Callable[[Command], Command]:
    """Adds the flags of these settings, given by name or by topic, with `--format`, `--output` and `--verbose`.

    The command gets them as one argument, `flags: Settings`.
    """
    names = [name for name, each in DECLARED.items() if name in wanted or each.topic in (*wanted, Topic.REPORT)]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(verbose: bool, **arguments: Any) -> Any:
            given = {name: value for name in names if (value := arguments.pop(name)) not in (None, ())}
            flags = Settings(**{name: _value(DECLARED[name], value) for name, value in given.items()})
            with log_to_standard_error(verbose):
                return command(flags=flags, **arguments)

        verbose = click.option("--verbose", "-v", is_flag=True, help="Log what is being read and searched.")
        decorated: Command = verbose(with_flags)
        for name in reversed(names):
            decorated = _option(name, DECLARED[name])(decorated)
        return decorated

    return decorate


def _option(name: str, setting: Setting) -> Callable[[Command], Command]:
    shape: dict[str, Any] = {"multiple": setting.kind in _REPEATING}
    if setting.kind is ValueKind.SWITCH:
        shape["is_flag"] = True
    elif setting.kind is ValueKind.WHOLE:
        shape["type"] = int
    elif setting.kind is ValueKind.CHOICE:
        shape["type"] = click.Choice([str(choice) for choice in setting.choices])
    elif setting.kind in (ValueKind.PATH, ValueKind.WRITTEN_PATH):
        shape["type"] = click.Path(readable=False)
    return click.option(setting.flag, name, metavar=setting.metavar, help=setting.help, **shape)


def _value(setting: Setting, typed: Any) -> Any:
    if setting.kind is ValueKind.SHELL_WORDS:
        typed = " ".join(typed)
    elif setting.kind is ValueKind.PLACEHOLDERS:
        typed = _placeholders(typed)
    elif setting.kind in (ValueKind.PATH, ValueKind.WRITTEN_PATH):
        typed = str(Path(typed))
    return setting.checked(typed, setting.flag)


def _placeholders(pairs: Sequence[str]) -> dict[str, str]:
    values = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or not all(name.split(":")):
            raise InputError(f"--set {pair}: write NAME=VALUE, or MODEL:NAME=VALUE for one model")
        values[name] = value
    return values
