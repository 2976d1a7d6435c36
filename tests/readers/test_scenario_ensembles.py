import json

import pytest

from stallproof.readers.scenario import scenario_from_json
from tests.support import cli

SOUND = {
    "models": {"a": "max_batch_size: 2", "s": "sequence_batching { direct { minimum_slot_utilization: 0.6 } }"},
    "ensembles": {"e": [{"model": "a"}, {"model": "s", "after": [0]}]},
    "requests": [{"id": "r", "at_ms": 0, "model": "e", "run_ms": {"a": 5}, "sequence": 1, "start": True}],
    "until_ms": 100,
}


def steps(*listed, **others):
    return {"ensembles": {"e": list(listed), **others}}


def request(model="e", **fields):
    return {"requests": [{"id": "r", "at_ms": 0, "model": model, **fields}]}


def nest(levels, width):
    return {"ensembles": {f"e{n}": [{"model": f"e{n - 1}" if n else "a"}] * width for n in range(levels)}}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (steps({"model": "s", "after": [0]}), "step 0 of 'e' waits on itself"),
        (steps({"model": "a", "after": [1]}, {"model": "s", "after": [0]}), "waits on itself (0 after 1 after 0)"),
        (steps({"model": "a", "after": [3]}), "unknown step, 3"),
        (steps({"model": "a", "after": [-1]}), "unknown step, -1"),
        (steps({"model": "a", "after": 0}), "after must be a list"),
        (steps({"model": "a", "after": ["a"]}), "after must be a list"),
        (steps({"model": "b"}), "unknown model 'b'"),
        (steps({"model": "a", "afterr": []}), "afterr"),
        (steps(), "has no step"),
        (steps({"model": "f"}, f=[{"model": "e"}]), "is a step of itself"),
        (steps({"model": "s"}, a=[{"model": "s"}]), "a name of its own"),
        (nest(101, 1), "100 levels of nesting"),
        (nest(20, 2), "10,000 steps"),
        ({"calls": {"e": ["a"]}}, "an ensemble makes no calls"),
        ({"max_inflight_requests": {"a": 1}}, "not one of the scenario's ensembles"),
        ({"max_inflight_requests": {"e": 1}, "triton_version": "24.10"}, "25.11 or later"),
        ({"reloads": [{"at_ms": 0, "model": "s", "config": ""}]}, "reload is not modelled"),
        ({"device_blocking": ["s"]}, "drop it from device_blocking"),
        ({"models": {"a": "", "s": "sequence_batching { oldest { max_candidate_sequences: 2000000000 } }"}}, "slots"),
        (request("a", sequence=1), "'a' has no sequence_batching"),
        (request("a", start=True), "'a' has no sequence_batching"),
        (request(sequence=0), "sequence"),
        (request(sequence=1, start=1), "start must be true or false"),
        (request(run_ms=5), "must give each model's time"),
        (request(run_ms={"b": 5}), "'b' runs no step of 'e'"),
        (request("a", run_ms={"a": 5}), "run_ms"),
        (request(after="r"), "not the id of a request listed before"),
        (request(batch=3), "above the max_batch_size"),
        (request("s", instance=0), "cannot be bound"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, change, cause):
    file = tmp_path / "scenario.json"
    file.write_text(json.dumps(SOUND | change))
    result = cli("simulate", file)
    assert (result.exit_code, cause in " ".join(result.stderr.split())) == (2, True), result.stderr


def test_a_caller_may_be_sent_the_id_that_its_call_carries():
    scenario = scenario_from_json(SOUND | request("a", sequence=7) | {"calls": {"a": ["s"]}}, "file")
    assert scenario.requests[0].sequence == 7


def test_the_cap_and_the_models_that_answer_in_order_are_written_back():
    ordered = {"a": "max_batch_size: 2 dynamic_batching { preserve_ordering: true }"}
    scenario = scenario_from_json(
        SOUND | {"models": SOUND["models"] | ordered, "max_inflight_requests": {"e": 2}}, "file"
    )
    written = scenario.to_json()
    assert "minimum_slot_utilization: 0.6 " in written["models"]["s"]
    assert scenario_from_json(written, "file") == scenario


def test_a_step_number_may_be_written_with_a_point():
    pointed = SOUND | steps({"model": "a"}, {"model": "s", "after": [0.0]})
    written = (json.dumps(scenario_from_json(each, "s.json").to_json()) for each in (pointed, SOUND))
    assert len(set(written)) == 1
