"""Each reduction of the explorer, against the search without it."""

import random
from dataclasses import replace

import pytest

from stallproof.checks.engines.explorer import benches
from stallproof.checks.engines.explorer.benches import Reduction
from stallproof.checks.engines.explorer.checkpoint import Checkpoint
from stallproof.checks.engines.explorer.implementation import task_for
from stallproof.checks.engines.explorer.search import Search
from stallproof.checks.engines.run import run_task
from stallproof.checks.engines.task import Brief
from stallproof.spec.results.verdicts import Verdict
from stallproof.spec.triton.behaviour import ALL_PATCHES, RELEASED
from tests.checks.engines.mutants import BY_NAME

REDUCED = {
    "consumers": benches.consumers(2),
    "wakeups": benches.wakeups(2),
    "batcher": replace(next(benches.batchers()), requests=2),
    "limiter": replace(next(benches.limiters()), requests=2),
}
BUGS = {
    "consumers": ("no credit", "credit twice", "push without a claim"),
    "wakeups": ("park without waking", "forget an early wake-up"),
    "batcher": ("drop a merged request", "drop an expired request", "overfill a batch"),
    "limiter": ("stop at the first misfit", "forget a release", "grant past capacity"),
}


def violated(bench, behaviour):
    results = run_task(task_for(bench, Brief(behaviour)))
    return {result.property for result in results if result.verdict is Verdict.VIOLATED}


@pytest.mark.parametrize("behaviour", [RELEASED, ALL_PATCHES], ids=["released", "patched"])
@pytest.mark.parametrize("name", REDUCED)
def test_a_reduced_search_gives_the_same_verdicts(name, behaviour):
    assert violated(REDUCED[name], behaviour) == violated(REDUCED[name].unreduced(), behaviour)


@pytest.mark.parametrize(("name", "bug"), [(name, bug) for name, bugs in BUGS.items() for bug in bugs])
def test_a_reduced_search_finds_the_same_bugs(name, bug):
    with BY_NAME[bug].applied():
        assert violated(REDUCED[name], ALL_PATCHES) == violated(REDUCED[name].unreduced(), ALL_PATCHES) != set()


@pytest.mark.parametrize("reduction", [Reduction.SYMMETRY, Reduction.FREE_WAKE_UPS, Reduction.NO_SIZES])
def test_each_reduction_alone_reaches_the_same_counts_in_fewer_states(reduction):
    def counts(driver):
        queues = driver.scheduler.models["m"].queues
        return queues.shared.consumer_count, len(queues.parked), len(queues.shared.payloads)

    bench = benches.consumers(2)
    reduced, full = (
        Search(each, Brief(RELEASED)).run((), [counts]) for each in (bench.unreduced(reduction), bench.unreduced())
    )
    assert set(reduced.facts) == set(full.facts)
    assert len(reduced.facts) < len(full.facts)


@pytest.mark.parametrize("bench", benches.all_benches(3), ids=lambda bench: bench.about[:40])
def test_states_with_one_fingerprint_have_the_same_successors(bench):
    """Otherwise the fingerprint forgets something that matters, and the search is not exhaustive."""
    search = Search(bench, Brief(ALL_PATCHES))
    start, draw, successors_of, compared = Checkpoint(search.driver), random.Random(0), {}, 0
    for _ in range(25):
        start.restore()
        for _ in range(40):
            key, here, moves = search.fingerprint(), Checkpoint(search.driver), [move for _, move in search.choices()]
            if key is None or not moves:
                break
            successors = set()
            for move in moves:
                search.take(move)
                successors.add(search.fingerprint())
                here.restore()
            compared += key in successors_of
            assert successors_of.setdefault(key, successors) == successors
            search.take(draw.choice(moves))
    assert compared > 20
