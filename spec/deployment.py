"""A user's model repository, as the rules see it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Refusal:
    """Why Triton would not load a model."""

    setting: str  # the path of the field, such as "instance_group.0.gpus"
    cause: str
    fix: str
    line: int | None = None  # where the text cannot be parsed, so that no field has a line
