"""Turns the moves that broke a property into a counterexample that has been seen to replay."""

from collections.abc import Sequence
from dataclasses import replace

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.harness.spaced import Arrive, Director, End
from stallproof.checks.harness.stepped import Move, Setup, scenario_of
from stallproof.spec.inputs.scenario import Action, Scenario
from stallproof.spec.properties import DEADLOCK_FREEDOM, NO_CRASH, NO_STALLED_INSTANCE
from stallproof.spec.results.run import Run


def counterexample(setup: Setup, property_id: str, moves: Sequence[Move], loop: Sequence[Move] = ()) -> Run | None:
    """A plain timed scenario where timing can force the violation, and else one with a schedule."""
    scheduled = simulate(scenario_of(setup, moves, "", loop))
    if not scheduled.violation(property_id):
        return None
    runs = [scheduled]
    if (
        property_id in (DEADLOCK_FREEDOM.id, NO_STALLED_INSTANCE.id)
        and setup.allocator is None
        and not scheduled.scenario.reloads
        and not scheduled.violation(NO_CRASH.id)
    ):
        runs.insert(0, simulate(_spaced_out(scheduled)))
    run = next(run for run in runs if run.violation(property_id))
    return replace(run, scenario=replace(run.scenario, about=f"A run that breaks {property_id}."))


def _spaced_out(run: Run) -> Scenario:
    """The same order of arrivals and ends, far enough apart for a real server."""
    scenario = run.scenario
    director = Director(scenario.system, scenario.behaviour)
    requests = iter(scenario.requests)
    labels: dict[str, int] = {}
    executions = (execution.requests for execution in run.executions)
    computing: dict[str, tuple[str, ...]] = {}
    for step in scenario.schedule:
        if step.action is Action.SEND:
            request = next(requests)
            labels[request.id] = len(director.beats)
            director.play(
                [
                    Arrive(
                        len(director.beats), request.model, request.batch, request.sequence, request.start, request.end
                    )
                ]
            )
        elif step.action is Action.TAKE:
            computing[step.thread] = next(executions, ())
        elif step.action in (Action.CALL, Action.FINISH):
            director.play(End(labels[name]) for name in computing.pop(step.thread, ()) if name in labels)
    director.hangs()
    return director.scenario("")
