"""What is said of a rule or a property, by `stallproof explain` and by its page under docs/rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from inspect import cleandoc

from stallproof.spec.results.findings import Level


@dataclass(frozen=True)
class Example:
    """Files that have a fault, and the change that cures it. A rule's page shows both, and a test runs both.

    Files map a relative path to its text, which may be indented as the source around it is.
    """

    files: Mapping[str, str]
    cure: Mapping[str, str] = field(default_factory=dict)  # only the files that the cure changes or adds
    args: tuple[str, ...] = ("check", ".")  # what follows `stallproof`, in the folder that holds the files
    cured_args: tuple[str, ...] | None = None  # where the cure is a flag or a release

    @property
    def faulty_files(self) -> dict[str, str]:
        return _unindented(self.files)

    @property
    def changed_files(self) -> dict[str, str]:
        return _unindented(self.cure)

    @property
    def cured_files(self) -> dict[str, str]:
        return self.faulty_files | self.changed_files


def _unindented(files: Mapping[str, str]) -> dict[str, str]:
    return {path: cleandoc("\n" + text).rstrip() + "\n" for path, text in files.items()}


@dataclass(frozen=True)
class Entry:
    id: str
    level: Level | None  # a rule's gravest level; None for a property
    summary: str
    cause: str
    symptom: str
    cure: str
    example: Example | None = field(default=None, compare=False)  # every rule has one; a property needs none
