"""Reads the marks that a class puts on its fields."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, get_origin

from stallproof.spec.state_marks import Mark


@cache
def marks_of(kind: type) -> Mapping[str, Mark]:
    notes = {name: note for base in reversed(kind.__mro__) for name, note in _annotated(base)}
    return {name: mark for name, note in notes.items() for mark in note.__metadata__ if isinstance(mark, Mark)}


def _annotated(kind: type) -> Iterable[tuple[str, Any]]:
    return (
        (name, note) for name, note in getattr(kind, "__annotations__", {}).items() if get_origin(note) is Annotated
    )
