"""Marks by which a field of the reference scheduler says that less than all of it matters.

The explorer takes two states for one only if every field of every object is the same. A mark is the one way to make
it look at less, and stands on the field itself: `calls_made: Annotated[int, Forgotten("it only names calls")]`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mark:
    why: str


class Forgotten(Mark):
    """No step depends on it. In a search it has its first value at the start of every step."""


class Unordered(Mark):
    """No step depends on the order of this dict's keys."""


class Deadline(Mark):
    """No step depends on how long ago a time in this field passed."""


class UntilItRuns(Mark):
    """No step reads it once its request, or one of its object's `requests`, runs or is answered.

    If one does, the verdict is `unknown`.
    """


class Movable:
    """An object that is made, passed on and dropped, so that only its fields and its holders identify it."""
