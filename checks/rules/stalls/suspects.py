"""What a rule over sequences or ensembles hands to the search."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from stallproof.checks.rules.wiring import Wiring
from stallproof.spec.inputs.scenario import Outcome, Request
from stallproof.spec.results.edits import Change
from stallproof.spec.results.run import Run
from stallproof.spec.triton.config import System

Alteration = Callable[[System], System]


def unchanged(system: System) -> System:
    return system


@dataclass(frozen=True)
class StallTrial:
    requests: tuple[Request, ...]
    scaled_down: Alteration = unchanged  # where the user's own figure would take a run of many thousand requests
    remark: str = ""  # says so in the finding


@dataclass(frozen=True)
class Cure:
    words: str
    applied_to: Alteration
    edits: tuple[tuple[str, str, object | None], ...] = ()  # a node, a field of its config, and the new value
    changes: tuple[Change, ...] = ()  # edits that are more than that
    # Gives the cure with its changes, where these files allow one that leaves every answer as it is.
    for_files: Callable[[Wiring, System], "Cure | None"] = lambda wiring, system: None


@dataclass(frozen=True)
class Suspect:
    nodes: tuple[str, ...]  # the finding is shown in the first one's files
    subject: str
    setting: str | None  # None shows it at the first node's call to the second
    message: str
    trials: Callable[[], Iterable[StallTrial]]
    cures: Sequence[Cure]

    @property
    def key(self) -> tuple[str, str]:
        return self.nodes[0], self.subject


def loses_a_request(run: Run) -> bool:
    """A call that is refused counts, though the scheduler lets its caller go on."""
    lost_call = any(each.outcome is Outcome.REFUSED for each in run.log)
    return lost_call or any(seen.outcome is not Outcome.OK for seen in run.observed.values())


def _always(run: Run) -> bool:
    return True


@dataclass(frozen=True)
class StallKind:
    suspects_in: Callable[[System], Iterable[Suspect]]
    shown_by: Callable[[Run], bool] = loses_a_request
    harmed_by: Callable[[Run], bool] = loses_a_request  # what a cure must rule out
    provoked_by: Callable[[Run], bool] = _always  # a suspect is cleared only by a run that put it to the test
    with_calls: bool = False  # its systems have the calls that leave a sequence open; the others have no calls


def conversation(
    sequence: int, model: str, times_ms: Sequence[float], first_runs: Iterable[tuple[str, float]] = ()
) -> list[Request]:
    """One client's sequence. Each request goes at its time, or once the one before has its answer if that is later."""
    return [
        Request(
            id=f"s{sequence}-{index + 1}",
            at_ms=round(at_ms, 3),
            model=model,
            sequence=sequence,
            start=index == 0,
            end=index == len(times_ms) - 1,
            step_run_ms=() if index else tuple(first_runs),
            after=f"s{sequence}-{index}" if index else None,
        )
        for index, at_ms in enumerate(times_ms)
    ]
