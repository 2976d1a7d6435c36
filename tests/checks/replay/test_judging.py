"""When a difference counts against the model, on observations that the tests make up."""

import json
from dataclasses import replace

import msgspec
import pytest

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.replay.client import Recording
from stallproof.checks.replay.comparison import differing, hangs_on_timing
from stallproof.checks.replay.showable import moved_to_cpu
from stallproof.checks.replay.timed import agrees, disagreement
from stallproof.readers.scenario import read_scenario, scenario_from_json
from stallproof.spec.inputs.scenario import Observation, Outcome, Reload, Request, Scenario
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, Resource, ResourceLimit, ServerConfig, System
from tests.checks.replay.files import CRASHING, request
from tests.support import DATA


def two_requests(second_at_ms, **fields):
    system = System({"a": ModelConfig(4, batching=Batching(delay_us=200_000))})
    return simulate(
        Scenario(system, (Request("r1", 0, "a", 1, 100), Request("r2", second_at_ms, "a", 1, 100)), 2000, **fields)
    )


def late(run, by_ms, lag_ms=0):
    seen = run.observed["r2"]
    return Recording({**run.observed, "r2": replace(seen, end_ms=seen.end_ms + by_ms)}, lag_ms)


@pytest.mark.parametrize(
    ("seen", "differs"),
    [
        (Observation(Outcome.OK, 224, 276, 2), False),
        (Observation(Outcome.OK, 226, 300, 2), True),
        (Observation(Outcome.OK, 200, 274, 2), True),
        (Observation(Outcome.OK, 200, 300, 1), True),
        (Observation(Outcome.PENDING), True),
    ],
)
def test_outcomes_and_batches_must_match_and_times_be_near(seen, differs):
    run = two_requests(100)
    assert differing(run, {**run.observed, "r2": seen}) == (("r2",) if differs else ())


def test_an_arrival_just_as_the_delay_ends_hangs_on_timing():
    assert [hangs_on_timing(two_requests(at_ms)) for at_ms in (150, 200, 250)] == [False, True, False]


def test_a_difference_that_repeats_on_a_quiet_machine_is_a_disagreement():
    run = two_requests(100)
    assert disagreement(run, [late(run, 100)] * 3, 25).agrees is False


@pytest.mark.parametrize(
    ("run", "lateness", "said"),
    [
        (two_requests(200), [(100, 0)] * 3, "so close"),
        (two_requests(100), [(100, 0), (100, 40), (100, 40)], "40 ms late"),
        (two_requests(100), [(100, 0)], "no time"),
        (two_requests(100), [(100, 0), (100, 0), (300, 0)], "from each other"),
        (two_requests(100, reloads=(Reload(150, "a", (Instance(),) * 2),)), [(100, 0)] * 3, "reload"),
    ],
)
def test_any_other_difference_decides_nothing(run, lateness, said):
    verdict = disagreement(run, [late(run, *each) for each in lateness], 25)
    assert verdict.agrees is None
    assert said in verdict.conclusion


@pytest.mark.parametrize(("overhead_ms", "agrees"), [(1, True), (5, None), (20, False)])
def test_overhead_may_add_up_along_a_queue(overhead_ms, agrees):
    def queue(run_ms):
        requests = tuple(Request(f"r{n}", n * 10, "a", run_ms=run_ms) for n in range(40))
        return simulate(Scenario(System({"a": ModelConfig()}), requests, 10_000))

    run, real = queue(100), Recording(dict(queue(100 + overhead_ms).observed))
    assert (disagreement(run, [real] * 3, 25).agrees if differing(run, real.observed) else True) is agrees


def test_a_batcher_that_beats_the_granted_instance_is_a_race():
    run = simulate(read_scenario(DATA / "conformance" / "granted-instance-beats-batcher.json"))
    together = Observation(Outcome.OK, 230, 280, 2)
    verdict = disagreement(run, [Recording({**run.observed, "r2": together, "r3": together})] * 3, 25)
    assert (verdict.agrees, "woke together" in verdict.conclusion) == (None, True)


@pytest.mark.parametrize("file", sorted((DATA / "raced").glob("*.json")), ids=lambda file: file.stem)
def test_a_recording_in_which_batchers_woke_in_the_other_order_is_a_race(file):
    real = msgspec.convert(json.loads(file.read_text())["observed"], dict[str, Observation])
    verdict = disagreement(simulate(read_scenario(file)), [Recording(real)] * 3, 25)
    assert (verdict.agrees, "woke together" in verdict.conclusion) == (None, True)


@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize("limits", [(), (ResourceLimit("R", 2),)])
def test_moving_to_the_cpu_keeps_the_outcome(is_global, limits):
    instances = tuple(Instance((Resource("R", 1, is_global),), gpu=gpu) for gpu in (0, 0, 0, 1, 1))
    system = System({"a": ModelConfig(instances=instances)}, server=ServerConfig(True, limits))
    scenario = Scenario(system, tuple(Request(f"r{n}", n * 10, "a", run_ms=100 + n) for n in range(8)), 2000)
    moved = moved_to_cpu(scenario)
    assert {instance.gpu for instance in moved.system.models["a"].instances} == {None}
    assert simulate(moved).observed == simulate(scenario).observed


def ensemble_run(**changes):
    """`r1` is answered before `r2` crashes the server, and `r3` comes later."""
    requests = [
        request("r1", "e", sequence=1, start=True, run_ms={"s": 50}),
        request("r2", "e", 200, sequence=2),
        request("r3", "e", 400, sequence=1),
    ]
    return simulate(scenario_from_json(CRASHING | {"requests": requests, "until_ms": 2000} | changes, "file"))


def test_each_step_of_an_ensemble_must_match():
    run = ensemble_run()
    seen = run.observed["r1"]
    for wrong in (replace(seen.steps[1], start_ms=100), replace(seen.steps[1], batch_size=2)):
        assert differing(run, {**run.observed, "r1": replace(seen, steps=(seen.steps[0], wrong))}) == ("r1",)


FAILED, CRASHED, PENDING = (
    Observation(Outcome.FAILED, end_ms=200),
    Observation(Outcome.CRASHED),
    Observation(Outcome.PENDING),
)


@pytest.mark.parametrize(
    ("observed", "crash", "expected"),
    [
        ({}, "was ended by signal 11", True),
        ({"r2": FAILED}, "was ended by signal 11", True),
        ({"r2": FAILED, "r3": PENDING}, None, True),
        ({"r2": FAILED, "r3": FAILED}, None, None),
        ({"r1": CRASHED}, "was ended by signal 11", False),
    ],
    ids=["dies", "answers first", "goes deaf", "survives", "dies too soon"],
)
def test_a_predicted_crash(observed, crash, expected):
    run = ensemble_run()
    real = Recording({**run.observed, **observed}, crash=crash)
    assert (agrees(run, real, 25, set()) or disagreement(run, [real] * 3, 25).agrees) is expected


def test_a_crash_that_is_not_predicted_is_a_disagreement():
    run = ensemble_run(triton_version="26.06")
    real = Recording({**run.observed, "r3": CRASHED}, crash="was ended by signal 11")
    assert not agrees(run, real, 25, set())
    assert disagreement(run, [real] * 3, 25).agrees is False
