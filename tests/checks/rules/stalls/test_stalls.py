"""The rules over sequences and ensembles, at the edges of their conditions."""

import json
from itertools import product

import pytest

from tests.readers.models.repos import LIMITER, check, errors, found, model, needing, open_ids, source
from tests.support import cli_json

PLAIN = "max_batch_size: 1 instance_group { count: 1 kind: KIND_CPU }"
HANG, CRASH = "ensemble-queue-hang", "ensemble-refusal-crash"


def sequence(slots=2, instances=1, idle_ms=1000, strategy=""):
    idle = f"max_sequence_idle_microseconds: {idle_ms * 1000}"
    group = f"instance_group {{ count: {instances} kind: KIND_CPU }}"
    return f"max_batch_size: {slots} {group} sequence_batching {{ {idle} {strategy} }}"


def batching(settings, instances=1):
    return f"max_batch_size: 4 instance_group {{ count: {instances} kind: KIND_CPU }} dynamic_batching {{ {settings} }}"


def capped(size=2, more=""):
    return batching(f"default_queue_policy {{ max_queue_size: {size} {more} }}")


def ensemble(*steps):
    """Each step is a model's name, or that with the numbers of the steps that it comes after."""
    steps = [(step,) if isinstance(step, str) else step for step in steps]
    read = {number for _, *after in steps for number in after}
    last = [number for number in range(len(steps)) if number not in read]
    text = 'platform: "ensemble" max_batch_size: 1 input { name: "I0" data_type: TYPE_FP32 dims: 1 }\n'
    names = {number: "O" if number == last[0] else f"T{number}" for number in range(len(steps))}
    text += "".join(f'output {{ name: "{names[number]}" data_type: TYPE_FP32 dims: 1 }}\n' for number in last)
    text += "ensemble_scheduling {\n"
    for number, (name, *after) in enumerate(steps):
        sources = [names[each] for each in after] or ["I0"]
        inputs = " ".join(f'input_map {{ key: "I{n}" value: "{each}" }}' for n, each in enumerate(sources))
        text += f'step {{ model_name: "{name}" model_version: -1 {inputs} '
        text += f'output_map {{ key: "O" value: "{names[number]}" }} }}\n'
    return text + "}"


def repository(root, **configs):
    for name, config in configs.items():
        model(root, name, config if "ensemble_scheduling" in config else f'backend: "python" {config}', versions=())
    return root


def outcomes(finding, tmp_path):
    """What `simulate` makes of the saved counterexample."""
    file = tmp_path / ".counterexample.json"
    file.write_text(json.dumps(finding["counterexample"]))
    return {seen["outcome"] for seen in cli_json("simulate", file)[1]["observed"].values()}


REFUSERS = {
    "a cap": capped(),
    "a large cap": capped(100_000),
    "a cap and a short timeout": capped(more="default_timeout_microseconds: 1000"),
    "a cap at one level": batching(
        "priority_levels: 2 default_priority_level: 1 priority_queue_policy { key: 2 value { max_queue_size: 3 } }"
    ),
    "a cap and a delay": batching("max_queue_delay_microseconds: 700000 default_queue_policy { max_queue_size: 2 }"),
    "sequences": sequence(),
    "sequences of an hour": sequence(idle_ms=3_600_000),
    "oldest": sequence(strategy="oldest { max_candidate_sequences: 3 max_queue_delay_microseconds: 300000 }"),
}


# The steps, and the errors on 24.10 and on 26.03. The model `r` can refuse.
ORDERS = {
    "second": (["x", "r"], [HANG], []),
    "first": (["r", "x"], [CRASH], [CRASH]),
    "in a row": (["x", ("r", 0)], [], []),
    "on a branch": (["y", ("r", 0), "x"], [HANG], []),
    "first of two later": (["y", ("r", 0), ("x", 0)], [HANG, CRASH], [CRASH]),
    "before a join": (["r", "y", ("x", 0, 1)], [CRASH], [CRASH]),
    "in the middle": (["x", "r", "y"], [HANG], [CRASH]),
}


