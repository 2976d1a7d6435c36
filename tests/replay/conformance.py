"""Differential testing: draws scenarios, runs each on the simulator and on a real Triton, and shrinks a disagreement.

python -m tests.replay.conformance --scenarios 200 --seed 1
"""

import contextlib
import json
import random
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import click
from hypothesis import HealthCheck, Phase, Verbosity, assume, given, seed, settings
from hypothesis.errors import Unsatisfiable

from stallproof.checks.replay.comparison import hangs_on_timing, reloads_at_rest
from stallproof.checks.replay.installation import find_installation
from stallproof.checks.replay.runner import Replayer
from stallproof.checks.replay.server import running_server
from stallproof.impl.simulator import simulate
from stallproof.spec.behaviour import Behaviour, parse_release
from stallproof.spec.config import ModelConfig, System
from stallproof.spec.errors import InputError
from stallproof.spec.scenario import Outcome, Scenario
from tests.replay.drawn import LONGEST_MS, scenarios

VERDICTS = {True: "agree", False: "disagree", None: "inconclusive"}

# Each fresh scenario must have the next of these, so that the rare ones are as well tested as the rest.
IN_TURN = (
    *("a batch", "a timeout", "rate limiter", "a merge", "calls", "a full queue"),
    *("priority levels", "unlike shapes", "a reload", "a hang"),
)


class Disagreement(Exception):
    pass


def is_deterministic(run):
    scenario = run.scenario
    return (
        scenario.until_ms <= LONGEST_MS and reloads_at_rest(run) == list(scenario.reloads) and not hangs_on_timing(run)
    )


def is_eventful(run):
    """Hypothesis favours the simplest examples, in which nothing ever waits."""
    waited = [entry for entry in run.log if entry.start_ms is None or entry.start_ms > entry.arrived_ms]
    answered = [seen for seen in run.observed.values() if seen.outcome is not Outcome.PENDING]
    return len(run.observed) >= 6 and len(waited) >= 3 and len(answered) >= 3


def features(run):
    """What a scenario has and what happened in it, so that the summary shows what the filter let through."""
    scenario, outcomes = run.scenario, {seen.outcome for seen in run.observed.values()}
    batchings = [model.batching for model in scenario.system.models.values() if model.batching]
    found = {
        "rate limiter": scenario.system.server.limiter_on,
        "calls": any(entry.id not in run.observed for entry in run.log),
        "priority levels": any(batching.priority_levels for batching in batchings),
        "unlike shapes": len({request.shape for request in scenario.requests}) > 1,
        "a reload": scenario.reloads,
        "a batch": any(len(execution.requests) > 1 for execution in run.executions),
        "a merge": any(step.text.startswith("merges") for step in run.trace),
        "a timeout": Outcome.TIMEOUT in outcomes,
        "a full queue": Outcome.QUEUE_FULL in outcomes,
        "a hang": Outcome.PENDING in outcomes,
    }
    return [name for name, present in found.items() if present]


