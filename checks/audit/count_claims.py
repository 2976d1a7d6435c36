"""The claims about the consumer count, each decided by a run, a search or a proof."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from stallproof.checks.audit.evidence import by_proof, by_search, explore, ruling
from stallproof.checks.engines.explorer import benches
from stallproof.checks.engines.explorer.search import Search
from stallproof.checks.engines.lock_order import reference_lock_graph
from stallproof.checks.engines.proofs import counts
from stallproof.checks.engines.task import VerifyOptions
from stallproof.checks.harness.simulator import simulate
from stallproof.checks.harness.snapshots import idle_threads
from stallproof.checks.harness.stepped import Driver, Setup, scenario_of
from stallproof.checks.rules.drift.analysis import Drift, find_drift
from stallproof.checks.rules.drift.steering import Cue, Steering
from stallproof.spec.inputs.scenario import Reload, Request
from stallproof.spec.properties import CONSUMER_COUNT, DEADLOCK_FREEDOM, Situation
from stallproof.spec.results.run import Run
from stallproof.spec.results.verdicts import Evidence, Ruling, Verdict
from stallproof.spec.triton.behaviour import RELEASED, Patch
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, QueuePolicy, System

CREDIT = RELEASED.plus(Patch.CREDIT_MERGES)
CREDIT_BOTH = RELEASED.plus(Patch.CREDIT_BOTH_QUEUES)
MERGE_SIZES = range(2, 9)
SEARCHED_INSTANCES = 5
MOST_STATES = 50_000
NO_MERGE = Evidence(Ruling.UNDECIDED, "No run reached the merge that the claim speaks of.")


def _merge_of(payloads: int) -> Run | None:
    """That many payloads merge into one, on as many instances, and the server then comes to rest."""
    setup = Setup(benches.consumers(payloads).system, RELEASED)
    steering = Steering(setup)
    if not steering.merges((*(1, Cue.WAIT, Cue.BATCH_ONE) * payloads, Cue.TAKE)):
        return None
    run = simulate(scenario_of(setup, steering.moves, f"{payloads} payloads merge into one."))
    return run if len(run.executions) == 1 else None


def _lost(run: Run) -> int:
    return run.trace[-1].idle - run.trace[-1].count


def merge_leaks() -> Evidence:
    if (run := _merge_of(2)) is None:
        return NO_MERGE
    rest = run.trace[-1]
    summary = f"In a run with one merge, the count at rest is {rest.count} beside {rest.idle} idle instances."
    return Evidence(ruling(_lost(run) > 0), f"{summary} No thread has a step left to take.", counterexample=run)


def _leak_formula(k_of: Callable[[int], int]) -> Evidence:
    runs = {k_of(payloads): run for payloads in MERGE_SIZES if (run := _merge_of(payloads))}
    if len(runs) < len(MERGE_SIZES):
        return NO_MERGE
    wrong = next((run for k, run in runs.items() if _lost(run) != k - 1), None)
    losses = ", ".join(f"{_lost(run)} for k = {k}" for k, run in runs.items())
    summary = f"In one run for each k, the count of idle instances ends too low by {losses}."
    return Evidence(ruling(wrong is None), summary, counterexample=wrong)


def needs_two_instances() -> Evidence:
    one, two = (explore(benches.consumers(size), CONSUMER_COUNT, RELEASED) for size in (1, 2))
    if Verdict.UNKNOWN in (one.verdict, two.verdict):
        return Evidence(Ruling.UNDECIDED, f"{one.detail} {two.detail}")
    return Evidence(
        ruling(one.verdict is Verdict.EXHAUSTED and two.verdict is Verdict.VIOLATED),
        f"Explorer, under unlimited traffic with prefetching off. One instance: {one.verdict} ({one.detail}). "
        f"Two: {two.verdict} ({two.detail}).",
        one.assumptions,
        one.counterexample or two.counterexample,
    )


def _lowest(
    searches: list[Search], measure: Callable[[Driver], int | None], what: str, floor: int, *, claims_below: bool
) -> Evidence:
    """Whether the measure ever falls below the floor. One such state decides it, even in a search cut short."""
    graphs = [search.run((), [measure], most_states=MOST_STATES) for search in searches]
    lowest = min(value for graph in graphs for (value,) in graph.facts if isinstance(value, int))
    if lowest >= floor and (cut_short := next((graph.cut_short for graph in graphs if graph.cut_short), None)):
        return Evidence(Ruling.UNDECIDED, f"The search stopped, as {cut_short}.")
    if not all(Situation.MERGE in graph.seen for graph in graphs):
        return NO_MERGE
    states, bounds = sum(len(graph.facts) for graph in graphs), "; ".join(search.bench.about for search in searches)
    summary = f"In all {states:,} states that the explorer reached, {what.format(lowest)}. It searched: {bounds}."
    return Evidence(ruling((lowest < floor) == claims_below), summary)


def load_alone_stalls() -> Evidence:
    def count_if_all_idle(driver: Driver) -> int | None:
        (model,) = driver.scheduler.models.values()
        return model.queues.shared.consumer_count if idle_threads(model) == len(model.workers) else None

    search = Search(benches.consumers(SEARCHED_INSTANCES), VerifyOptions(RELEASED))
    return _lowest(
        [search], count_if_all_idle, "the count with every instance idle is at least {}", 1, claims_below=True
    )


def no_over_credit() -> Evidence:
    def headroom(driver: Driver) -> int:
        (model,) = driver.scheduler.models.values()
        parked = model.queues.parked
        own = ((each.thread in parked) - each.queue.consumer_count for each in model.queues.instances)
        return min(len(parked) - model.queues.shared.consumer_count, *own)

    searched = (benches.consumers(SEARCHED_INSTANCES), benches.bound_payloads())
    what = "each queue's parked consumers less its count is at least {}"
    return _lowest([Search(bench, VerifyOptions(CREDIT)) for bench in searched], headroom, what, 0, claims_below=False)


def scale_down_stalls() -> Evidence:
    if (leak := _merge_of(2)) is None:
        return NO_MERGE
    at_rest = leak.scenario.until_ms
    scenario = replace(
        leak.scenario,
        about="A merge leaks one, and an in-place reload then leaves one instance.",
        reloads=(Reload(at_rest, "m", (Instance(),)),),
        requests=(*leak.scenario.requests, Request("r3", at_rest + 1_000, "m")),
        until_ms=at_rest + 3_000,
    )
    run = simulate(scenario)
    summary = f"After one merge and a reload from 2 instances to 1, the count is {run.trace[-1].count}, and the next "
    summary += f"request's outcome is {run.observed['r3'].outcome}."
    return Evidence(ruling(run.violation(DEADLOCK_FREEDOM.id) is not None), summary, counterexample=run)


def zero_timeout_is_enough() -> Evidence:
    settings = {
        "with max_queue_size": Batching(delay_us=2_000, default_policy=QueuePolicy(max_size=100)),
        "with priority_levels": Batching(delay_us=2_000, priority_levels=2, default_priority=1),
    }
    analyses = {
        name: find_drift(System({"m": ModelConfig(8, (Instance(),) * 12, batching)}), "m", RELEASED)
        for name, batching in settings.items()
    }
    faults = [found for found in analyses.values() if isinstance(found, Drift)]
    if not faults and any(analyses.values()):
        return NO_MERGE
    outcomes = "; ".join(
        f"{name} alone, {'instances are still lost' if found in faults else 'none is lost'}"
        for name, found in analyses.items()
    )
    summary = f"Runs on 12 instances with a timeout of 0: {outcomes}."
    return Evidence(ruling(not faults), summary, counterexample=faults[0].run if faults else None)


def credit_keeps_lock_order() -> Evidence:
    before, after = reference_lock_graph(RELEASED), reference_lock_graph(CREDIT)
    added = ", ".join(f"{edge.held} -> {edge.taken}" for edge in after.edges if edge not in before.edges)
    if not added:
        return Evidence(Ruling.UNDECIDED, "No run took a lock for the credit.")
    cycles = [" -> ".join(cycle) for cycle in after.cycles if cycle not in before.cycles]
    summary = f"In the graph of the locks taken in every short run, the credit adds {added}. New cycles: "
    return Evidence(ruling(not cycles), f"{summary}{'; '.join(cycles) or 'none'}.")


COUNT_CLAIMS: Mapping[str, Callable[[], Evidence]] = {
    "merge-leaks": merge_leaks,
    "extra-k-leaks-k-minus-1": lambda: _leak_formula(lambda payloads: payloads - 1),
    "total-k-leaks-k-minus-1": lambda: _leak_formula(lambda payloads: payloads),
    "needs-two-instances": needs_two_instances,
    "load-alone-stalls": load_alone_stalls,
    "scale-down-stalls": scale_down_stalls,
    "zero-timeout-is-enough": zero_timeout_is_enough,
    "credit-restores-count": lambda: by_proof(
        [counts.exact_counts(CREDIT, bound_payloads=False)], benches.consumers(3), CONSUMER_COUNT, CREDIT
    ),
    "no-over-credit": no_over_credit,
    "credit-keeps-lock-order": credit_keeps_lock_order,
    "residual-drift": lambda: by_search(benches.bound_payloads(), CONSUMER_COUNT, CREDIT, claims_violation=True),
    "both-queues-balance": lambda: by_proof(
        [counts.exact_counts(CREDIT_BOTH)],
        benches.bound_payloads(),
        CONSUMER_COUNT,
        CREDIT_BOTH,
    ),
}