@pytest.mark.parametrize(
    ("refuser", "order"),
    sorted({*product(["a cap", "sequences"], ORDERS), *product(REFUSERS, ["on a branch", "first"])}),
)
def test_what_a_refusal_does_depends_on_the_order_of_the_steps(tmp_path, refuser, order):
    steps, on_24_10, on_26_03 = ORDERS[order]
    slow = batching("max_queue_delay_microseconds: 30000")
    repository(tmp_path, e=ensemble(*steps), r=REFUSERS[refuser], x=PLAIN, y=slow)
    report = check(tmp_path, "--gpus=1")
    for release, expected in (("24.10", on_24_10), ("26.03", on_26_03), ("26.05", [])):
        rules = [
            each["rule"] for each in report["findings"] if each["level"] == "error" and release in each["releases"]
        ]
        assert sorted(rules) == expected, release
    assert not report["undecided"]


@pytest.mark.parametrize(("steps", "rule", "outcome"), [(["x", "r"], HANG, "pending"), (["r", "x"], CRASH, "crashed")])
def test_a_refusal_carries_its_run_and_the_upgrade_that_cures_it(tmp_path, steps, rule, outcome):
    (finding,) = found(check(repository(tmp_path, e=ensemble(*steps), r=capped(), x=PLAIN)), rule)
    assert outcome in outcomes(finding, tmp_path)
    assert finding["fix"].startswith(f"Upgrade to {'26.02' if rule == HANG else '26.05'}")
    assert "remove max_queue_size" in finding["fix"]
    assert "last" not in finding["fix"], "before 26.02, listing the step last trades the crash for the hang"


def test_the_upgrade_for_a_hang_does_not_leave_a_crash(tmp_path):
    repository(tmp_path, e=ensemble("x", "r", "y"), r=capped(), x=PLAIN, y=PLAIN)
    assert found(check(tmp_path, "--triton-version=25.10"), HANG)[0]["fix"].startswith("Upgrade to 26.05")
    assert "last" in found(check(tmp_path, "--triton-version=26.03"), CRASH)[0]["fix"]


@pytest.mark.parametrize(("outer", "expected"), [(["inner", "x"], [CRASH]), (["x", "inner"], [])])
def test_a_nested_refusal_crashes_the_outer_ensemble_and_does_not_hang_it(tmp_path, outer, expected):
    repository(tmp_path, e=ensemble(*outer), inner=ensemble("r", ("y", 0)), r=sequence(), x=PLAIN, y=PLAIN)
    assert errors(check(tmp_path)) == expected


def test_a_step_whose_model_is_elsewhere_still_runs_beside_the_refused_one(tmp_path):
    repository(tmp_path / "models", e=ensemble("elsewhere", "r"), r=capped())
    assert errors(check(tmp_path)) == [HANG]


def test_a_cap_that_is_a_placeholder_is_undecided_only_beside_another_step(tmp_path):
    repository(tmp_path, e=ensemble("x", "r"), r=capped("${cap}"), x=PLAIN)
    assert open_ids(check(tmp_path)) == ["placeholder:cap"]
    repository(tmp_path, e=ensemble("x", ("r", 0)))
    assert open_ids(check(tmp_path)) == []


@pytest.mark.parametrize(
    "strategy",
    [
        "oldest { max_candidate_sequences: ${x} preferred_batch_size: 4 max_queue_delay_microseconds: 50000 }",
        "oldest { max_candidate_sequences: 4 max_queue_delay_microseconds: ${x} }",
        "direct { minimum_slot_utilization: ${x} }",
    ],
)
def test_a_placeholder_in_a_strategy_is_an_unknown_and_no_finding(tmp_path, strategy):
    repository(tmp_path, e=ensemble("a", ("b", 0)), a=sequence(4), b=sequence(4, strategy=strategy))
    report = check(tmp_path, "--fail-on=warning")
    assert (report["findings"], open_ids(report)) == ([], ["placeholder:x"])