class Campaign:
    """`replay` takes a scenario to its report. It runs a scenario again before it reports a disagreement."""

    def __init__(self, replay, behaviour, shrink_seconds):
        self.replay = replay
        self.behaviour = behaviour
        self.shrink_seconds = shrink_seconds
        self.reports = []  # one for each fresh scenario
        self.smallest = []  # one for each disagreement
        self.passed_over = 0
        self._known = {}
        self._shrink_until = None

    def run(self, count, first_seed):
        seeds = random.Random(first_seed)
        while len(self.reports) < count:
            self._shrink_until = None

            @seed(seeds.getrandbits(64))
            @settings(
                max_examples=min(count - len(self.reports), 50),
                phases=[Phase.generate, Phase.shrink],
                database=None,
                deadline=None,
                report_multiple_bugs=False,
                suppress_health_check=list(HealthCheck),
                verbosity=Verbosity.quiet,
            )
            @given(scenarios(self.behaviour))
            def conforms(scenario):
                report = self._shrinking(scenario) if self._shrink_until else self._fresh(scenario)
                if report.agrees is False:
                    self._shrink_until = self._shrink_until or time.monotonic() + self.shrink_seconds
                    raise Disagreement(report)

            try:
                with contextlib.suppress(Unsatisfiable):  # the next seed may do better
                    conforms()
            except Disagreement as found:
                self.smallest.append(found.args[0])

    def _fresh(self, scenario):
        # Hypothesis likes to vary one example. A fresh scenario has a configuration of its own.
        assume(all(report.simulated.scenario.system != scenario.system for report in self.reports))
        run = simulate(scenario)
        assume(is_eventful(run) and IN_TURN[len(self.reports) % len(IN_TURN)] in features(run))
        deterministic = is_deterministic(run)
        self.passed_over += not deterministic
        assume(deterministic)
        report = self._known[repr(scenario)] = self.replay(scenario)
        self.reports.append(report)
        click.echo(f"{len(self.reports):4} {VERDICTS[report.agrees]}: {report.conclusion}", err=True)
        return report

    def _shrinking(self, scenario):
        if repr(scenario) not in self._known:
            assume(time.monotonic() < self._shrink_until and is_deterministic(simulate(scenario)))
            self._known[repr(scenario)] = self.replay(scenario)
        return self._known[repr(scenario)]

    def summary(self):
        verdicts = Counter(VERDICTS[report.agrees] for report in self.reports)
        repeated = sum(report.agrees is True and report.runs > 1 for report in self.reports)
        seen = Counter(name for report in self.reports for name in features(report.simulated))
        return (
            f"{len(self.reports)} scenarios, {sum(len(report.observed) for report in self.reports)} requests: "
            f"{', '.join(f'{verdicts[name]} {name}' for name in VERDICTS.values())}.\n"
            f"{repeated} agreed only when run again. {self.passed_over} more hung on timing, and were not run.\n"
            f"With {', '.join(f'{name}: {count}' for name, count in seen.most_common())}."
        )


def save(report, file):
    recording = replace(report.simulated.scenario, about=report.conclusion, observed=report.observed)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(recording.to_json(), indent=2) + "\n")
    click.echo(f"{file}: {report.conclusion}")


@click.command(help=__doc__)
@click.option("--scenarios", "count", type=click.IntRange(1), default=200, show_default=True)
@click.option("--seed", "first_seed", type=int, help="Default: a new one, which is printed.")
@click.option("--shrink", type=click.FloatRange(0), default=120, metavar="SECONDS", help="For each disagreement.")
@click.option("--save", "folder", type=click.Path(path_type=Path), default="build/conformance", show_default=True)
@click.option("--tritonserver", type=click.Path(path_type=Path))
def main(count, first_seed, shrink, folder, tritonserver):
    first_seed = random.randrange(10**6) if first_seed is None else first_seed
    try:
        installation = find_installation(tritonserver)
        with running_server(installation, Scenario(System({"a": ModelConfig()}), (), 0)) as server:
            click.echo(f"Triton {server.version}, seed {first_seed}")
        campaign = Campaign(Replayer(installation).replay, Behaviour(release=parse_release(server.version)), shrink)
        with contextlib.suppress(KeyboardInterrupt):
            campaign.run(count, first_seed)
    except InputError as error:
        click.echo(error, err=True)
        sys.exit(2)
    for number, report in enumerate(campaign.smallest, 1):
        save(report, folder / f"seed-{first_seed}-shrunk-{number}.json")
    for number, report in enumerate(campaign.reports, 1):
        if not report.agrees:
            save(report, folder / f"seed-{first_seed}-{VERDICTS[report.agrees]}-{number}.json")
    click.echo(campaign.summary())
    agreed = sum(report.agrees is True for report in campaign.reports)
    sys.exit(1 if any(report.agrees is False for report in campaign.reports) else 0 if agreed == count else 3)


if __name__ == "__main__":
    main()
