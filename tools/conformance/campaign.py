"""Differential testing: which drawn scenarios are worth a real run, and what came of them."""

import contextlib
import random
import time
from collections import Counter

import click
from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.replay.comparison import hangs_on_timing, reloads_at_rest
from stallproof.spec.events import Took
from stallproof.spec.inputs.scenario import Outcome
from stallproof.spec.properties import NO_CRASH
from stallproof.spec.triton.config import Direct, Oldest
from tools.conformance.scenarios import scenarios

LONGEST_MS = 4500
DRAWS_A_SEED = 200
VERDICTS = {True: "agree", False: "disagree", None: "inconclusive"}

# While a feature is in fewer of the scenarios than this, the next one must have such a feature.
LEAST_SHARE = 0.1


class Disagreement(Exception):
    pass


class ShrunkEnough(BaseException):
    """Gets past Hypothesis, which has no time limit to set."""


def is_deterministic(run):
    """What a server does once it has freed memory that is in use is up to chance, so such a run is left out too."""
    scenario = run.scenario
    if run.violation(NO_CRASH.id) and any(model.ensemble for model in scenario.system.models.values()):
        return False
    return (
        scenario.until_ms <= LONGEST_MS and reloads_at_rest(run) == list(scenario.reloads) and not hangs_on_timing(run)
    )


def is_eventful(run):
    """Hypothesis favours the simplest examples, in which nothing ever waits."""
    models = run.scenario.system.models
    waited = [
        entry
        for entry in run.log
        if (entry.start_ms is None or entry.start_ms > entry.arrived_ms) and not models[entry.model].ensemble
    ]
    answered = [seen for seen in run.observed.values() if seen.outcome is not Outcome.PENDING]
    return len(run.observed) >= 6 and len(waited) >= 3 and len(answered) >= 3


def features(run):
    """What a scenario has and what happened in it, so that the summary shows what the filter let through."""
    scenario, outcomes = run.scenario, {seen.outcome for seen in run.observed.values()}
    batchings = [model.batching for model in scenario.system.models.values() if model.batching]
    sequences = [model.sequences for model in scenario.system.models.values() if model.sequences]
    return {
        "rate limiter": scenario.system.server.limiter_on,
        "calls": any(entry.id not in run.observed and not entry.step_of for entry in run.log),
        "priority levels": any(batching.priority_levels for batching in batchings),
        "unlike shapes": len({request.shape for request in scenario.requests}) > 1,
        "a reload": scenario.reloads,
        "a batch": any(len(execution.requests) > 1 for execution in run.executions),
        "a merge": any(isinstance(step.event, Took) and step.event.payloads > 1 for step in run.trace),
        "a timeout": Outcome.TIMEOUT in outcomes,
        "a full queue": Outcome.QUEUE_FULL in outcomes,
        "Direct": any(isinstance(each.strategy, Direct) for each in sequences),
        "Oldest": any(isinstance(each.strategy, Oldest) for each in sequences),
        "a refused sequence": any(entry.outcome is Outcome.REFUSED for entry in run.log),
        "an ensemble": any(entry.step_of for entry in run.log),
        "a nested ensemble": any(entry.step_of and scenario.system.models[entry.model].ensemble for entry in run.log),
        "a sequence in an ensemble": any(entry.step_of and entry.sequence for entry in run.log),
        "a failed ensemble": Outcome.FAILED in outcomes,
        "a hang": Outcome.PENDING in outcomes,
    }


class Campaign:
    """`replay` takes a scenario to its report. It runs a scenario again before it reports a disagreement."""

    def __init__(self, replay, behaviour, shrink_seconds):
        self.replay = replay
        self.behaviour = behaviour
        self.shrink_seconds = shrink_seconds
        self.reports = []  # one for each fresh scenario
        self.smallest = []  # one for each disagreement
        self.passed_over = 0
        self.with_feature = Counter()
        self._known = {}
        self._shrink_until = None

    def run(self, count, first_seed):
        seeds = random.Random(first_seed)
        while len(self.reports) < count:
            self._shrink_until = None

            @seed(seeds.getrandbits(64))
            @settings(
                max_examples=DRAWS_A_SEED,
                phases=[Phase.generate, Phase.shrink],
                database=None,
                deadline=None,
                report_multiple_bugs=False,
                suppress_health_check=list(HealthCheck),
                verbosity=Verbosity.quiet,
            )
            @given(scenarios(self.behaviour))
            def conforms(scenario):
                if self._shrink_until:
                    report = self._smaller(scenario)
                else:
                    report = self._fresh(scenario) if len(self.reports) < count else None
                if report and report.agrees is False:
                    self._note_disagreement(report)
                    raise Disagreement

            with contextlib.suppress(Disagreement, ShrunkEnough):
                conforms()

    def _note_disagreement(self, report):
        if not self._shrink_until:
            self._shrink_until = time.monotonic() + self.shrink_seconds
            self.smallest.append(report)
        elif len(report.observed) <= len(self.smallest[-1].observed):
            self.smallest[-1] = report

    def _fresh(self, scenario):
        """Passes over most draws. `assume` would keep Hypothesis to its smallest examples."""
        run = simulate(scenario)
        has = features(run)
        lacking = [name for name in has if self.with_feature[name] < LEAST_SHARE * len(self.reports) - 1]
        if not is_eventful(run) or (lacking and not any(has[name] for name in lacking)):
            return None
        # Hypothesis likes to vary one example. A fresh scenario has a configuration of its own.
        if any(report.simulated.scenario.system == scenario.system for report in self.reports):
            return None
        if not is_deterministic(run):
            self.passed_over += 1
            return None
        report = self._known[repr(scenario)] = self.replay(scenario)
        self.reports.append(report)
        self.with_feature.update(name for name in has if has[name])
        click.echo(f"{len(self.reports):4} {VERDICTS[report.agrees]}: {report.conclusion}", err=True)
        return report

    def _smaller(self, scenario):
        if time.monotonic() > self._shrink_until:
            raise ShrunkEnough
        key = repr(scenario)
        if key not in self._known and is_deterministic(simulate(scenario)):
            self._known[key] = self.replay(scenario)
        return self._known.get(key)

    def summary(self):
        verdicts = Counter(VERDICTS[report.agrees] for report in self.reports)
        repeated = sum(report.agrees is True and report.runs > 1 for report in self.reports)
        return (
            f"{len(self.reports)} scenarios, {sum(len(report.observed) for report in self.reports)} requests: "
            f"{', '.join(f'{verdicts[name]} {name}' for name in VERDICTS.values())}.\n"
            f"{repeated} agreed only when run again. {self.passed_over} more hung on timing, and were not run.\n"
            f"With {', '.join(f'{name}: {count}' for name, count in self.with_feature.most_common())}."
        )
