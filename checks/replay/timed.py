"""Replays a scenario by the clock, each time on a fresh server, and judges what came of it."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.replay.client import Client, Pause, Recording
from stallproof.checks.replay.comparison import (
    differing,
    hangs_on_timing,
    left_to_chance,
    reloads_at_rest,
    slowness_explains,
)
from stallproof.checks.replay.server import Server
from stallproof.checks.replay.thread_orders import thread_order_explains
from stallproof.spec.inputs.scenario import Outcome, Reload, Request
from stallproof.spec.properties import DEADLOCK_FREEDOM, NO_CRASH
from stallproof.spec.results.run import Run
from stallproof.spec.triton.releases import NEWEST_KNOWN

MOST_RUNS = 3
MOST_LAG = 0.4  # of the tolerance: a run that lagged more says nothing against the model
# The faults that an agreeing run shows although every request is answered, by the property that they break.
_SHOWN = {
    "uniform-batches": "Requests of unlike shapes ran in one batch",
    "no-lost-wakeup": "The batcher slept beside an idle instance",
}


@dataclass(frozen=True)
class ReplayVerdict:
    agrees: bool | None
    conclusion: str
    next_step: str = ""


def play(server: Server, simulated: Run, seconds: float, pauses: Sequence[Pause] = ()) -> Recording:
    scenario = simulated.scenario
    until_ms = min(scenario.until_ms, seconds * 1000)
    events: list[Pause | Reload | Request] = [*pauses, *scenario.reloads, *scenario.requests]
    recording = Client(server).play(
        events, until_ms, off_the_clock=reloads_at_rest(simulated), expect_crash=bool(simulated.violation(NO_CRASH.id))
    )
    if until_ms < scenario.until_ms and unanswered(recording):
        recording.cut_short_ms = until_ms
    return recording


def mismatches(simulated: Run, recording: Recording, tolerance_ms: float) -> tuple[str, ...]:
    """The requests that differ. Once both have crashed, it is no matter which of them the crash took."""
    excused = left_to_chance(simulated) if _broke_down(simulated, recording) else set()
    return tuple(name for name in differing(simulated, recording.observed, tolerance_ms) if name not in excused)


def agrees(simulated: Run, recording: Recording, tolerance_ms: float, excused: Set[str]) -> bool:
    same_fate = _broke_down(simulated, recording) == bool(simulated.violation(NO_CRASH.id))
    return same_fate and excused >= set(mismatches(simulated, recording, tolerance_ms))


def _broke_down(simulated: Run, recording: Recording) -> bool:
    """Freed memory kills the server, or leaves it alive and deaf to requests that a cured release would answer."""
    if recording.crash or not simulated.violation(NO_CRASH.id):
        return bool(recording.crash)
    scenario = simulated.scenario
    cured = simulate(replace(scenario, schedule=(), behaviour=replace(scenario.behaviour, release=NEWEST_KNOWN)))
    answered = (name for name, seen in cured.observed.items() if seen.outcome is not Outcome.PENDING)
    return any(recording.observed[name].outcome is Outcome.PENDING for name in answered)


def unanswered(recording: Recording) -> int:
    return sum(seen.outcome is Outcome.PENDING for seen in recording.observed.values())


def agreement(simulated: Run, recordings: Sequence[Recording], tolerance_ms: float) -> ReplayVerdict:
    said = f"the real server did what the simulation did, to within {tolerance_ms:g} ms"
    if len(recordings) > 1:
        said += f", on run {len(recordings)}"
    if crash := recordings[-1].crash:
        return ReplayVerdict(True, f"{said}. It died: its process {crash}")
    total, left = len(simulated.observed), unanswered(recordings[-1])
    if simulated.violation(NO_CRASH.id):
        return ReplayVerdict(True, f"{said}. It did not die, but stopped answering: {left} of {total} requests hung")
    if left and simulated.violation(DEADLOCK_FREEDOM.id):
        return ReplayVerdict(True, f"{said}. It hung, with {left} of {total} requests never answered")
    if left:
        return ReplayVerdict(True, f"{said}. When watching stopped, {left} of {total} requests had no answer yet")
    errors = sum(seen.outcome in (Outcome.REFUSED, Outcome.FAILED) for seen in recordings[-1].observed.values())
    said += f". Every request was answered{f', {errors} of {total} with an error' if errors else ''}"
    shown = (words for violation in simulated.violations if (words := _SHOWN.get(violation.property)))
    return ReplayVerdict(True, ". ".join([said, *shown]))


def disagreement(simulated: Run, recordings: Sequence[Recording], tolerance_ms: float) -> ReplayVerdict:
    """It counts against the model only if it repeats on a quiet machine, and timing could not have caused it."""
    if simulated.violation(NO_CRASH.id) and left_to_chance(simulated).issuperset(
        differing(simulated, recordings[-1].observed, tolerance_ms)
    ):
        return ReplayVerdict(
            None,
            "the runs agree up to where the server frees a request that is still in use, which it survived",
            "What freed memory does is up to chance. Add a few more requests to the ensemble after that one.",
        )
    if len(reloads_at_rest(simulated)) < len(simulated.scenario.reloads):
        return ReplayVerdict(
            None,
            "the outcomes differ, but a reload met requests in the server, and its duration is not modelled",
            "Move the reload to a moment when every earlier request has been answered.",
        )
    if hangs_on_timing(simulated):
        same = all(seen.outcome is recordings[-1].observed[name].outcome for name, seen in simulated.observed.items())
        what = "each request fared as simulated, and batches or times differ" if same else "the outcomes differ"
        return ReplayVerdict(
            None,
            f"{what}, but some events are so close that a few milliseconds change the simulation's too",
            "Move the arrivals, ends and timeouts about 100 ms apart.",
        )
    quiet = [recording for recording in recordings if recording.lag_ms <= MOST_LAG * tolerance_ms]
    if len(quiet) < min(2, len(recordings)):
        return ReplayVerdict(
            None,
            f"the outcomes differ, but this machine ran up to {max(r.lag_ms for r in recordings):.0f} ms late",
            "Run it again on a quiet machine, or with a larger --tolerance.",
        )
    if len(quiet) < 2:
        return ReplayVerdict(None, "the outcomes differ, but the budget left no time to run it again and be sure")
    if slowness_explains(simulated, quiet[-1].observed, tolerance_ms):
        return ReplayVerdict(
            None,
            "the outcomes differ, but only as they would if the server added a few milliseconds to each execution",
            "Run it again on a faster machine, or with a larger --tolerance.",
        )
    wrong = differing(simulated, quiet[-1].observed, tolerance_ms)
    varies = differing(replace(simulated, observed=quiet[-2].observed), quiet[-1].observed, tolerance_ms)
    if varies or thread_order_explains(simulated, quiet[-1].observed, tolerance_ms):
        how = "its runs differ from each other too" if varies else "a batcher and an instance woke together"
        return ReplayVerdict(
            None,
            f"the outcomes differ, but the real server's threads raced: {how}",
            "Run it again on a quiet machine.",
        )
    return ReplayVerdict(
        False,
        f"the real server differs from the simulation on {len(wrong)} of {len(simulated.observed)} requests, "
        f"and did so in each of {len(recordings)} runs",
    )
