"""Shortest runs of the implementation that break an invariant."""

from stallproof.checks.engines.explorer.benches import Bench, Reduction, all_benches
from stallproof.checks.engines.explorer.search import MOST_STATES, Search
from stallproof.checks.engines.task import VerifyOptions
from stallproof.checks.harness.counterexample import counterexample
from stallproof.checks.harness.stepped import Move
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.run import Run

QUICK_STATES = 1_000


def shortest_moves(
    bench: Bench, options: VerifyOptions, property_id: str, most_states: int = MOST_STATES
) -> list[Move] | None:
    search = Search(bench.unreduced(keeping=Reduction.SYMMETRY | Reduction.TIMERS_AT_ONCE), options)
    return search.run([PROPERTIES[property_id]], most_states=most_states, to_the_end=False).broken.get(property_id)


def quick_counterexample(options: VerifyOptions, property_id: str) -> Run | None:
    """For engines that find a fault in the abstract: a short run that shows it, if one lies near the start."""
    checked = PROPERTIES[property_id]
    for bench in all_benches(2):
        if (
            checked in bench.properties
            and set(checked.speaks_of) & set(bench.reaches)
            and (moves := shortest_moves(bench, options, property_id, QUICK_STATES))
        ):
            return counterexample(options.setup(bench.system), property_id, moves)
    return None
