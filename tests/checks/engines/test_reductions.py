"""Each reduction of the explorer, against the search without it."""

import random
from dataclasses import replace

import pytest

from stallproof.checks.engines.explorer import benches
from stallproof.checks.engines.explorer.benches import Reduction
from stallproof.checks.engines.explorer.benches.batchers import rejecting
from stallproof.checks.engines.explorer.benches.limiters import contended
from stallproof.checks.engines.explorer.implementation import task_for
from stallproof.checks.engines.explorer.search import Search
from stallproof.checks.engines.explorer.space import StateSpace
from stallproof.checks.engines.run import run_task
from stallproof.checks.engines.task import VerifyOptions
from stallproof.checks.harness.snapshots import LiveSnapshot
from stallproof.checks.harness.stepped import Driver, Setup
from stallproof.spec.results.verdicts import Verdict
from stallproof.spec.triton.behaviour import ALL_PATCHES, RELEASED
from tests.checks.engines.mutants import BY_NAME

REDUCED = {
    "consumers": benches.consumers(2),
    "wakeups": benches.wakeups(2),
    "batcher": replace(rejecting(), requests=2, reaches=()),
    "limiter": contended("2 callers", benches.head_of_line(), 2),
}
REDUCED_PROPERTIES = {bench.about: bench.properties for bench in REDUCED.values()}
BUGS = {
    "consumers": ("no credit", "credit twice", "push without a claim"),
    "wakeups": ("park without waking", "forget an early wake-up"),
    "batcher": ("drop a merged request", "drop an expired request", "overfill a batch"),
    "limiter": ("stop at the first misfit", "forget a release", "grant past capacity"),
}


def violated(bench, behaviour):
    judged = tuple(each.id for each in bench.properties if each in REDUCED_PROPERTIES[bench.about])
    results = run_task(task_for(bench, VerifyOptions(behaviour, judged)))
    return {result.property for result in results if result.verdict is Verdict.VIOLATED}


@pytest.mark.parametrize("behaviour", [RELEASED, ALL_PATCHES], ids=["released", "patched"])
@pytest.mark.parametrize("name", REDUCED)
def test_a_reduced_search_gives_the_same_verdicts(name, behaviour):
    assert violated(REDUCED[name], behaviour) == violated(REDUCED[name].unreduced(), behaviour)


@pytest.mark.parametrize(("name", "bug"), [(name, bug) for name, bugs in BUGS.items() for bug in bugs])
def test_a_reduced_search_finds_the_same_bugs(name, bug):
    with BY_NAME[bug].applied():
        assert violated(REDUCED[name], ALL_PATCHES) == violated(REDUCED[name].unreduced(), ALL_PATCHES) != set()


@pytest.mark.parametrize("reduction", [Reduction.SYMMETRY, Reduction.FREE_WAKE_UPS, Reduction.TIMERS_AT_ONCE])
def test_each_reduction_alone_reaches_the_same_counts_in_fewer_states(reduction):
    def counts(driver):
        queues = driver.scheduler.models["m"].queues
        return queues.shared.consumer_count, len(queues.parked), len(queues.shared.payloads)

    bench = replace(benches.consumers(2), reductions=reduction)
    reduced, full = (
        Search(each, VerifyOptions(RELEASED)).run((), [counts])
        for each in (bench.unreduced(reduction), bench.unreduced())
    )
    assert set(reduced.facts) == set(full.facts)
    assert len(reduced.facts) < len(full.facts)


def seen_from_outside(driver):
    offers = {name: thread.offer() for name, thread in driver.threads.items()}
    snapshot = LiveSnapshot(driver.scheduler)
    waiting = {name: [(each.batch, each.shape) for each in held] for name, held in driver.history.waiting.items()}
    return offers, snapshot.queues, snapshot.batchers, snapshot.limiter.staged, waiting


@pytest.mark.parametrize("bench", benches.all_benches(3), ids=lambda bench: bench.about[:40])
def test_a_walk_through_saved_states_stays_in_step_with_a_plain_scheduler(bench):
    """Otherwise a mark, the horizon or a remembered answer forgets something that matters."""
    setup = Setup(bench.system, RELEASED)
    space, draw, compared = StateSpace(bench.unreduced(), setup), random.Random(0), 0
    look = space.memory.question(lambda: seen_from_outside(space.driver))
    for _ in range(12):
        state, plain = 0, Driver(setup)
        for _ in range(40):
            space.memory.go_to(state)
            assert space.memory.ask(look) == seen_from_outside(plain)
            compared += 1
            transition = draw.choice(space.transitions() or [None])
            if transition is None or not transition.within_bound:
                break
            state = transition.after(state)
            for move in transition.moves:
                plain.apply(move)
    assert compared > 100
