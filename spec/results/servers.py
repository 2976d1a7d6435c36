"""A server that the user's own files start, as a report shows it."""

from dataclasses import dataclass
from typing import NamedTuple


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class LaunchedServer:
    """The values are those that were checked. Each `_from` is None where a flag gave the value, or nothing did."""

    place: Place
    triton_version: str | None
    server_args: tuple[str, ...]
    gpus: tuple[int, ...]
    repositories: tuple[str, ...]  # the checked folders that it loads
    version_from: Place | None = None
    args_from: Place | None = None
    gpus_from: Place | None = None
    notes: tuple[str, ...] = ()  # what could not be resolved, and what was taken in its place
