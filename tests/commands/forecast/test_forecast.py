"""`stallproof forecast` and `[[objective]]`, as a user meets them."""

import json

import pytest

import stallproof
from tests.support import DATA, cli, cli_json

TENSORS = """backend: "python"
input [{ name: "X" data_type: TYPE_INT32 dims: [1] }]
output [{ name: "Y" data_type: TYPE_INT32 dims: [1] }]
"""
PLAIN = "max_batch_size: 16 instance_group [{ count: 1 kind: KIND_CPU }]\n"
CALLER = """import triton_python_backend_utils as pb_utils
class TritonPythonModel:
    def execute(self, requests):
        return [pb_utils.InferenceRequest(model_name="{}", inputs=[]).exec() for _ in requests]
"""
PIPELINE = """platform: "ensemble" max_batch_size: 16
input [{ name: "IN" data_type: TYPE_INT32 dims: [1] }] output [{ name: "OUT" data_type: TYPE_INT32 dims: [1] }]
ensemble_scheduling {
step { model_name: "first" model_version: -1 input_map { key: "X" value: "IN" } output_map { key: "Y" value: "MID" } }
step { model_name: "second" model_version: -1 input_map { key: "X" value: "MID" } output_map { key: "Y" value: "OUT" } }
}"""
# A share of the real figure, and some slack on top.
TOLERANCE = {
    "throughput": (0.06, 0),
    "mean_batch": (0.1, 0),
    "p50_ms": (0.1, 2),
    "p95_ms": (0.15, 2),
    "rejected": (0, 0.04),
}


@pytest.fixture
def write(tmp_path):
    def write_model(name, scheduling, calls=None, tensors=TENSORS):
        folder = tmp_path / "models" / name
        (folder / "1").mkdir(parents=True, exist_ok=True)
        (folder / "config.pbtxt").write_text(scheduling + tensors)
        if calls:
            (folder / "1" / "model.py").write_text(CALLER.format(calls))
        return folder

    return write_model


def stats_file(folder, **models):
    """Each model's batch sizes map to a count and a mean time in ms. It answers in the time of its smallest."""

    def entry(name, sizes):
        def spent(count, ms):
            return {"count": count, "ns": int(count * ms * 1e6)}

        answers = spent(100, sizes[min(sizes)][1]) if sizes else spent(0, 0)
        phases = ("fail", "queue", "compute_input", "compute_infer", "compute_output")
        batches = [
            {
                "batch_size": size,
                "compute_input": spent(n, 0),
                "compute_infer": spent(n, ms),
                "compute_output": spent(n, 0),
            }
            for size, (n, ms) in sizes.items()
        ]
        totals = {"success": answers} | dict.fromkeys(phases, spent(0, 0))
        return {"name": name, "version": "1", "inference_stats": totals, "batch_stats": batches}

    (file := folder / "stats.json").write_text(json.dumps({"model_stats": [entry(*each) for each in models.items()]}))
    return file


@pytest.mark.parametrize("file", sorted((DATA / "loads").glob("*.json")), ids=lambda file: file.stem)
def test_it_predicts_a_real_server_from_its_execution_times(file, write, tmp_path):
    real = json.loads(file.read_text())
    (stats := tmp_path / "stats.json").write_text(json.dumps(real["stats"]))
    load = {key: real[key] for key in ("rate", "concurrency") if key in real}
    forecast = stallproof.forecast(write("m", real["config"]), stats=stats, triton_version="24.10", **load).forecast
    for name, (share, slack) in TOLERANCE.items():
        assert abs(getattr(forecast, name) - real["observed"][name]) <= share * real["observed"][name] + slack, name


def test_the_first_option_is_the_cheapest_and_meets_the_objective_once_pasted(write):
    load = ("--rate", 900, "--run-ms", "1:8,16:22", "--p99", 45)
    status, report = cli_json("forecast", write("m", PLAIN), *load)
    assert (status, report["forecast"]["p99_ms"], round(report["capacity"])) == (1, None, 125)
    assert "no batcher" in report["reason"]
    # One instance serves at most 16 in 22 ms, which is 727 a second.
    assert [option["instances"] for option in report["options"]][:: len(report["options"]) - 1] == [2, 3]
    pasted = write("m", report["options"][0]["config"])
    assert stallproof.forecast(pasted, rate=900, run_ms={1: 8, 16: 22}).forecast.p99_ms <= 45
    assert not stallproof.check(pasted).findings


