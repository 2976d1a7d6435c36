from dataclasses import replace

import pytest

from stallproof.checks.harness.simulator import simulate
from stallproof.readers.scenario import read_scenario
from stallproof.spec.inputs.scenario import Outcome
from tests.support import DATA

RECORDINGS = sorted([*DATA.glob("recordings/*.json"), *DATA.glob("conformance/*.json")])


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_the_simulator_matches_a_real_triton(path):
    scenario = read_scenario(path)
    run = simulate(replace(scenario, observed={}))
    assert scenario.observed
    for request, real in scenario.observed.items():
        ours = run.observed[request]
        assert (request, ours.outcome) == (request, real.outcome)
        if real.outcome is Outcome.OK:
            assert ours.batch_size == real.batch_size
            assert (ours.start_ms, ours.end_ms) == pytest.approx((real.start_ms, real.end_ms), abs=25)
    hung = any(real.outcome is Outcome.PENDING for real in scenario.observed.values())
    assert bool(run.violation("deadlock-freedom")) == hung
