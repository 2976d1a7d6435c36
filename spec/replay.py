"""What `replay` reports."""

from collections.abc import Mapping
from dataclasses import dataclass

from stallproof.spec.run import Run
from stallproof.spec.scenario import Observation


@dataclass(frozen=True)
class LeakTrial:
    """How many long requests ran at once, before and after the bursts."""

    model: str
    usable_before: int
    usable_after: int
    bursts: int
    seconds: float


@dataclass(frozen=True)
class ReplayReport:
    server_version: str
    simulated: Run
    observed: Mapping[str, Observation]
    agrees: bool | None  # None where a race was not hit
    conclusion: str
    differing: tuple[str, ...] = ()  # request ids
    leak: LeakTrial | None = None
    runs: int = 1  # each on a fresh server; `observed` is the last
    next_step: str = ""  # where the usual advice for this verdict would mislead

    @property
    def exit_code(self) -> int:
        return 3 if self.agrees is None else 0 if self.agrees else 1
