"""JSON."""

import json

from stallproof.reports.document.view import View

FORMAT_VERSION = 1

_one_line = json.JSONEncoder(allow_nan=False).encode
_CONTAINERS = frozenset({dict, list, tuple})


def render(view: View) -> str:
    return dumps({"format_version": FORMAT_VERSION, **view.fields()})


def dumps(value: object) -> str:
    """Strict JSON with each flat record on one line, which is quicker to read and to write than full indentation."""
    return _laid_out(value, "\n") + "\n"


def _laid_out(value: object, margin: str) -> str:
    inner = margin + "  "
    if isinstance(value, dict) and not _CONTAINERS.isdisjoint(map(type, value.values())):
        members = (f"{inner}{_one_line(key)}: {_laid_out(item, inner)}" for key, item in value.items())
        return f"{{{','.join(members)}{margin}}}"
    if isinstance(value, list | tuple) and not _CONTAINERS.isdisjoint(map(type, value)):
        return f"[{','.join(inner + _laid_out(item, inner) for item in value)}{margin}]"
    return _one_line(value)