def test_no_option_is_one_that_check_would_fault(write):
    leaky = (
        PLAIN + "dynamic_batching { max_queue_delay_microseconds: 1000 default_queue_policy { max_queue_size: 99 } }"
    )
    report = stallproof.forecast(write("m", leaky), rate=900, run_ms="1:8,16:22", p99_ms=45, triton_version="24.10")
    assert "consumer-drift" in report.search.faulted_by
    assert any("prefetching off" in sentence for sentence in report.assumed)
    assert report.options
    for option in report.options:
        assert "max_queue_size: 99" in option.config
        assert stallproof.check(write("m", option.config), triton_version="24.10", fail_on="warning").exit_code == 0


def test_an_objective_below_one_execution_has_no_option(write):
    result = cli("forecast", write("m", PLAIN), "--concurrency", 1, "--run-ms", "1:8", "--p99", 5)
    assert result.exit_code == 1
    assert "With instances to spare and no delay, the p99 is 8." in result.stdout


def test_an_option_lists_gpus_only_where_the_config_did(write):
    def option(group):
        model = write("m", f"instance_group [{{ {group} }}]")
        return stallproof.forecast(model, concurrency=4, run_ms="1:10", p99_ms=12, gpus=2).options[0]

    assert (option("kind: KIND_GPU").config.splitlines()[1]) == "instance_group [{ count: 2 kind: KIND_GPU }]"
    assert "count: 4 kind: KIND_GPU gpus: [1]" in option("kind: KIND_GPU gpus: [1]").config


def test_only_the_limiting_step_of_an_ensemble_is_changed(write):
    write("first", PLAIN), write("second", PLAIN)
    pipeline = write("pipeline", PIPELINE, tensors="")
    report = stallproof.forecast(pipeline, concurrency=3, run_ms=["first=1:1", "second=1:20"], p99_ms=25)
    assert (report.forecast.limited_by, report.exit_code) == ("second", 1)
    assert (list(report.options[0].configs), report.options[0].instances) == (["second"], 4)


def test_a_callers_statistics_hold_its_calls(write, tmp_path):
    write("callee", PLAIN)
    stats = stats_file(tmp_path, caller={1: (100, 25)}, callee={1: (100, 20)})
    report = stallproof.forecast(write("caller", PLAIN, calls="callee"), concurrency=1, stats=stats)
    assert report.forecast.p50_ms == pytest.approx(25, rel=0.01)


def test_a_cold_first_execution_is_not_the_time_of_its_size(write, tmp_path):
    stats = stats_file(tmp_path, m={1: (1, 900), 2: (500, 12), 4: (500, 16)})
    report = stallproof.forecast(write("m", PLAIN), concurrency=1, stats=stats)
    assert report.forecast.p50_ms == pytest.approx(10, rel=0.01)
    assert any("beyond the sizes that were measured, 2 to 4" in sentence for sentence in report.assumed)


def test_jobs_give_the_same_report(write):
    arguments = (
        "forecast",
        write("m", "instance_group { kind: KIND_CPU }"),
        "--concurrency",
        2,
        "--run-ms",
        "1:9",
        "--p99",
        10,
    )
    assert cli_json(*arguments) == cli_json(*arguments, "--jobs", 2)


