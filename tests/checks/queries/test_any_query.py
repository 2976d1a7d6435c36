"""What is checked of every query over Triton's metrics, whether or not it stands for the wait."""

import pytest

from stallproof.spec.results.edits import ReplaceText
from tests.checks.queries.support import adapter, alert, check, faults, keda, needs_promtool, panel, promtool, spelt

PENDING = "@pending_request_count"
GAUGE, UNKNOWN = {"rate-of-gauge"}, {"unknown-metric"}


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (panel(f"sum by (model) (rate({PENDING}[$__rate_interval]))"), GAUGE),
        (keda(f"sum(increase({PENDING}[1m]))"), GAUGE),
        (alert("irate(nv_gpu_utilization[1m]) > 0.9"), GAUGE),
        (alert(f"rate(sum({PENDING})[5m:]) > 1"), GAUGE),
        (alert("rate(backlog[5m]) > 1", backlog=f"sum({PENDING})"), GAUGE),
        (adapter("sum by (GB) (rate(<<.Series>>{LM}[1m]))", PENDING), GAUGE),
        (alert(f"deriv({PENDING}[5m]) > 1 and delta({PENDING}[5m]) > 9"), set()),
        (alert("rate(nv_energy_consumption[5m]) > 300"), set()),
        (alert(f"rate(@N[5m]) / {PENDING} < 1"), set()),
        (adapter("sum by (GB) (rate(<<.Series>>{LM}[1m]))", '{__name__=~"nv_gpu.*"}', name={}), set()),
        (alert("nv_model_is_up == 0"), UNKNOWN),
        (alert("absent(nv_gpu_utilisation)"), UNKNOWN),
        (keda("sum(rate(@N_total[1m]))"), UNKNOWN),
        (alert("rate(@Q[1m]) / rate(@N[1m]) > 5 and nv_ready == 1"), UNKNOWN),
        (adapter("avg by (GB) (<<.Series>>{LM})", "nv_gpu_util"), UNKNOWN),
        (adapter("avg by (GB) (<<.Series>>{LM})", "nv_load"), UNKNOWN),
        (alert("nv_ready == 0", nv_ready="min(@N >= bool 0)"), set()),
        (alert("nv_gpu:mean > 0.9"), set()),
        (alert('up{job="nv_triton"} == 0'), set()),
        (alert("sum by (nv_pool) (nv_gpu_utilization) > 0.9"), set()),
        (alert("(nv_gpu_util or nv_gpu_utilization) > 0.9"), set()),
        (alert('nv_trt_llm_request_metrics{request_type="waiting"} > 9'), set()),
        (panel("rate(nv_cache_num_hits_per_model[1m]) - @count offset -5m"), set()),
    ],
    ids=str,
)
def test_gauges_and_names(tmp_path, document, expected):
    assert faults(check(tmp_path, document, ensembles=())) == expected


@pytest.mark.parametrize(
    ("query", "corrected"),
    [
        (
            f"rate(@N[$__rate_interval])\n  / rate({PENDING}[$__rate_interval])  # rate",
            f"rate(@N[$__rate_interval])\n  / avg_over_time({PENDING}[$__rate_interval])  # rate",
        ),
        ('avg(nv_gpu_utilisation{pod=~"$pod"})', 'avg(nv_gpu_utilization{pod=~"$pod"})'),
        ("sum(@Q) / sum(@N)", "sum(increase(@Q[1m])) / clamp_min(sum(increase(@N[1m])), 1)"),
    ],
)
def test_a_fix_carries_its_replacement(tmp_path, query, corrected):
    (finding,) = check(tmp_path, panel(query), ensembles=()).findings
    assert finding.changes == (ReplaceText(finding.file, finding.line, spelt(query), spelt(corrected)),)


def test_a_name_with_nothing_near_it_is_not_renamed(tmp_path):
    (finding,) = check(tmp_path, alert("nv_model_accuracy < 0.9")).findings
    assert (finding.level, finding.changes) == ("warning", ())
    assert "nearest" not in finding.message


