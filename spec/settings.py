"""What a settings file holds. A flag on the command line wins over the same setting."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field

from stallproof.spec.findings import Level


@dataclass(frozen=True)
class DeclaredCalls:
    """The user's word on one model's calls."""

    model: str
    calls: tuple[str, ...] | None = None  # added to the resolved ones; it stands for all that could not be resolved
    denies: tuple[str, ...] = ()
    holds: bool | None = None  # settles the calls for which the source leaves it unclear


@dataclass(frozen=True)
class Suppression:
    id: str  # a rule id, or an undecided item's id
    reason: str
    model: str | None = None
    file: str | None = None  # a glob
    expires: datetime.date | None = None
    line: int | None = None  # in the settings file


@dataclass(frozen=True)
class Settings:
    file: str | None = None
    server_args: str | None = None
    gpus: int | None = None
    triton_version: str | None = None
    values: Mapping[str, str] = field(default_factory=dict)  # `--set`: "NAME" or "MODEL:NAME" to its value
    rendered: bool = False
    exclude: tuple[str, ...] = ()
    patches: tuple[str, ...] = ()
    fail_on: Level | None = None
    baseline: str | None = None
    calls: tuple[DeclaredCalls, ...] = ()
    suppressions: tuple[Suppression, ...] = ()
