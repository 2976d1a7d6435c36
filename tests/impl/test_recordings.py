from dataclasses import replace

import pytest

from stallproof.checks.harness.simulator import simulate
from stallproof.readers.scenario import read_scenario, scenario_from_json
from stallproof.spec.inputs.scenario import Outcome
from tests.support import DATA

RECORDINGS = sorted([*DATA.glob("*recordings/*.json"), *DATA.glob("conformance/*.json")])


def assert_alike(ours, real):
    assert (ours.batch_size, len(ours.steps)) == (real.batch_size, len(real.steps))
    assert ours.start_ms == (None if real.start_ms is None else pytest.approx(real.start_ms, abs=25))
    for pair in zip(ours.steps, real.steps, strict=True):
        assert_alike(*pair)


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_the_simulator_matches_a_real_triton(path):
    scenario = read_scenario(path)
    run = simulate(replace(scenario, observed={}))
    assert scenario.observed
    for request, real in scenario.observed.items():
        ours = run.observed[request]
        assert (request, ours.outcome) == (request, real.outcome)
        if real.outcome in (Outcome.OK, Outcome.FAILED):
            assert ours.end_ms == pytest.approx(real.end_ms, abs=25)
            assert_alike(ours, real)
    # A reaper or a long delay may end a wait after the recording does.
    may_hang = any(real.outcome is Outcome.PENDING for real in scenario.observed.values())
    must_hang = may_hang and (path.stem.startswith("hang") or path.parent.name != "scheduler-recordings")
    assert must_hang <= bool(run.violation("deadlock-freedom")) <= may_hang


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_a_recording_is_written_as_it_was_read(path):
    scenario = read_scenario(path)
    assert scenario_from_json(scenario.to_json(), "file") == scenario
