"""Reads settings that a program passes to the API."""

import os
from typing import Any

from stallproof.spec.inputs.setting import Setting, Topic, ValueKind
from stallproof.spec.inputs.settings import DECLARED, Settings


def settings_from_arguments(**arguments: object) -> Settings:
    """None leaves a setting unset. A function returns its result, so it takes no setting about reports or jobs."""
    for name in arguments:
        if name not in DECLARED or DECLARED[name].topic not in (Topic.DEPLOYMENT, Topic.VERDICT):
            raise TypeError(f"unexpected keyword argument {name!r}")
    given = {name: _plain(DECLARED[name], value) for name, value in arguments.items() if value is not None}
    return Settings(**{name: DECLARED[name].checked(value, name) for name, value in given.items()})


def _plain(setting: Setting, value: Any) -> Any:
    match setting.kind:
        case ValueKind.NAMES | ValueKind.GLOBS:
            return (value,) if isinstance(value, str) else tuple(value)
        case ValueKind.PLACEHOLDERS:
            return {name: str(part).lower() if isinstance(part, bool) else str(part) for name, part in value.items()}
        case ValueKind.PATH | ValueKind.WRITTEN_PATH:
            return os.fspath(value)
    return value
