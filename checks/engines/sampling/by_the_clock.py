"""Plays some of the drawn traffic again by the clock, at odd times.

A state machine picks threads itself, and lets any be late. The clock instead relies on the scheduler to signal each
thread that gains a step, and to say which sleeps it may skip. Only a run by the clock shows a fault in those.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate
from random import Random

from stallproof.checks.harness.clocked import TIMER_LATENESS
from stallproof.checks.harness.simulator import Simulator, simulate
from stallproof.checks.harness.stepped import Move, Send, Setup
from stallproof.impl.context import MS
from stallproof.impl.schedulers.interface import SchedulerThread
from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.results.run import Run

MOST_REQUESTS = 10
_GAPS_MS = (0, 0, 1, 3, 130, 370, 610, 1_270)
_RUNS_MS = (0, 7, 90, 780, 1_930)
_TAIL_MS = 3_000


def timed(setup: Setup, moves: Iterable[Move], draw: Random) -> Scenario:
    sends = [move for move in moves if isinstance(move, Send)][:MOST_REQUESTS]
    times = list(accumulate(draw.choice(_GAPS_MS) for _ in sends))

    def request(number: int, at_ms: int, send: Send) -> Request:
        """Of an ensemble's steps, one has a time of its own."""
        steps = setup.system.step_models(send.model)[:1] if setup.system.models[send.model].ensemble else ()
        own_times = tuple((model, draw.choice(_RUNS_MS)) for model in steps)
        return Request(f"r{number}", at_ms, run_ms=draw.choice(_RUNS_MS), step_run_ms=own_times, **send._asdict())

    requests = tuple(request(number, *timed) for number, timed in enumerate(zip(times, sends, strict=True), 1))
    return Scenario(setup.system, requests, max(times, default=0) + _TAIL_MS, behaviour=setup.behaviour)


def shortest(run: Run, property_id: str) -> Run:
    """The same violation, with no request that it does not need."""
    for request in reversed(run.scenario.requests):
        fewer = tuple(each for each in run.scenario.requests if each is not request)
        if (shorter := simulate(replace(run.scenario, requests=fewer))).violation(property_id):
            run = shorter
    return replace(run, scenario=replace(run.scenario, about=f"A run that breaks {property_id}."))


def skipping_sleeps_is_sound(run: Run) -> bool:
    def outcomes(run: Run) -> list[object]:
        return [(each.id, each.outcome, each.start_ms, each.answered_ms) for each in run.log]

    return outcomes(_EverySleep(run.scenario).play()) == outcomes(run)


class _EverySleep(Simulator):
    """Plays each sleep to its end, for as long as the scenario is watched."""

    def _skip_pointless_sleeps(self, thread: SchedulerThread) -> None:
        if not self._plays(thread):
            super()._skip_pointless_sleeps(thread)

    def _set_timer(self, thread: SchedulerThread) -> None:
        if self._plays(thread):
            self.set_alarm(thread, thread.sleep_ends + TIMER_LATENESS)
        else:
            super()._set_timer(thread)

    def _plays(self, thread: SchedulerThread) -> bool:
        return thread.asleep and thread.sleep_ends <= self.scenario.until_ms * MS
