"""What no recording shows. The expected values follow Triton's source."""

import pytest

from stallproof.checks.harness.simulator import simulate
from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.triton.config import Direct, ModelConfig, Oldest, SequenceBatching, System


def run_of(config, *requests, until_ms=10**10):
    run = simulate(Scenario(System({"m": config}), requests, until_ms))
    assert not run.violations
    return run


def starts(sequence, at_ms, **more):
    return Request(f"s{sequence}", at_ms, "m", sequence=sequence, start=True, **more)


def test_direct_leaves_a_request_of_another_shape_for_the_next_batch():
    config = ModelConfig(3, variable_shape=True, sequences=SequenceBatching(Direct(1, 500_000)))
    run = run_of(config, starts(1, 0, run_ms=100), starts(2, 10, shape=1), starts(3, 20))
    assert [(each.requests, each.batch_size) for each in run.executions] == [(("s1", "s3"), 3), (("s2",), 2)]


@pytest.mark.parametrize(
    ("utilization", "slots", "wanted"), [(0.6, 5, 3), (0.1, 10, 1), (0.7, 10, 7), (0.34, 3, 2), (1, 4, 4)]
)
def test_utilization_is_compared_in_32_bits(utilization, slots, wanted):
    assert ModelConfig(slots, sequences=SequenceBatching(Direct(utilization, 1))).ready_slots_wanted == wanted


@pytest.mark.parametrize("strategy", [Direct(), Oldest()])
def test_a_sequence_that_went_idle_in_the_backlog_is_reaped_at_the_next_look(strategy):
    config = ModelConfig(1, sequences=SequenceBatching(strategy, idle_us=500_000))
    keeps = [Request(f"k{at}", at, "m", sequence=1, end=at == 820) for at in (400, 820)]
    run = run_of(config, starts(1, 0), starts(2, 100), *keeps, starts(3, 810))
    assert (run.observed["s2"].start_ms, run.observed["s3"].start_ms) == (820, 850)


def test_a_long_wait_in_the_backlog_costs_no_steps():
    config = ModelConfig(1, sequences=SequenceBatching(idle_us=100_000))
    run = run_of(config, starts(1, 0, run_ms=10**9), starts(2, 10))
    assert run.observed["s2"].start_ms == 10**9
    assert run.steps < 30


def test_a_timeout_in_the_backlog_spares_a_later_sequence_with_the_same_id():
    whole = Request("whole", 10, "m", timeout_us=100_000, sequence=2, start=True, end=True)
    goes_on = Request("goes-on", 300, "m", sequence=2, end=True)
    run = run_of(ModelConfig(1, sequences=SequenceBatching()), starts(1, 0), whole, starts(2, 20), goes_on)
    assert [seen.outcome for seen in run.observed.values()] == ["ok", "timeout", "ok", "ok"]