@pytest.mark.parametrize(
    ("query", "revisit"),
    [
        ("sum(rate(@Q[1m]))", True),
        ("sum(rate(@Q[1m])) / sum(rate(@exec_count[1m]))", True),
        (f"sum(rate({PENDING}[1m]))", True),
        ("sum(delta(@Q[1m])) / sum(delta(@N[1m]))", False),
        ("sum(rate(@Q[20s])) / sum(rate(@N[20s]))", False),
    ],
)
def test_a_fix_that_changes_the_scale_says_so(tmp_path, query, revisit):
    (finding,) = check(tmp_path, keda(query), ensembles=()).findings
    assert ("revisit the threshold" in finding.fix) == revisit


def test_only_judged_queries_are_counted(tmp_path):
    results = check(tmp_path, alert("nv_gpu_utilization > 0.9", other="up", broken="rate(@N[1m]"))
    assert (results.queries, results.unrelated) == (1, 1)
    assert [item.id for item in results.undecided] == ["unsupported-query:broken"]


@pytest.mark.parametrize(
    "window", ["[1e30]", "[5m:1e30]", "[ 1e400 ]", "[5m] offset 1e30", "[5m] offset -Inf", "[1e19]"]
)
def test_a_duration_past_the_parsers_range_is_a_message(tmp_path, capfd, window):
    (item,) = check(tmp_path, alert(f"rate(@Q{window}) > 1")).undecided
    assert "too long for Prometheus" in item.reason
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({"matchLabels": {"model": "ranker"}}, set()),
        ({"matchExpressions": [{"key": "model", "operator": "In", "values": ["ranker"]}]}, set()),
        ({"matchExpressions": [{"key": "model", "operator": "In", "values": ["a", "b"]}]}, {"idle-model-dilution"}),
        ({"matchExpressions": [{"key": "model", "operator": "NotIn", "values": ["a"]}]}, {"idle-model-dilution"}),
        ({"matchLabels": {"version": 1}}, {"idle-model-dilution"}),
    ],
)
def test_the_hpas_selector_narrows_the_query(tmp_path, selector, expected):
    document = adapter("avg by (GB) (increase(@Q{LM}[1m]) / clamp_min(increase(@N{LM}[1m]), 1))")
    document["hpa"]["spec"]["metrics"][0]["pods"]["metric"]["selector"] = selector
    results = check(tmp_path, document)
    assert faults(results) == expected
    assert all("{<<.LabelMatchers>>}" in finding.fix for finding in results.findings)


@pytest.mark.parametrize(
    ("query", "corrected"),
    [
        ("nv_model_is_up == 0", "count by (model) (max_over_time(@N[1h])) unless count by (model) (@N)"),
        ('min(nv_inference_model_ready{model_name="a"}) < 1', 'absent(@N{model="a"})'),
        ('nv_inference_server_live{job="triton"} != 1', 'absent(@N{job="triton"})'),
        ("nv_model_is_up == 1", None),
        ("nv_gpu_health == 0", None),
    ],
)
def test_an_alert_on_a_gauge_of_readiness_becomes_one_on_missing_series(tmp_path, query, corrected):
    (finding,) = check(tmp_path, alert(query)).findings
    assert [change.new for change in finding.changes] == [spelt(each) for each in [corrected] if each]
    assert not corrected or not check(tmp_path, alert(corrected)).findings


@needs_promtool
def test_that_alert_fires_for_a_model_that_is_gone_and_not_for_a_replaced_pod(tmp_path):
    (finding,) = check(tmp_path, alert("nv_model_is_up == 0")).findings
    series = {
        'model="gone",pod="a"': "0+1x10 stale",
        'model="moved",pod="a"': "0+1x10 stale",
        'model="moved",pod="b"': "_x10 0+1x20",
    }
    fired = {"5m": [], "20m": [{"labels": '{model="gone"}', "value": 1}]}
    test = {
        "interval": "1m",
        "input_series": [{"series": spelt(f"@N{{{labels}}}"), "values": values} for labels, values in series.items()],
        "promql_expr_test": [
            {"expr": finding.changes[0].new, "eval_time": at, "exp_samples": samples} for at, samples in fired.items()
        ],
    }
    status, output = promtool(tmp_path, {"tests": [test]})
    assert status == 0, output
