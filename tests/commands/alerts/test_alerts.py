import gzip
import json
import subprocess
from collections import defaultdict
from dataclasses import replace

import pytest
from ruamel.yaml import YAML

from tests.checks.queries.support import needs_promtool, promtool
from tests.commands.diagnose.states import RECORDINGS
from tests.support import DATA, cli, cli_json
from tools.live_states import STATES, model

STALLED, LOST, OVERLOADED = "TritonModelStalled", "TritonModelLostCapacity", "TritonModelOverloaded"
FIRING = {
    **{name: [] for name in ("short-delay", "long-delay", "slow-model", "bursts", "saturated", "saturated-quick")},
    **{name: [] for name in ("one-at-a-time", "waiting-for-a-slot")},
    **{name: [(OVERLOADED, "ranker")] for name in ("overloaded", "timing-out", "queue-full")},
    "leaked": [(LOST, "ranker")],
    "lost-wakeup": [(LOST, "ranker"), (OVERLOADED, "ranker")],
    "head-of-line": [(STALLED, "summarize"), (STALLED, "tokenizer"), (STALLED, "translate")],
    "half-hung": [(LOST, "ranker")],
    "hung-behind-a-timeout": [(STALLED, "ranker"), (OVERLOADED, "ranker")],
    "ring": [(STALLED, "plan")],
}
GROWING = ("overloaded", "half-hung", "head-of-line", "ring")
SCRAPE_S, MINUTES = 13, 10  # 13 s falls on every phase of a state that repeats after 10 or 14 s


def replayed(name, on_gpu):
    """The recorded series, played in a loop. Counters go on from where they were, and so does a queue that grows."""
    recorded = defaultdict(list)
    for scrape in json.loads(gzip.decompress((RECORDINGS / f"{name}.metrics.json.gz").read_bytes())):
        for line in scrape.splitlines():
            series, _, value = line.rpartition(" ")
            recorded[series].append(float(value))
    for series, values in recorded.items():
        is_gauge = "pending" in series
        gain = values[-1] - values[0] if name in GROWING or not is_gauge else 0
        loops = (divmod(4 * second, 4 * STATES[name].period_s) for second in range(0, 60 * MINUTES, SCRAPE_S))
        yield {
            "series": series.replace("{", '{gpu_uuid="GPU-0",') if on_gpu and not is_gauge else series,
            "values": " ".join(f"{values[index] + loop * gain:.0f}" for loop, index in loops),
        }


@pytest.mark.slow
@needs_promtool
@pytest.mark.parametrize("name", FIRING)
def test_a_real_servers_series_fire_the_alerts_of_their_state(tmp_path, name):
    assert cli("alerts", STATES[name].write(tmp_path / "models"), "--output", tmp_path / "rules.yaml").exit_code == 0
    expected = [{"labels": f'{{alertname="{alert}",model="{model}"}}', "value": 1} for alert, model in FIRING[name]]
    ever = f'group by (alertname, model) (max_over_time(ALERTS{{alertstate="firing"}}[{MINUTES}m]))'
    check = {"expr": ever, "eval_time": f"{MINUTES - 1}m", "exp_samples": expected}
    tests = [
        {"interval": f"{SCRAPE_S}s", "input_series": list(replayed(name, on_gpu)), "promql_expr_test": [check]}
        for on_gpu in (False, True)
    ]
    status, output = promtool(tmp_path, {"rule_files": ["rules.yaml"], "evaluation_interval": "30s", "tests": tests})
    assert status == 0, output


@pytest.fixture
def fleet(tmp_path):
    names = ["a.b", "a|b", "{{ .Values.x }}", "q\"uo\\te$x'", "caf\u00e9 \U0001f600"]
    models = {name: model(2) for name in names} | {
        "capped": model(4, 8, "max_queue_delay_microseconds: 50000 default_queue_policy { max_queue_size: 64 }"),
        "chat": f"{model()}\nsequence_batching {{ max_sequence_idle_microseconds: 600000000 }}",
        "stream": f"{model()}\nmodel_transaction_policy {{ decoupled: true }}",
        "limited": model(3, resource="workspace"),
        "per_gpu": "instance_group { count: 2 kind: KIND_GPU }",
        "broken": "max_batch_size: many",
    }
    return replace(STATES["ring"], models=models, calls={}).write(tmp_path / "models")


