"""What `replay` reports."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from stallproof.spec.inputs.scenario import Observation, Scenario
from stallproof.spec.results.run import Run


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
    cut_short_ms: float | None = None  # when watching stopped, if the budget ended it before the scenario did
    next_step: str = ""  # where the usual advice for this verdict would mislead

    @property
    def recording(self) -> Scenario:
        """The scenario as it ran, with what the server did."""
        ran = self.simulated.scenario
        after = (
            f" Observed after {self.leak.bursts} bursts, on {self.leak.usable_after} instances." if self.leak else ""
        )
        until_ms = self.cut_short_ms or ran.until_ms
        return replace(ran, about=(ran.about + after).strip(), until_ms=until_ms, observed=self.observed)

    @property
    def exit_code(self) -> int:
        return 3 if self.agrees is None else 0 if self.agrees else 1
