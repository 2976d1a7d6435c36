"""Draws scenarios, runs each on the simulator and on a real Triton, and shrinks a disagreement.

python -m tools.conformance --scenarios 200 --seed 1
"""

import contextlib
import itertools
import json
import random
import sys
from dataclasses import replace
from pathlib import Path

import click

from stallproof.checks.replay.installation import find_installation
from stallproof.checks.replay.runner import Replayer
from stallproof.checks.replay.server import running_server
from stallproof.reports.files import write_atomically
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.scenario import Scenario
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import ModelConfig, System
from tools.conformance.campaign import VERDICTS, Campaign


def save(report, file):
    recording = replace(report.recording, about=report.conclusion)
    write_atomically(file, json.dumps(recording.to_json(), indent=2) + "\n")
    click.echo(f"{file}: {report.conclusion}")


@click.command(help=__doc__)
@click.option("--scenarios", "count", type=click.IntRange(1), default=200, show_default=True)
@click.option("--seed", "first_seed", type=int, help="Default: a new one, which is printed.")
@click.option("--shrink", type=click.FloatRange(0), default=120, metavar="SECONDS", help="For each disagreement.")
@click.option("--save", "folder", type=click.Path(path_type=Path), default="build/conformance", show_default=True)
@click.option("--tritonserver", type=click.Path(path_type=Path))
def main(count, first_seed, shrink, folder, tritonserver):
    first_seed = random.randrange(10**6) if first_seed is None else first_seed
    numbers = itertools.count(1)

    def replay(scenario):
        report = Replayer(installation).replay(scenario)
        if not report.agrees:
            save(report, folder / f"seed-{first_seed}-{VERDICTS[report.agrees]}-{next(numbers)}.json")
        return report

    try:
        installation = find_installation(tritonserver)
        with running_server(installation, Scenario(System({"a": ModelConfig()}), (), 0)) as server:
            click.echo(f"Triton {server.version}, seed {first_seed}")
        campaign = Campaign(replay, Behaviour(release=server.release), shrink)
        with contextlib.suppress(KeyboardInterrupt):
            campaign.run(count, first_seed)
    except InputError as error:
        click.echo(error, err=True)
        sys.exit(2)
    for number, report in enumerate(campaign.smallest, 1):
        save(report, folder / f"seed-{first_seed}-shrunk-{number}.json")
    click.echo(campaign.summary())
    agreed = sum(report.agrees is True for report in campaign.reports)
    sys.exit(1 if any(report.agrees is False for report in campaign.reports) else 0 if agreed == count else 3)


if __name__ == "__main__":
    main()
