"""The flags that follow from the declared settings, and the few others that several commands share."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from stallproof.commands.common.destinations import destinations, guarding_inputs
from stallproof.commands.common.verbose import log_to_standard_error
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.setting import Setting, Topic, ValueKind
from stallproof.spec.inputs.settings import DECLARED, Settings

Command = Callable[..., Any]
PATH = click.Path(path_type=Path, readable=False)
WRITTEN_PATH = click.Path(path_type=Path, readable=False)  # tested before the work, and never an input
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
            flags = Settings(verbose=verbose, **{name: _value(DECLARED[name], value) for name, value in given.items()})
            with log_to_standard_error(verbose), guarding_inputs(dict(_paths(arguments, written=False))) as guard:
                for path, flag in _paths(arguments, written=True):
                    guard.will_write(flag, path)
                guard.will_report(flags)
                return command(flags=flags, **arguments)

        verbose = click.option("--verbose", "-v", is_flag=True, help="Shorten nothing, and log what is read.")
        decorated: Command = verbose(with_flags)
        for name in reversed(names):
            decorated = _option(name, DECLARED[name])(decorated)
        return decorated

    return decorate


def settings_for(paths: Sequence[Path], settings_file: Path | None, flags: Settings) -> Settings:
    """The settings file of these paths, beneath the flags."""
    from stallproof.readers.settings.file import load_settings

    settings = load_settings(settings_file, paths).overridden_by(flags)
    destinations().will_report(settings)
    return settings


def _paths(arguments: Mapping[str, Any], written: bool) -> Iterator[tuple[Path, str]]:
    """The files that the arguments name, each with its argument's name. Text may name one, as in FILE|URL."""
    for option in click.get_current_context().command.params:
        if (option.type is WRITTEN_PATH) == written:
            given = arguments.get(option.name or "")
            name = option.opts[0] if isinstance(option, click.Option) else option.human_readable_name.rstrip(".")
            for value in given if isinstance(given, tuple) else [given]:
                if isinstance(value, Path):
                    yield value, name
                elif isinstance(value, str):
                    texts = (value, value.rpartition(":")[0])  # as in FILE:FUNCTION
                    yield from ((Path(text), name) for text in texts if os.path.isfile(text))  # noqa: PTH113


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