DELAY = "max_queue_delay_microseconds: 600000"
ROW = ensemble("a", ("b", 0))
FAULTS = {
    "a model in two steps": ("sequence-step-repeated", {"e": ensemble("a", ("a", 0)), "a": sequence()}),
    "a model in a step and in a nested one": (
        "sequence-step-repeated",
        {"e": ensemble("a", ("n", 0)), "n": ensemble("x", ("a", 0)), "a": sequence(), "x": PLAIN},
    ),
    "delays that add up": (
        "idle-below-delay",
        {"e": ensemble("x", ("a", 0), ("y", 1)), "a": sequence(), "x": batching(DELAY), "y": batching(DELAY)},
    ),
    "a direct delay": (
        "idle-below-delay",
        {"a": sequence(4, idle_ms=600, strategy=f"direct {{ minimum_slot_utilization: 0.5 {DELAY} }}")},
    ),
    "more instances earlier": ("sequence-slot-mismatch", {"e": ROW, "a": sequence(2, instances=2), "b": sequence(3)}),
    "an hour's timeout earlier": (
        "sequence-slot-mismatch",
        {"e": ROW, "a": sequence(4, idle_ms=590_000), "b": sequence()},
    ),
    "a short timeout earlier": (
        "sequence-slot-mismatch",
        {"e": ROW, "a": sequence(4, idle_ms=200), "b": sequence(2, idle_ms=60_000)},
    ),
    "narrower and narrower": (
        "sequence-slot-mismatch",
        {"e": ensemble("a", ("b", 0), ("c", 1)), "a": sequence(8), "b": sequence(4), "c": sequence(2)},
    ),
    "opposite orders": (
        "sequence-slot-cycle",
        {"e": ROW, "f": ensemble("b", ("a", 0)), "a": sequence(4, instances=2), "b": sequence(8)},
    ),
    "a ring of three": (
        "sequence-slot-cycle",
        {"e": ROW, "f": ensemble("b", ("c", 0)), "g": ensemble("c", ("a", 0))} | dict.fromkeys("abc", sequence()),
    ),
    "overtaking on a branch": (
        "sequence-slot-cycle",
        {"e": ensemble("x", ("a", 0), "b"), "x": "max_batch_size: 1 instance_group { count: 3 kind: KIND_CPU }"}
        | dict.fromkeys("ab", sequence()),
    ),
    "priorities on a branch": (
        "sequence-slot-cycle",
        {"e": ensemble("x", ("a", 0), "b"), "x": batching("priority_levels: 2 default_priority_level: 1")}
        | dict.fromkeys("ab", sequence(4)),
    ),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_stall_is_one_finding_with_a_run_that_loses_a_request_and_a_checked_cure(tmp_path, case):
    rule, configs = FAULTS[case]
    (finding,) = found(check(repository(tmp_path, **configs), "--triton-version=26.08"), rule)
    assert outcomes(finding, tmp_path) - {"ok"}
    assert not finding["fix"].startswith("None of")


SOUND = {
    "a plain model in two steps": {"e": ensemble("x", ("x", 0)), "x": PLAIN},
    "delays side by side": {
        "e": ensemble("a", ("x", 0), ("y", 0)),
        "a": sequence(),
        "x": batching(DELAY),
        "y": batching(DELAY),
    },
    "a delay that a lone request skips": {
        "a": sequence(idle_ms=100, strategy=f"oldest {{ preferred_batch_size: 1 {DELAY} }}")
    },
    "more slots later": {"e": ROW, "a": sequence(2), "b": sequence(4)},
    "a narrow step first": {
        "e": ensemble("a", ("b", 0), ("c", 1)),
        "a": sequence(2),
        "b": sequence(8),
        "c": sequence(2),
    },
    "one order": {"e": ROW, "f": ROW, "a": sequence(), "b": sequence()},
    "branches that keep the order": {"e": ensemble("x", ("a", 0), "b"), "x": PLAIN, "a": sequence(), "b": sequence()},
}


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_deployment_gets_no_finding(tmp_path, case):
    report = check(repository(tmp_path, **SOUND[case]), "--triton-version=26.08", "--fail-on=warning")
    assert (report["findings"], report["undecided"]) == ([], [])


def test_slots_that_follow_the_gpus_get_a_cure_for_all_of_them(tmp_path):
    repository(tmp_path, e=ROW, a=sequence(2).replace("KIND_CPU", "KIND_GPU"), b=sequence(2))
    (finding,) = found(check(tmp_path), "sequence-slot-mismatch")
    assert finding["gpus"] == [2, 8]
    assert "max_batch_size of b to 16" in finding["fix"]


@pytest.mark.parametrize(
    ("caller", "stalls"),
    [
        (PLAIN, True),
        (batching(DELAY, instances=2), True),
        (sequence(2), False),
        (sequence(3), True),
        (sequence(2, 2), True),
    ],
)
@pytest.mark.parametrize("callee", ["a", "e"])
def test_a_caller_stalls_if_newcomers_can_take_all_its_instances(tmp_path, caller, callee, stalls):
    repository(tmp_path, e=ensemble("x", ("a", 0)), a=sequence(2, idle_ms=5000), x=PLAIN)
    ids = "correlation_id=requests[0].correlation_id(), flags=requests[0].flags()"
    call = f"pb_utils.InferenceRequest(model_name={callee!r}, inputs=[], requested_output_names=[], {ids}).exec()"
    model(tmp_path, "gateway", caller, code=source(call))
    findings = found(check(tmp_path), "caller-waits-for-slot")
    assert len(findings) == stalls
    for finding in findings:
        assert outcomes(finding, tmp_path) - {"ok"}
        assert "max_candidate_sequences" in finding["fix"]


@pytest.mark.parametrize(
    ("strategy", "idle"),
    [(f"direct {{ {DELAY} }}", True), ("direct { minimum_slot_utilization: 0.5 }", True), ("direct {}", False)],
)
def test_half_of_a_direct_delay_does_nothing(tmp_path, strategy, idle):
    assert len(found(check(repository(tmp_path, a=sequence(strategy=strategy))), "ineffective-setting")) == idle


@pytest.mark.parametrize(("admitted", "waits"), [(5, True), (6, False)])
def test_a_direct_batch_fills_only_if_earlier_steps_admit_enough(tmp_path, admitted, waits):
    later = sequence(8, strategy=f"direct {{ minimum_slot_utilization: 0.75 {DELAY} }}")
    assert len(found(check(repository(tmp_path, e=ROW, a=sequence(admitted), b=later)), "batch-never-fills")) == waits


def test_an_outer_ensemble_limits_what_a_nested_one_brings(tmp_path):
    later = sequence(8, strategy=f"direct {{ minimum_slot_utilization: 0.75 {DELAY} }}")
    repository(tmp_path, e=ensemble("a", ("n", 0)), n=ensemble("b"), a=sequence(2), b=later)
    assert "a can bring only 2 sequences" in found(check(tmp_path), "batch-never-fills")[0]["message"]


def test_a_sequence_that_calls_its_own_model_hangs_at_once(tmp_path):
    ids = "correlation_id=requests[0].correlation_id()"
    call = f"pb_utils.InferenceRequest(model_name='a', inputs=[], requested_output_names=[], {ids}).exec()"
    model(tmp_path, "a", sequence(instances=4), code=source(call))
    (finding,) = found(check(tmp_path), "call-cycle")
    assert len(finding["counterexample"]["requests"]) == 1
    assert outcomes(finding, tmp_path) == {"pending"}


def test_a_deadlock_runs_on_the_real_schedulers(tmp_path):
    repository(tmp_path, e=ensemble("x", ("a", 0)), x=PLAIN, a=f"max_batch_size: 2 {needing()} sequence_batching {{}}")
    ids = "correlation_id=1, flags=3"
    call = f"pb_utils.InferenceRequest(model_name='e', inputs=[], requested_output_names=[], {ids}).exec()"
    model(tmp_path, "caller", needing(), code=source(call))
    (finding,) = found(check(tmp_path, LIMITER), "resource-deadlock")
    assert "e" in finding["counterexample"]["ensembles"]
    assert "sequence_batching" in finding["counterexample"]["models"]["a"]
    assert outcomes(finding, tmp_path) == {"pending"}


def test_what_is_not_modelled_is_listed_for_the_ensembles_that_use_it(tmp_path):
    streaming = f"{PLAIN} model_transaction_policy {{ decoupled: true }}"
    limited = ensemble("x").replace("ensemble_scheduling {", "ensemble_scheduling { max_inflight_requests: 2")
    repository(tmp_path, e=ensemble("d"), f=limited, g=ensemble("x", ("a", 0)), d=streaming, x=PLAIN, a=sequence())
    assert [each["models"] for each in check(tmp_path)["not_modelled"]] == [["e"], ["f"]]
    assert [each["models"] for each in check(tmp_path, "--triton-version=26.03")["not_modelled"]] == [["e"]]
