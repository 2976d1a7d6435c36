"""The Hypothesis engine: runs the state machines, and shrinks what they find."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from unittest import mock

import hypothesis
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import Flaky
from hypothesis.internal.conjecture.providers import HypothesisProvider
from hypothesis.stateful import run_state_machine_as_test

from stallproof.checks.engines.interrupts import interrupts_deferred
from stallproof.checks.engines.sampling.by_the_clock import shortest, skipping_sleeps_is_sound, timed
from stallproof.checks.engines.sampling.machines import (
    BatcherMachine,
    BoundPayloadMachine,
    Campaign,
    CampaignOver,
    LimiterMachine,
    PropertyBroken,
    SchedulerMachine,
    broken_now,
)
from stallproof.checks.engines.sampling.sequences_and_ensembles import EnsembleMachine, SequenceMachine
from stallproof.checks.engines.task import OUT_OF_TIME, Task, VerifyOptions, reached
from stallproof.checks.harness.counterexample import counterexample
from stallproof.checks.harness.crashes import crash_of
from stallproof.checks.harness.shrink import prune
from stallproof.checks.harness.simulator import simulate
from stallproof.checks.harness.stepped import Driver, Move, Resize, Send
from stallproof.spec.properties import NO_CRASH, NO_LOST_WAKEUP, PROPERTIES, Property, Trait, judged_with
from stallproof.spec.results.verdicts import Engine, Result, Subject, Verdict

DEFAULT_INSTANCES = 4
RULES_A_RUN = 12
SHARE_BY_THE_CLOCK = 4  # one run in so many is played again by the clock
MACHINES = (BatcherMachine, BoundPayloadMachine, LimiterMachine, SequenceMachine, EnsembleMachine)


def tasks(options: VerifyOptions) -> Iterator[Task]:
    for machine in MACHINES:
        if options.allocator is None or Trait.LIMITER in machine.traits:
            size = options.instances or DEFAULT_INSTANCES
            bound = f"{machine.runs} runs on {machine.about}, up to {size} instances a model"
            properties = options.among(each.id for each in judged_with(machine.traits))
            yield Task(Engine.HYPOTHESIS, Subject.IMPLEMENTATION, bound, properties, options, partial(_sample, machine))


def _sample(machine: type[SchedulerMachine], task: Task) -> list[Result]:
    """A violation ends a campaign, so another then starts for the properties that are left."""
    results = {}
    unbroken = [PROPERTIES[name] for name in task.properties]
    while unbroken:
        with interrupts_deferred() as interrupted:
            campaign = Campaign(task.options, list(unbroken), task.options.instances or DEFAULT_INSTANCES, interrupted)
            repeatable = _run(machine, campaign)
        if campaign.error and not (campaign.failure and campaign.failure.broken is NO_CRASH):
            raise campaign.error
        if campaign.error and campaign.failure:
            crash = crash_of(campaign.error)
            detail = f"It stopped, as a step failed at {crash.where} ({crash.what})."
            judged = {each: task.result(each.id, Verdict.UNKNOWN, detail) for each in unbroken}
            if NO_CRASH in judged:
                judged[NO_CRASH] = _result_of(task, campaign.failure, campaign.failure.moves)
        elif campaign.failure:
            judged = {campaign.failure.broken: _violated(task, campaign.failure)}
        elif campaign.over or not repeatable:
            why = OUT_OF_TIME if campaign.over else "the same steps gave different results"
            detail = f"It stopped after {campaign.runs} runs, as {why}."
            judged = {each: task.result(each.id, Verdict.UNKNOWN, detail) for each in unbroken}
        else:
            detail = f"{campaign.runs} runs of {campaign.steps:,} steps in all"
            judged = {each: task.result(each.id, Verdict.SAMPLED, detail) for each in unbroken}
            judged |= _by_the_clock(task, campaign)
        for each, result in judged.items():
            unbroken.remove(each)
            results[each.id] = replace(result, reached=reached(each.id, campaign.seen))
    return [results[name] for name in task.properties]


def _by_the_clock(task: Task, campaign: Campaign) -> dict[Property, Result]:
    """The properties that do not hold there. A scenario cannot name a user's allocator."""
    failed: dict[Property, Result] = {}
    draw = Random(task.options.seed)
    busiest = sorted(campaign.traffic, key=lambda run: -sum(isinstance(move, Send) for move in run[1]))
    for setup, moves in busiest[: len(busiest) // SHARE_BY_THE_CLOCK] if task.options.allocator is None else ():
        if task.options.out_of_time:
            why = f"It stopped, as {OUT_OF_TIME}."
            return {each: task.result(each.id, Verdict.UNKNOWN, why) for each in campaign.properties} | failed
        run = simulate(timed(setup, moves, draw))
        for each in campaign.properties:
            if each not in failed and run.violation(each.id):
                short = shortest(run, each.id)
                message = next(found.message for found in short.violations if found.property == each.id)
                failed[each] = replace(task.result(each.id, Verdict.VIOLATED, message), counterexample=short)
        if run.violation(NO_CRASH.id):
            break
        if NO_LOST_WAKEUP in campaign.properties and not run.violations and not skipping_sleeps_is_sound(run):
            why = "A run by the clock changes if the sleeps that the scheduler calls pointless are played."
            failed.setdefault(
                NO_LOST_WAKEUP, replace(task.result(NO_LOST_WAKEUP.id, Verdict.UNKNOWN, why), counterexample=run)
            )
    return failed


def _run(machine: type[SchedulerMachine], campaign: Campaign) -> bool:
    """False if Hypothesis saw a run go differently the second time, as it also does when a campaign is ended."""
    settings = hypothesis.settings(
        max_examples=machine.runs,
        stateful_step_count=RULES_A_RUN,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        print_blob=False,
        verbosity=hypothesis.Verbosity.quiet,
        suppress_health_check=list(hypothesis.HealthCheck),
    )

    @hypothesis.seed(campaign.options.seed)
    def factory() -> SchedulerMachine:
        return machine(campaign)

    # Hypothesis would otherwise leave a folder of its own in the user's working directory.
    # It also mixes in numbers from the source of whichever modules are loaded, and a seed would not repeat.
    no_constants = mock.patch.object(HypothesisProvider, "_maybe_draw_constant", lambda *_, **__: None, create=True)
    with tempfile.TemporaryDirectory() as home, no_constants:
        set_hypothesis_home_dir(home)
        try:
            run_state_machine_as_test(factory, settings=settings)  # type: ignore[arg-type]
        except (PropertyBroken, CampaignOver):
            pass
        except Flaky:
            return False
        finally:
            set_hypothesis_home_dir(None)
    return True


def _violated(task: Task, failure: PropertyBroken) -> Result:
    """Hypothesis has shrunk the system and the rules. A rule is many steps, so the steps are shrunk here."""
    simpler = _without_reload(failure)
    chosen = simpler if _until_broken(simpler, simpler.moves) else failure
    pruned = prune(chosen.moves, lambda moves: bool(_until_broken(chosen, moves)))
    return _result_of(task, chosen, _until_broken(chosen, pruned))


def _without_reload(failure: PropertyBroken) -> PropertyBroken:
    """The same moves on the system as it was reloaded. A reload is often only a long way to one more instance."""
    models = dict(failure.setup.system.models)
    for move in failure.moves:
        if isinstance(move, Resize):
            models[move.model] = replace(models[move.model], instances=move.instances)
    setup = replace(failure.setup, system=replace(failure.setup.system, models=models))
    return PropertyBroken(failure.broken, setup, [move for move in failure.moves if not isinstance(move, Resize)])


def _until_broken(failure: PropertyBroken, moves: Sequence[Move]) -> list[Move]:
    driver, made = Driver(failure.setup, judged=[failure.broken]), []
    for move in moves:
        if driver.can(move):
            driver.apply(move)
            made.append(move)
            if broken_now(driver, [failure.broken]):
                return made
    return []


def _result_of(task: Task, failure: PropertyBroken, moves: Sequence[Move]) -> Result:
    name = failure.broken.id
    run = counterexample(failure.setup, name, moves)
    if run is None or (violation := run.violation(name)) is None:
        return task.result(name, Verdict.UNKNOWN, "A run met a violation, which did not replay.")
    return replace(task.result(name, Verdict.VIOLATED, violation.message), counterexample=run)
