"""Keeps apart the fields of waiting requests that are marked `UntilItRuns`, such as when each came and its size.

Most steps pass requests along without looking at those. Were they in each holder's term, such a step would be run again
for every combination of them. Here each is a field of its own, so only a step that reads it depends on it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from stallproof.checks.engines.explorer.state.marks import marks_of
from stallproof.impl.context import Inference
from stallproof.spec.state_marks import UntilItRuns

_PLACE_MARK = "@"

# A value that is the default is not kept, so that a field which no request sets takes up no room.
DEFAULTS = {
    each.name: each.default for each in fields(Inference) if type(marks_of(Inference).get(each.name)) is UntilItRuns
}


def name_in_line(model: str, place: int) -> str:
    return f"{model}{_PLACE_MARK}{place}"


def is_waiting(name: str) -> bool:
    _, mark, place = name.rpartition(_PLACE_MARK)
    return bool(mark) and place.isdecimal()


class Particulars:
    """A fixture whose fields are named after a request and one of its fields."""

    def get(self, request: str, field: str) -> Any:
        if field not in DEFAULTS or not is_waiting(request):
            raise AttributeError(f"a request's {field} is read after it has run, though it is marked `UntilItRuns`")
        return getattr(self, f"{request} {field}", DEFAULTS[field])

    def put(self, request: str, field: str, value: Any) -> None:
        key = f"{request} {field}"
        if value != DEFAULTS[field]:
            setattr(self, key, value)
        elif hasattr(self, key):
            delattr(self, key)

    def follow(self, names: Mapping[Inference, str], vacated: Iterable[str]) -> None:
        """Each waiting request has that name from now on, and none has those that are vacated."""
        values = dict.fromkeys(vacated, DEFAULTS)
        for request, name in names.items():
            if request.id != name:
                values[name] = {field: getattr(request, field) for field in DEFAULTS}
        for name, own in values.items():
            for field, value in own.items():
                self.put(name, field, value)