@pytest.mark.slow
@needs_promtool
def test_promtool_and_check_pass_what_is_written(tmp_path, fleet):
    options = ["--operator", "--window", 60, "--selector", 'namespace=~"prod-.*",job!="x"']
    assert cli("alerts", fleet, "--save", tmp_path / "out", *options).exit_code == 0
    for command in ("check rules --lint-fatal triton.rules.yaml", "test rules triton.rules.test.yaml"):
        done = subprocess.run(["promtool", *command.split()], cwd=tmp_path / "out", capture_output=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
    status, report = cli_json("check", tmp_path / "out", "--fail-on", "note")
    assert (status, report["findings"], report["undecided"]) == (0, [], [])
    assert report["queries"] > 5


@pytest.mark.slow
@needs_promtool
@pytest.mark.parametrize(("old", "new"), [("without (gpu_uuid)", "without ()"), ("< 0.62", "< 2"), (">= 0.85", ">= 9")])
def test_the_written_tests_fail_on_a_broken_rule(tmp_path, old, new):
    cli("alerts", STATES["leaked"].write(tmp_path / "models"), "--save", tmp_path)
    assert promtool(tmp_path, YAML().load(tmp_path / "triton.rules.test.yaml"))[0] == 0
    (tmp_path / "triton.rules.yaml").write_text((tmp_path / "triton.rules.yaml").read_text().replace(old, new))
    assert promtool(tmp_path, YAML().load(tmp_path / "triton.rules.test.yaml"))[0] == 1


@pytest.mark.slow
@needs_promtool
def test_a_name_selects_its_own_model_alone(tmp_path, fleet):
    cli("alerts", fleet, "--output", tmp_path / "rules.yaml")
    names = [*(path.name for path in fleet.iterdir()), "axb", "a", "b"]
    pending = "nv_inference_pending_request_count{{model={}}}"
    series = [{"series": pending.format(json.dumps(name, ensure_ascii=False)), "values": "1x30"} for name in names]
    check = {"expr": "count(ALERTS)", "eval_time": "3m", "exp_samples": [{"labels": "{}", "value": len(names) - 3}]}
    document = {
        "rule_files": ["rules.yaml"],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [check]}],
    }
    (tmp_path / "test.yaml").write_text(json.dumps(document, ensure_ascii=False))
    assert subprocess.run(["promtool", "test", "rules", tmp_path / "test.yaml"], check=False).returncode == 0


def test_it_says_what_it_assumed_and_cannot_show(fleet):
    _, report = cli_json("alerts", fleet)
    hidden = [name for spot in report["blind_spots"] if spot["rule"] == "lost-capacity" for name in spot["models"]]
    assert sorted(hidden) == ["broken", "chat", "limited", "stream"]
    assert any("per_gpu depend on the GPUs" in note for note in report["notes"])
    assert "< 0.62 * 16" in cli("alerts", fleet, "--gpus", 8).stdout


def test_a_finding_that_no_metric_shows_names_its_models():
    case = DATA / "cases/ensemble-step-queue"
    _, report = cli_json("alerts", case, "--triton-version", "24.10")
    assert report["blind_spots"][0]["rule"] == "ensemble-queue-hang"
    assert report["blind_spots"][0]["models"]


def test_a_prometheus_rule(fleet):
    document = YAML().load(cli("alerts", fleet, "--operator").stdout)
    assert (document["kind"], document["spec"]["groups"][0]["rules"][0]["alert"]) == ("PrometheusRule", STALLED)


def test_it_replaces_its_own_files_and_no_others(tmp_path, fleet):
    assert [cli("alerts", tmp_path, "--save", tmp_path).exit_code for _ in range(2)] == [0, 0]
    assert [cli("alerts", tmp_path, "--output", tmp_path / "rules.yaml").exit_code for _ in range(2)] == [0, 0]
    (tmp_path / "triton.rules.yaml").write_text("groups: []")
    assert cli("alerts", fleet, "--save", tmp_path).exit_code == 2
    assert (tmp_path / "triton.rules.yaml").read_text() == "groups: []"


@pytest.mark.parametrize("selector", ["namespace", 'a="b"} or up{', 'model="x"', 'a="b",a="c"'])
def test_a_wrong_selector_is_refused(fleet, selector):
    result = cli("alerts", fleet, "--selector", selector)
    assert (result.exit_code, "--selector" in result.stderr) == (2, True)


def test_a_path_with_no_model_is_refused(tmp_path):
    assert "no model" in cli("alerts", tmp_path).stderr
