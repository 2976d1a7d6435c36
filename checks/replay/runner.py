"""Runs a scenario on a real Triton, and says whether that agrees with the simulation.

A scenario is played *by the clock*: each request is sent at its time. A saved counterexample may also have a
*schedule*, an order of the threads' steps. If the simulation by the clock alone ends otherwise, the schedule is a
*race*: it is played again and again until the server shows it, and a miss decides nothing. Any other difference counts
against the simulation only if it repeats and timing cannot explain it.
"""

import time
from dataclasses import dataclass, replace

from stallproof.checks.harness.simulator import ScheduleError, simulate
from stallproof.checks.replay.client import Recording
from stallproof.checks.replay.comparison import TOLERANCE_MS, differing
from stallproof.checks.replay.installation import Installation
from stallproof.checks.replay.leak import LeakHunt, merging_model
from stallproof.checks.replay.races import after_the_race, hold_threads_back
from stallproof.checks.replay.server import Server, running_server
from stallproof.checks.replay.timed import MOST_RUNS, ReplayVerdict, agreement, agrees, disagreement, mismatches, play
from stallproof.checks.rules.drift.analysis import find_drift
from stallproof.spec.inputs.scenario import Scenario
from stallproof.spec.properties import CONSUMER_COUNT
from stallproof.spec.results.replay import LeakTrial, ReplayReport
from stallproof.spec.results.run import Run

BUDGET_SECONDS = 60.0