@pytest.mark.parametrize(
    ("config", "arguments", "words"),
    [
        (PLAIN, "--rate 5", "no execution times for m. Pass --run-ms"),
        (PLAIN, "--run-ms 1:8", "give one load"),
        (PLAIN, "--rate 5 --concurrency 2 --run-ms 1:8", "give one load"),
        (PLAIN, "--rate 0 --run-ms 1:8", "--rate is 0"),
        (PLAIN, "--rate nan --run-ms 1:8", "--rate is nan"),
        (PLAIN, "--concurrency 10001 --run-ms 1:8", "from 1 to 10,000"),
        (PLAIN, "--rate 5 --run-ms 1:8 --p99 -1", "--p99 is -1"),
        (PLAIN, "--rate 5 --run-ms 8", "write BATCH:MS"),
        (PLAIN, "--rate 5 --run-ms 1:8,5", "a point in a fraction"),
        (PLAIN, "--rate 5 --run-ms 1:0", "a time above 0"),
        (PLAIN, "--rate 5 --run-ms 1:8,1:9", "given once"),
        (PLAIN, "--rate 5 --run-ms other=1:8", "executes nothing on this path"),
        (PLAIN, "--rate 5 --run-ms 1:8 --sequence-length 3", "takes no sequences"),
        (PLAIN, "--rate 5 --run-ms 1:8 --shapes 3", "no batched input of a variable size"),
        (PLAIN + "sequence_batching {}", "--rate 5 --run-ms 1:8", "--sequence-length"),
        ("instance_group { count: ${N} kind: KIND_CPU }", "--rate 5 --run-ms 1:8", "--set N=VALUE"),
        ("max_batch_size: -1", "--rate 5 --run-ms 1:8", "Triton would not load m"),
        ("instance_group { passive: true kind: KIND_CPU }", "--rate 5 --run-ms 1:8", "passive"),
    ],
)
def test_bad_input_says_what_to_pass(config, arguments, words, write):
    result = cli("forecast", write("m", config + "\n"), *arguments.split())
    assert (result.exit_code, words in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize(
    ("models", "words"), [({"other": {1: (9, 9)}}, "only of other"), ({"m": {}}, "no execution of m")]
)
def test_statistics_that_say_nothing_of_the_model(models, words, write, tmp_path):
    with pytest.raises(stallproof.InputError, match=words):
        stallproof.forecast(write("m", PLAIN), rate=5, stats=stats_file(tmp_path, **models))


@pytest.mark.parametrize(("callee", "words"), [("m", "form a ring"), ("elsewhere", "not beside it")])
def test_a_path_that_cannot_be_followed(callee, words, write):
    with pytest.raises(stallproof.InputError, match=words):
        stallproof.forecast(write("m", PLAIN, calls=callee), rate=5, run_ms="1:8")


def test_a_repository_is_not_one_model(write):
    write("a", PLAIN)
    with pytest.raises(stallproof.InputError, match="2 models, a and b"):
        stallproof.forecast(write("b", PLAIN).parent, rate=5, run_ms="1:8")


def check_objective(tmp_path, objective, *flags):
    (tmp_path / "stallproof.toml").write_text(f'[[objective]]\nmodel = "m"\n{objective}')
    return cli("check", tmp_path / "models", *flags)


def test_an_objective_holds_for_the_gpu_counts_that_meet_it(write, tmp_path):
    write("m", "instance_group { kind: KIND_GPU }")
    result = check_objective(tmp_path, 'concurrency = 2\np99_ms = 15\nrun_ms = "1:10"', "--format", "json")
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["rule"], finding["gpus"]) == (1, "objective-missed", [1])
    assert "the forecast is 20." in finding["message"]


def test_an_objective_takes_statistics_from_beside_the_settings(write, tmp_path):
    write("m", PLAIN), stats_file(tmp_path, m={1: (100, 10)})
    assert "only about 100 a second" in " ".join(
        check_objective(tmp_path, 'rate = 200.5\np99_ms = 50\nstats = "stats.json"').stdout.split()
    )


def test_an_objective_that_depends_on_a_placeholder_is_undecided(write, tmp_path):
    write("m", "instance_group { count: ${N} kind: KIND_CPU }")
    objective = 'concurrency = 2\np99_ms = 15\nrun_ms = { m = "1:10" }'
    assert [check_objective(tmp_path, objective, *flags).exit_code for flags in ((), ("--set", "N=2"))] == [3, 0]


@pytest.mark.parametrize(
    ("objective", "words"),
    [
        ('rate = 5\nrun_ms = "1:8"', "add p99_ms"),
        ('p99_ms = 5\nrun_ms = "1:8"', "give one load: rate"),
        ("rate = 5\np99_ms = 5", "needs execution times"),
        ('rate = 5\np99_ms = "5 ms"\nrun_ms = "1:8"', "stallproof.toml:4: p99_ms must be a number"),
        ('rate = 5\np99_ms = 5\nrun_ms = "8"', "stallproof.toml:5: cannot read the run times"),
        ('rate = 5\np99_ms = 5\nstats = "http://127.0.0.1:1"', "save its statistics"),
        ('rate = 5\np99_ms = 5\nstats = "gone.json"', "no such file"),
        ('rate = 5\np99 = 5\nrun_ms = "1:8"', "unknown key 'p99'"),
        ('rate = 5\np99_ms = 5\nrun_ms = { x = "1:8" }', "stallproof.toml:1: the objective of m"),
    ],
)
def test_a_slip_in_an_objective_names_its_line(objective, words, write, tmp_path):
    write("m", PLAIN)
    result = check_objective(tmp_path, objective)
    assert (result.exit_code, words in result.stderr) == (2, True), result.stderr


def test_an_objective_whose_model_is_misspelt_is_no_pass(write, tmp_path):
    write("M", PLAIN)
    result = check_objective(tmp_path, 'rate = 5\np99_ms = 5\nrun_ms = "1:8"')
    assert (result.exit_code, "undecided[objective:m]" in result.stdout, "Write M." in result.stdout) == (3, True, True)


def test_an_objective_for_no_model_is_not_passed_in_silence(write, tmp_path):
    write("renamed", PLAIN)
    result = check_objective(tmp_path, 'rate = 5\np99_ms = 5\nrun_ms = "1:8"')
    assert "has an objective for m" in " ".join(result.stdout.split())
