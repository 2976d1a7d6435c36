"""Past the trace, judging only the suspect rests finds what judging every rest does."""

from dataclasses import replace

import pytest

from stallproof.checks.harness import recorder
from stallproof.checks.harness.simulator import simulate
from stallproof.checks.harness.suspect_rests import SuspectRests
from stallproof.impl.payload import Payload
from stallproof.impl.schedulers.dynamic.batcher import Batcher
from stallproof.readers.scenario import read_scenario
from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, System
from tests.support import DATA

RECORDINGS = sorted([*DATA.glob("recordings/*.json"), *DATA.glob("scheduler-recordings/*.json")])


@pytest.fixture(autouse=True)
def no_trace(monkeypatch):
    monkeypatch.setattr(recorder, "SHORTEST_TRACE", 0)
    monkeypatch.setattr(recorder, "LONGEST_TRACE", 0)


def violated(scenario):
    return {violation.property for violation in simulate(replace(scenario, schedule=(), loop_from=None)).violations}


def test_the_recordings_get_the_same_verdicts(monkeypatch):
    scenarios = [read_scenario(file) for file in RECORDINGS]
    found = [violated(scenario) for scenario in scenarios]
    assert set().union(*found) >= {"no-stalled-instance", "consumer-count", "deadlock-freedom"}
    monkeypatch.setattr(SuspectRests, "all_are_due", lambda self: True)
    assert found == [violated(scenario) for scenario in scenarios]


def burst(instances):
    system = System({"m": ModelConfig(8, (Instance(),) * instances, Batching())})
    return Scenario(system, tuple(Request(f"r{n}", n, "m", run_ms=5) for n in range(9)), 5000)


def test_a_fault_that_passes_is_caught(monkeypatch):
    assert violated(burst(2)) == set()
    monkeypatch.setattr(Batcher, "wake", lambda self: None)
    assert violated(burst(2)) == {"no-lost-wakeup"}


def test_a_fault_that_lasts_is_caught_before_its_turn(monkeypatch):
    def push_and_miscount(self, push=Batcher.push):
        self.model.queues.shared.consumer_count -= 1
        return push(self)

    monkeypatch.setattr(Batcher, "push", push_and_miscount)
    assert violated(burst(2)) == {"consumer-count"}


def test_a_batch_that_is_too_large_is_caught(monkeypatch):
    def add_with_padding(self, requests, add=Payload.add):
        self.null_requests += 4 * len(requests)
        add(self, requests)

    monkeypatch.setattr(Payload, "add", add_with_padding)
    assert violated(burst(1)) == {"batch-bounds"}
