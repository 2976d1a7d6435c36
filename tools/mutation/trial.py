"""Puts one mutant to the recordings and then to the engines, in a process of its own."""

import resource
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from stallproof.spec.inputs.scenario import Observation, Scenario
from stallproof.spec.results.verdicts import Engine, Verdict
from tools.mutation.mutants import Mutant

MOST_BYTES = 4 * 2**30

Observed = Mapping[str, Observation]


class Fate(StrEnum):
    UNSEEN = "changes no recording"
    VIOLATED = "violated"
    UNKNOWN = "unknown"
    SURVIVED = "SURVIVED"


class Trial(NamedTuple):
    fate: Fate
    by: str = ""


def simulated(scenarios: Sequence[Scenario]) -> list[Observed]:
    from stallproof.checks.harness.simulator import simulate

    return [simulate(scenario).observed for scenario in scenarios]


def try_mutant(mutant: Mutant, recordings: Sequence[tuple[Scenario, Observed]], only_seen: bool) -> Trial:
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    mutant.install()
    try:
        from stallproof.checks.engines.run import plan, run_task
        from stallproof.checks.engines.task import VerifyOptions
        from stallproof.spec.triton.behaviour import ALL_PATCHES

        if only_seen and not any(_changes(scenario, observed) for scenario, observed in recordings):
            return Trial(Fate.UNSEEN)
        tasks = plan([VerifyOptions(ALL_PATCHES)])
    except Exception as error:
        return Trial(Fate.UNKNOWN, f"it cannot be imported: {error!r}")
    # The engines that most often find a fault go first, since the first one ends the trial.
    order = [Engine.HYPOTHESIS, Engine.EXPLORER, Engine.LOCK_GRAPH, Engine.Z3]
    for task in sorted(tasks, key=lambda task: order.index(task.engine)):
        results = [each for each in run_task(task) if not each.trade_off]
        for verdict, fate in ((Verdict.VIOLATED, Fate.VIOLATED), (Verdict.UNKNOWN, Fate.UNKNOWN)):
            if failed := next((each for each in results if each.verdict is verdict), None):
                return Trial(fate, f"{failed.property}, by {failed.engine}")
    return Trial(Fate.SURVIVED)


def _changes(scenario: Scenario, observed: Observed) -> bool:
    try:
        return simulated([scenario]) != [observed]
    except Exception:
        return True
