"""JSON."""

import json
from itertools import chain
from typing import Any

from stallproof.reports.document.view import View

FORMAT_VERSION = 1

_one_line = json.JSONEncoder(allow_nan=False).encode
# No string holds a bare line end, so these can be replaced afterwards.
_comma_ends_line = json.JSONEncoder(allow_nan=False, separators=(",\n", ": ")).encode
_CONTAINERS = frozenset({dict, list, tuple})


def render(view: View) -> str:
    return dumps({"format_version": FORMAT_VERSION, **view.fields()})


def dumps(value: object) -> str:
    """Strict JSON with each flat record on one line, which is quicker to read and to write than full indentation."""
    return _laid_out(value, "\n") + "\n"


def _laid_out(value: object, margin: str) -> str:
    inner = margin + "  "
    if isinstance(value, dict) and _holds_flat_records(value):
        members_text = _comma_ends_line(value)[1:-1].replace("},\n", "},\r").replace(",\n", ", ")
        return "{" + inner + members_text.replace("\r", inner) + margin + "}"
    if isinstance(value, dict) and not _CONTAINERS.isdisjoint(map(type, value.values())):
        members = (f"{inner}{_one_line(key)}: {_laid_out(item, inner)}" for key, item in value.items())
        return f"{{{','.join(members)}{margin}}}"
    if isinstance(value, list | tuple) and not _CONTAINERS.isdisjoint(map(type, value)):
        return f"[{','.join(inner + _laid_out(item, inner) for item in value)}{margin}]"
    return _one_line(value)


def _holds_flat_records(value: dict[str, Any]) -> bool:
    """Such as what became of a million requests, which are much quicker to encode in one call."""
    if set(map(type, value.values())) != {dict}:
        return False
    return _CONTAINERS.isdisjoint(map(type, chain.from_iterable(map(dict.values, value.values()))))