@dataclass(frozen=True)
class Replayer:
    installation: Installation
    budget_seconds: float = BUDGET_SECONDS  # counted from when the first server is ready
    tolerance_ms: float = TOLERANCE_MS

    def replay(self, scenario: Scenario) -> ReplayReport:
        by_the_clock = replace(scenario, schedule=(), loop_from=None)
        simulate(by_the_clock)  # bad input is refused before a server starts
        with running_server(self.installation, scenario) as server:
            deadline = time.monotonic() + self.budget_seconds
            behaviour = replace(scenario.behaviour, release=server.release)
            unscheduled = simulate(replace(by_the_clock, behaviour=behaviour))
            scheduled = _scheduled(replace(scenario, behaviour=behaviour))
            simulated = scheduled or unscheduled
            model = merging_model(scenario)
            if model and (simulated.violation(CONSUMER_COUNT.id) or not simulated.violations):
                return self._hunt_leak(server, simulated, LeakHunt(server, scenario, model))
            if simulated.violations and _violated(simulated) <= _violated(unscheduled):
                simulated = unscheduled  # timing alone forces the fault, so there is no race to hit
            recordings = [self._play(server, simulated, unscheduled, attempt=0)]
        verdict = self._repeat_and_judge(simulated, unscheduled, recordings, deadline)
        if scenario.schedule and not scheduled:
            note = "The file's schedule does not fit this configuration, and was left out"
            verdict = replace(verdict, conclusion=f"{verdict.conclusion}. {note}")
        return self._report(server, simulated, recordings, verdict)

    def _repeat_and_judge(
        self, simulated: Run, unscheduled: Run, recordings: list[Recording], deadline: float
    ) -> ReplayVerdict:
        """Adds further runs to `recordings`, until one agrees or it is plain that none will."""
        seconds = simulated.scenario.until_ms / 1000
        if recordings[0].cut_short_ms:
            return ReplayVerdict(
                None, f"the scenario lasts {seconds:g} s, and the budget ran out after {self.budget_seconds:g}"
            )
        is_race = self._is_race(simulated, unscheduled)
        hidden = _violated(simulated) - _violated(unscheduled)
        if hidden and not is_race:
            return ReplayVerdict(
                None,
                f"the schedule violates {', '.join(sorted(hidden))}, but the requests fare the same without it, "
                "so a client cannot tell whether the race was hit",
                "`stallproof simulate FILE` shows the violation step by step.",
            )
        excused = after_the_race(simulated, unscheduled, self.tolerance_ms)
        while not agrees(simulated, recordings[-1], self.tolerance_ms, excused):
            out_of_time = time.monotonic() + seconds > deadline
            if is_race and out_of_time:
                return ReplayVerdict(None, f"the race in the schedule was not hit in {len(recordings)} run(s)")
            if not is_race and (out_of_time or len(recordings) == MOST_RUNS):
                return disagreement(simulated, recordings, self.tolerance_ms)
            with running_server(self.installation, simulated.scenario) as server:
                recordings.append(self._play(server, simulated, unscheduled, attempt=len(recordings)))
        verdict = agreement(simulated, recordings, self.tolerance_ms)
        if not is_race:
            return verdict
        said = f"the race was hit: {verdict.conclusion}"
        if self._differing(simulated, recordings[-1]):
            said += ". Later requests differ, as the race can strike again"
        return replace(verdict, conclusion=said)

    def _is_race(self, simulated: Run, unscheduled: Run) -> bool:
        return simulated is not unscheduled and bool(differing(simulated, unscheduled.observed, self.tolerance_ms))

    def _play(self, server: Server, simulated: Run, unscheduled: Run, attempt: int) -> Recording:
        is_race = self._is_race(simulated, unscheduled)
        pauses = hold_threads_back(server, simulated.scenario, attempt) if is_race else []
        return play(server, simulated, self.budget_seconds, pauses)

    def _hunt_leak(self, server: Server, simulated: Run, hunt: LeakHunt) -> ReplayReport:
        """The file's own requests and reloads come last, to show what they meet on the server that the bursts left."""
        scenario = simulated.scenario
        seconds_kept = self.budget_seconds / 4
        trial = hunt.run(self.budget_seconds - min(scenario.until_ms / 1000, seconds_kept))
        recording = play(server, simulated, seconds_kept)
        if hunt.too_busy:
            verdict = ReplayVerdict(
                None, "this machine is too busy to count usable instances", "Run it on a quieter one."
            )
            return self._report(server, simulated, [recording], verdict)
        return self._report(server, simulated, [recording], _leak_verdict(scenario, trial), trial)

    def _differing(self, simulated: Run, recording: Recording) -> tuple[str, ...]:
        return mismatches(simulated, recording, self.tolerance_ms)

    def _report(
        self,
        server: Server,
        simulated: Run,
        recordings: list[Recording],
        verdict: ReplayVerdict,
        leak: LeakTrial | None = None,
    ) -> ReplayReport:
        return ReplayReport(
            server_version=server.version,
            simulated=simulated,
            observed=recordings[-1].observed,
            runs=len(recordings),
            cut_short_ms=recordings[-1].cut_short_ms,
            agrees=verdict.agrees,
            conclusion=verdict.conclusion,
            differing=() if leak else self._differing(simulated, recordings[-1]),
            leak=leak,
            next_step=verdict.next_step,
        )


def _violated(run: Run) -> set[str]:
    return {violation.property for violation in run.violations}


def _scheduled(scenario: Scenario) -> Run | None:
    """None with no schedule, or one that was made for another configuration or release."""
    try:
        return simulate(scenario) if scenario.schedule else None
    except ScheduleError:
        return None


def _leak_verdict(scenario: Scenario, trial: LeakTrial) -> ReplayVerdict:
    can_leak = find_drift(scenario.system, trial.model, scenario.behaviour) is not None
    if trial.usable_after < trial.usable_before:
        lost = f"{trial.model} fell from {trial.usable_before} usable instances to {trial.usable_after}"
        if can_leak:
            return ReplayVerdict(True, f"the real server leaked, as the simulation did: {lost}")
        return ReplayVerdict(False, f"{lost} on the real server, though the reference scheduler cannot lose one")
    if can_leak:
        return ReplayVerdict(
            None, f"no instance was lost in {trial.bursts} bursts: the race was not hit, which refutes nothing"
        )
    return ReplayVerdict(
        None,
        f"no instance was lost in {trial.bursts} bursts, and the reference scheduler loses none here",
        "Bursts can show a leak, never its absence. `stallproof check` on the model decides that.",
    )
