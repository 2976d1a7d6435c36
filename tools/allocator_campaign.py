"""Puts the three allocators through every system of 3 models, 2 resources and totals up to 2.

python -m tools.allocator_campaign [--jobs N] [--every N] [--backlog N]
"""

import sys
from collections import Counter
from collections.abc import Mapping
from functools import partial

import click

from stallproof.checks.engines.allocators.families import CAMPAIGN
from stallproof.checks.engines.allocators.playback import played
from stallproof.checks.engines.allocators.search import AllocationGraph
from stallproof.checks.engines.task import VerifyOptions
from stallproof.jobs.executor import Executor, InProcess
from stallproof.jobs.local import local_processes
from stallproof.spec.properties import DEADLOCK_FREEDOM, NO_STARVATION
from stallproof.spec.protocols.allocation import AllocationProtocol
from stallproof.spec.triton.behaviour import RELEASED, Patch
from stallproof.spec.triton.config import System

BEHAVIOURS = {
    "released": RELEASED,
    "greedy-allocation": RELEASED.plus(Patch.GREEDY_ALLOCATION),
    "fair-allocation": RELEASED.plus(Patch.FAIR_ALLOCATION),
}
HANGS, STARVES, PLAYED, STATES, SYSTEMS = (
    "can hang",
    "can starve, and not hang",
    "of those, played",
    "states",
    "systems",
)


def judge(backlog: int, system: System) -> dict[str, Counter[str]]:
    found = {}
    for name, behaviour in BEHAVIOURS.items():
        options = VerifyOptions(behaviour)
        graph = AllocationGraph(AllocationProtocol(system, options.allocator_in_force, backlog))
        found[name] = counts = Counter({SYSTEMS: 1, STATES: len(graph.states)})
        if graph.hang or graph.starvation():
            counts[HANGS if graph.hang else STARVES] = 1
            broken = DEADLOCK_FREEDOM if graph.hang else NO_STARVATION
            counts[PLAYED] = played(broken.id, system, backlog, options) is not None
    return found


def campaign(executor: Executor, every: int = 1, backlog: int = 0) -> dict[str, Counter[str]]:
    """A system is searched once, and counted once for each of its renamings."""
    systems = CAMPAIGN.systems(with_hold_and_wait=True)[::every]
    totals: dict[str, Counter[str]] = {name: Counter() for name in BEHAVIOURS}
    for index, found in executor.map(partial(judge, backlog), [system for system, _ in systems], "Searching"):
        for name, counts in found.items():
            totals[name].update({what: n * (1 if what == STATES else systems[index][1]) for what, n in counts.items()})
    return totals


def as_expected(totals: Mapping[str, Counter[str]]) -> bool:
    released, greedy, fair = totals.values()
    return bool(released[HANGS] and greedy[HANGS] and greedy[STARVES]) and not fair[HANGS] and not fair[STARVES]


@click.command(help=__doc__)
@click.option("--jobs", type=click.IntRange(1), default=1, help="Share the work among N processes.")
@click.option("--every", type=click.IntRange(1), default=1, help="Take only every Nth system.")
@click.option("--backlog", type=click.IntRange(0), default=0, help="Let N clients' requests queue for busy instances.")
def main(jobs: int, every: int, backlog: int) -> None:
    if jobs > 1:
        with local_processes(jobs) as executor:
            totals = campaign(executor, every, backlog)
    else:
        totals = campaign(InProcess(), every, backlog)
    columns = (SYSTEMS, HANGS, STARVES, PLAYED, STATES)
    click.echo(f"| allocator | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for name, counts in totals.items():
        click.echo(f"| {name} | {' | '.join(f'{counts[each]:,}' for each in columns)} |")
    sys.exit(0 if as_expected(totals) else 1)


if __name__ == "__main__":
    main()
