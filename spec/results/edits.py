"""A fix as data: what a rule asks to change, and the lines of the user's file that change for it."""

from dataclasses import dataclass

from stallproof.spec.triton.releases import Release


@dataclass(frozen=True)
class SetField:
    """Sets or removes one field of a `config.pbtxt`. The blocks around it are added where they are missing."""

    file: str
    path: str  # "dynamic_batching.priority_levels", "instance_group.0.count"; "input.+" adds an item to a list
    value: str | None  # as a config writes it: `4`, `"name"`, `[1, 2]`, `{ count: 2 }`. None removes the field.


@dataclass(frozen=True)
class MoveLast:
    """Moves one item of a list in a `config.pbtxt` behind the others."""

    file: str
    path: str  # "ensemble_scheduling.step.0"


@dataclass(frozen=True)
class MendSlips:
    """Mends each slip of typing in a `config.pbtxt` that can be read in only one way, such as a `//` comment."""

    file: str
    release: Release  # whose fields the config may use


@dataclass(frozen=True)
class CopyModel:
    """Copies a model's folder to a new one beside it. The changes that follow may edit the copy's config."""

    file: str  # the copy's config
    original: str  # the model's config


@dataclass(frozen=True)
class ReplaceText:
    """Replaces a string of a YAML or JSON file, such as a query, whatever its quotes and line breaks."""

    file: str
    line: int  # where the string starts
    old: str  # as the file's reader decodes it
    new: str


Change = SetField | MoveLast | MendSlips | CopyModel | ReplaceText


@dataclass(frozen=True)
class TextEdit:
    """Whole lines of a file, with their line ends, and those that take their place."""

    file: str
    line: int  # the first line of `old`, which is never empty in a file that has any
    old: str
    new: str
