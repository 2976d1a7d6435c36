"""The rules on a Python model's own code: the cases that a real server confirmed, and the edges of each condition."""

import json

import pytest

from tests.readers.models.loading_cases import IO, PYTHON, ensemble, step
from tests.readers.models.repos import call, check, errors, found, model, needing, open_ids, source
from tests.support import DATA

EXPLICIT = "--model-control-mode=explicit"
DECOUPLED = "model_transaction_policy { decoupled: true }\n"
SEQUENCES = "max_batch_size: 4 sequence_batching { }\n"
WARM_UP = 'model_warmup { name: "w" batch_size: 1 }\n'


def server(*flags):
    return f"--server-args={' '.join(flags)}"


def levels(report, rule):
    return [finding["level"] for finding in found(report, rule)]


def loading(*names):
    loads = "".join(f"        pb_utils.load_model({name!r})\n" for name in names)
    return source() + f"    def initialize(self, args):\n{loads}"


def without_code(root, name, config=""):
    return model(root, name, PYTHON + config, versions=())


def pipeline(root, name, *steps):
    tensors = ["A", *(f"t{index}" for index in range(len(steps) - 1)), "Z"]
    linked = (step(each, {"IN": tensors[index]}, {"OUT": tensors[index + 1]}) for index, each in enumerate(steps))
    return model(root, name, ensemble(*linked), versions=())


@pytest.mark.parametrize("folder", sorted((DATA / "code-cases").iterdir()), ids=lambda folder: folder.name)
def test_recorded_cases(folder):
    case = json.loads((folder / "case.json").read_text())
    release = f"--triton-version={case.get('triton_version', '24.10')}"
    report = check(folder / "models", server(*case["server_args"]), release, *case.get("check_args", ()))
    if "clear_of" in case:
        assert (report["exit"], found(report, case["clear_of"])) == (0, [])
        return
    (finding,) = found(report, case["rule"])
    assert (finding["level"], report["exit"]) == (case["level"], int(case["level"] == "error"))
    assert set(finding["models"]) <= set(case["models_involved"])


@pytest.mark.parametrize(
    ("config", "fault"),
    [
        ("max_batch_size: 4 dynamic_batching { }", True),
        (SEQUENCES, True),
        ("max_batch_size: 4", False),
        ("max_batch_size: 1 dynamic_batching { }", False),
        ("max_batch_size: 4 sequence_batching { oldest { max_candidate_sequences: 1 } }", False),
    ],
)
def test_reading_one_request_is_a_fault_only_where_there_can_be_two(config, fault, tmp_path):
    model(tmp_path, "m", config, code=source("return [pb_utils.InferenceResponse(requests[0].inputs())]"))
    places = [(each["file"].rpartition("/")[2], each["line"]) for each in found(check(tmp_path), "unanswered-request")]
    assert places == ([("model.py", 5)] if fault else [])


def test_an_open_batch_size_leaves_that_undecided(tmp_path):
    code = source("return [pb_utils.InferenceResponse(requests[0].inputs())]")
    model(tmp_path, "m", "max_batch_size: ${size} dynamic_batching { }", code=code)
    assert open_ids(check(tmp_path)) == ["placeholder:size"]


def test_code_that_cannot_be_followed_is_named_among_the_assumptions(tmp_path):
    model(tmp_path, "m", DECOUPLED, code=source("return os.engine.submit(requests)"))
    report = check(tmp_path)
    assert report["exit"] == 0
    assert any(note.startswith("Taken to answer every request") for note in report["assumed"]["notes"])


@pytest.mark.parametrize(
    ("callee", "arguments", "refused"),
    [
        (SEQUENCES, "", True),
        (SEQUENCES, ", correlation_id=7", True),
        (SEQUENCES, ", correlation_id=7, flags=3", False),
        ("sequence_batching { iterative_sequence: true }", "", False),
        (DECOUPLED, "", True),
        ("model_transaction_policy { decoupled: ${streams} }", "", False),
    ],
)
@pytest.mark.parametrize("called", ["inner", "outer"])
def test_a_call_must_suit_its_callee_and_every_step_of_it(callee, arguments, refused, called, tmp_path):
    without_code(tmp_path, "inner", IO + callee.replace("max_batch_size: 4", ""))
    pipeline(tmp_path, "outer", "inner")
    model(tmp_path, "caller", code=source(call(repr(called), arguments)))
    assert errors(check(tmp_path)) == ["call-refused"] * refused


def test_another_model_may_start_the_sequence(tmp_path):
    without_code(tmp_path, "state", SEQUENCES)
    model(tmp_path, "feeder", code=source(call("'state'", ", correlation_id=7")))
    model(tmp_path, "opener", code=source(call("'state'", ", correlation_id=7, flags=1")))
    assert errors(check(tmp_path)) == []


def test_the_vllm_backend_is_decoupled_though_its_config_does_not_say_so(tmp_path):
    model(tmp_path, "llm", 'backend: "vllm"', versions=())
    model(tmp_path, "caller", calls=["llm"])
    assert errors(check(tmp_path)) == ["call-refused"]


@pytest.mark.parametrize(
    ("flags", "fails"),
    [([], True), ([EXPLICIT], False), ([EXPLICIT, "--load-model=m"], True), ([EXPLICIT, "--load-model=*"], True)],
)
@pytest.mark.parametrize("how", ["initialize", "warm-up"])
def test_only_a_model_that_is_loaded_at_start_up_is_refused_then(flags, fails, how, tmp_path):
    without_code(tmp_path, "part")
    warmed = source(f"return [{call(repr('part'))}]")
    model(tmp_path, "m", WARM_UP * (how == "warm-up"), code=loading("part") if how == "initialize" else warmed)
    assert errors(check(tmp_path, server(*flags))) == ["load-error"] * fails


