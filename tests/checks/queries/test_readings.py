import math

import pytest

from stallproof.checks.harness.counters import Counters
from stallproof.checks.harness.simulator import simulate
from stallproof.checks.queries.trials.readings import with_readings
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.triton.config import Batching, ModelConfig, QueuePolicy, System
from tests.checks.queries.support import spelt

POOLED = spelt("sum(rate(@Q[1m])) / sum(rate(@N[1m]))")


def run_of(models, requests, calls=None):
    requests = tuple(Request(f"r{n}", at, model, run_ms=100) for n, (at, model) in enumerate(requests))
    return simulate(Scenario(System(models, calls or {}), requests, until_ms=2000))


@pytest.fixture
def queueing():
    """Three requests at once to one instance wait 0, 100 and 200 ms. A second model is idle."""
    return run_of({"m": ModelConfig(), "idle": ModelConfig()}, [(10, "m")] * 3)


def test_a_wait_counts_once_its_request_succeeds(queueing):
    counters = Counters(queueing)
    names = ["@Q", "@N", "@pending_request_count"]
    assert [counters.value(spelt(name), "m", 150) for name in names] == pytest.approx([0, 1, 1], abs=0.5)
    assert [counters.value(spelt(name), "m", 400) for name in names] == pytest.approx([300_000, 3, 0], rel=0.01)


def test_batches_and_failures_are_counted_apart():
    model = ModelConfig(2, batching=Batching(delay_us=5000, default_policy=QueuePolicy(max_size=2)))
    counters = Counters(run_of({"m": model}, [(10, "m")] * 2 + [(30, "m")] * 6))
    served, executions, failed = (
        counters.value(spelt(n), "m", 2000) for n in ("@N", "@exec_count", "@request_failure")
    )
    assert failed > 0
    assert served + failed == 8
    assert executions < served


def test_a_correct_query_reads_the_true_wait_at_every_moment(queueing):
    readings = with_readings(queueing, POOLED, 15).readings
    known = [reading for reading in readings if reading.true_wait_us is not None]
    assert {round(reading.true_wait_us, -3) for reading in known} == {0, 50_000, 100_000}
    assert all(reading.reported == pytest.approx(reading.true_wait_us) for reading in known)


def test_a_diluted_query_reads_half(queueing):
    query = "avg by (GB) (increase(<<.Series>>{LM}[$__rate_interval]) / clamp_min(increase(@N{LM}[1m]), 1))"
    last = [r for r in with_readings(queueing, spelt(query), 15).readings if r.true_wait_us][-1]
    assert last.reported == pytest.approx(last.true_wait_us / 2)


def test_a_hang_shows_only_in_the_pending_requests():
    run = run_of({"a": ModelConfig(), "b": ModelConfig()}, [(10, "a")], {"a": ("b",), "b": ("a",)})
    last = with_readings(run, POOLED, 15).readings[-1]
    assert last.at_ms > 60_000
    assert math.isnan(last.reported)
    assert (last.true_wait_us, last.pending) == (None, 1)


@pytest.mark.parametrize(
    ("query", "scrape_s", "cause"),
    [
        ("sum(", 15, "does not parse"),
        ("@queue_duration_ms", 15, "the nearest is"),
        ('@Q{model="absent"}', 15, "none of the models"),
        ("@Q", 0, "scrape interval"),
    ],
)
def test_a_wrong_query_is_an_input_error(queueing, query, scrape_s, cause):
    with pytest.raises(InputError, match=cause):
        with_readings(queueing, spelt(query), scrape_s)