def test_a_call_from_initialize_fails_even_when_a_client_loads_the_model(tmp_path):
    without_code(tmp_path, "part")
    model(tmp_path, "m", code=source() + f"    def initialize(self, args):\n        {call(repr('part'))}\n")
    assert errors(check(tmp_path, server(EXPLICIT))) == ["load-error"]


@pytest.mark.parametrize(
    ("loads", "flags", "expected"),
    [
        ({"a": ["b"], "b": ["part"]}, ["--model-load-thread-count=2"], ["error"]),
        ({"a": ["b"], "b": ["part"]}, ["--model-load-thread-count=3"], []),
        ({"a": ["part"], "b": ["part"]}, ["--model-load-thread-count=2"], ["warning"]),
        ({"a": ["b", "c"], "b": ["part"], "c": ["part"]}, [], []),
        ({"a": ["part"]}, ["--model-load-thread-count=1", "--load-model=part"], []),
        ({"a": ["absent"]}, ["--model-load-thread-count=1"], []),
        ({"a": ["b"], "b": ["a"]}, [], ["error"]),
        ({"a": ["a"]}, [], ["error"]),
    ],
)
def test_loaders_that_take_every_thread(loads, flags, expected, tmp_path):
    without_code(tmp_path, "part")
    for name, targets in loads.items():
        model(tmp_path, name, code=loading(*targets))
    assert levels(check(tmp_path, server(EXPLICIT, *flags)), "load-deadlock") == expected


def test_one_load_of_an_ensemble_loads_all_its_steps_at_once(tmp_path):
    without_code(tmp_path, "part")
    for name in "ab":
        model(tmp_path, name, IO, code=loading("part"))
    pipeline(tmp_path, "both", "a", "b")
    assert levels(check(tmp_path, server(EXPLICIT, "--model-load-thread-count=2")), "load-deadlock") == ["error"]


@pytest.mark.parametrize(
    ("loader", "late", "flags", "expected"),
    [
        (needing(), needing(), [], ["error"]),
        (needing(), needing(need=2), [], ["error"]),
        (needing(count=2), needing(), ["--rate-limit-resource=R:2"], ["warning"]),
        (needing(), needing(), ["--rate-limit-resource=R:2"], []),
        (needing(), needing("other"), [], []),
        (needing(), needing(), ["--load-model=late"], []),
        (needing(), needing(), ["--rate-limit=off"], []),
    ],
)
def test_a_load_that_needs_what_the_execution_holds(loader, late, flags, expected, tmp_path):
    model(tmp_path, "loader", loader, code=source("pb_utils.load_model('late')"))
    without_code(tmp_path, "late", late)
    report = check(tmp_path, server(EXPLICIT, "--load-model=loader", "--rate-limit=execution_count", *flags))
    assert levels(report, "load-deadlock") == expected


@pytest.mark.parametrize(
    ("instances", "calls_it", "other", "expected"),
    [
        (2, True, None, True),
        (1, True, None, False),
        (2, False, None, False),
        (1, False, "caller", True),
        (1, False, "ensemble", True),
    ],
)
def test_an_unload_matters_only_if_something_else_calls_the_model(instances, calls_it, other, expected, tmp_path):
    without_code(tmp_path, "part", IO)
    code = source(*[call("'part'")] * calls_it, "pb_utils.unload_model('part')")
    model(tmp_path, "m", f"instance_group {{ count: {instances} kind: KIND_CPU }}", code=code)
    if other == "caller":
        model(tmp_path, "other", calls=["part"])
    elif other == "ensemble":
        pipeline(tmp_path, "other", "part")
    assert bool(found(check(tmp_path, server(EXPLICIT)), "callee-unloaded")) is expected


@pytest.mark.parametrize(("steps", "noted"), [(["stream", "plain"], True), (["plain", "stream"], False)])
def test_a_backlog_needs_a_step_after_the_decoupled_one(steps, noted, tmp_path):
    without_code(tmp_path, "stream", IO + DECOUPLED)
    without_code(tmp_path, "plain", IO)
    pipeline(tmp_path, "both", *steps)
    notes = found(check(tmp_path, "--triton-version=24.10"), "ensemble-backlog")
    assert ["Upgrade to 25.11" in note["fix"] for note in notes] == [True] * noted


@pytest.mark.parametrize(
    ("callee", "instances", "warned"),
    [
        ("max_batch_size: 4 dynamic_batching { }", 3, True),
        ("max_batch_size: 4 dynamic_batching { }", 4, False),
        ("max_batch_size: 4 dynamic_batching { preferred_batch_size: 2 }", 2, False),
        ("max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 0 }", 1, False),
        ("max_batch_size: 4", 1, False),
        ('max_batch_size: 64 parameters { key: "gpt_model_type" value { string_value: "x" } }', 8, True),
    ],
)
def test_too_few_blocking_callers_for_a_model_with_no_delay(callee, instances, warned, tmp_path):
    without_code(tmp_path, "callee", callee)
    model(tmp_path, "caller", f"instance_group {{ count: {instances} kind: KIND_CPU }}", calls=["callee"])
    findings = found(check(tmp_path), "batch-never-fills")
    assert ["Clients that use it directly" in finding["message"] for finding in findings] == [True] * warned


def test_an_unfilled_callee_is_missing_only_in_rendered_files(tmp_path):
    model(tmp_path / "models", "m", calls=["${engine}"])
    assert (errors(check(tmp_path)), errors(check(tmp_path, "--rendered"))) == ([], ["missing-callee"])
