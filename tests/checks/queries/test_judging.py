import json

import pytest

from stallproof.checks.queries.promql.parsing import parse
from tests.checks.queries.spellings import CORRECT, FAULTY, MEAN
from tests.checks.queries.support import adapter, alert, check, check_files, faults, keda, panel, spelt
from tests.support import DATA, ROOT, cli_json

POOLED = "sum by (GB) (increase(@Q{LM}[30s])) / clamp_min(sum by (GB) (increase(@N{LM}[30s])), 1)"
CHART = "avg by (GB) (delta(@Q{LM}[30s]) / (1 + delta(@N{LM}[30s])))"


def only(results, rule):
    (finding,) = (finding for finding in results.findings if finding.rule == rule)
    return finding


@pytest.mark.parametrize("folder", sorted((DATA / "queries").iterdir()), ids=lambda folder: folder.name)
def test_a_case_has_its_faults_and_no_others(folder):
    wanted = json.loads((folder / "case.json").read_text())
    found = faults(check_files(*(file for file in sorted(folder.iterdir()) if file.name != "case.json")))
    assert set(wanted["faults"]) <= found <= {*wanted["faults"], *wanted["may"]}


@pytest.mark.parametrize(("consumer", "query"), CORRECT, ids=[query for _, query in CORRECT])
def test_a_correct_query_or_another_signal_raises_no_alarm(tmp_path, consumer, query):
    assert faults(check(tmp_path, consumer(query))) == set()


@pytest.mark.parametrize(("consumer", "query", "expected"), FAULTY, ids=[query for _, query, _ in FAULTY])
def test_a_faulty_query_is_named_and_its_correction_passes(tmp_path, consumer, query, expected):
    results = check(tmp_path, consumer(query), ensembles=())
    assert faults(results) == expected
    for corrected in {finding.counterexample.corrected for finding in results.findings}:
        assert "nv_inference_queue" in corrected or "<<.Series>>" in corrected
        assert faults(check(tmp_path, consumer(corrected))) == set()


def test_the_counterexample_gives_the_replicas_chosen_and_needed(tmp_path):
    shown = only(check(tmp_path, adapter(CHART)), "idle-model-dilution").counterexample
    assert [(flow.requests, flow.wait_us) for flow in shown.traffic] == [(100, 100), (0, 0)]
    assert (shown.true_wait, shown.unit, shown.reported) == (100, "us", (pytest.approx(49.505, abs=0.001),))
    assert (shown.replicas.current, shown.replicas.chosen, shown.replicas.needed) == (1, 1, 2)


def test_traffic_shrinks_to_one_request(tmp_path):
    results = check(tmp_path, keda("avg(increase(@Q[5m]) / clamp_min(increase(@N[5m]), 1))"))
    assert [flow.requests for flow in only(results, "idle-model-dilution").counterexample.traffic] == [1, 0]


def test_the_correction_keeps_the_adapter_template(tmp_path):
    finding = only(check(tmp_path, adapter(CHART)), "denominator-offset")
    assert f"\n  {spelt(POOLED)}\n" in finding.fix
    assert "stallproof alerts" in finding.fix


def test_the_correction_keeps_variables_labels_window_and_unit(tmp_path):
    selection = '{job="triton",model=~"${model:regex}"}[$__rate_interval]'
    query = f"sum by (model) (rate(@Q{selection})) / (1 + sum by (model) (rate(@N{selection}))) * 0.001"
    corrected = only(check(tmp_path, panel(query)), "denominator-offset").counterexample.corrected
    assert corrected == spelt(
        f"sum by (model) (increase(@Q{selection})) / clamp_min(sum by (model) (increase(@N{selection})), 1) / 1000"
    )


def test_the_correction_keeps_an_alerts_threshold_and_conditions(tmp_path):
    results = check(tmp_path, alert("max(rate(@Q[1m]) / (1 + rate(@N[1m]))) > 5000 and on () busy > 1"))
    corrected = only(results, "denominator-offset").counterexample.corrected
    assert parse(corrected) == parse(
        spelt("max(increase(@Q[1m]) / clamp_min(increase(@N[1m]), 1)) > 5000 and on () busy > 1")
    )


def test_a_misspelt_name_gives_the_unit_of_the_correction(tmp_path):
    results = check(tmp_path, alert("sum(rate(@queue_duration_ms[5m])) / sum(rate(@N[5m])) > 250"))
    assert only(results, "unknown-metric").counterexample.corrected.endswith("/ 1000 > 250")


@pytest.mark.parametrize(
    ("document", "rule", "level"),
    [
        (adapter(CHART), "idle-model-dilution", "error"),
        (adapter(CHART), "denominator-offset", "error"),
        (adapter(CHART), "counter-reset", "warning"),
        (keda("avg(sum by (pod) (rate(@Q[1m])) / (sum by (pod) (rate(@N[1m])) > 0))"), "idle-model-dilution", "note"),
        (keda("sum(increase(@Q[10m])) / (1 + sum(increase(@N[10m])))"), "denominator-offset", "warning"),
        (alert(f"avg({MEAN}) > 5"), "idle-model-nan", "warning"),
        (adapter(POOLED, '@Q{namespace="a"}'), "namespace-pinned", "warning"),
        (adapter(POOLED, '@Q{namespace=~"a|b"}', namespace="c"), "namespace-pinned", "error"),
    ],
)
def test_an_error_misleads_an_autoscaler_in_ordinary_traffic(tmp_path, document, rule, level):
    assert only(check(tmp_path, document), rule).level == level


@pytest.mark.parametrize(
    "document", [adapter(POOLED, '@Q{namespace="a"}', namespace="a"), adapter(POOLED, '@Q{namespace!="kube-system"}')]
)
def test_a_namespace_that_holds_the_hpa_is_no_pin(tmp_path, document):
    assert faults(check(tmp_path, document)) == set()


def test_a_namespace_in_the_metrics_query_is_a_pin(tmp_path):
    query = POOLED.replace("{LM}", '{namespace="a",<<.LabelMatchers>>}')
    results = check(tmp_path, adapter(query, namespace="b"))
    assert faults(results) == {"namespace-pinned"}
    assert only(results, "namespace-pinned").counterexample.corrected == spelt(POOLED)


def test_a_misspelt_series_query_is_never_discovered(tmp_path):
    results = check(tmp_path, adapter(POOLED, '@queue_duration{pod!=""}'))
    assert only(results, "unknown-metric").counterexample.corrected == spelt('@Q{pod!=""}')


@pytest.mark.parametrize(("labels", "expected"), [("namespace, pod", set()), ("pod", {"no-result"})])
def test_the_adapter_reads_a_recorded_series_by_its_labels(tmp_path, labels, expected):
    rules = alert("up == 0", **{"pod:wait": f"sum by ({labels}) (rate(@Q[1m])) / sum by ({labels}) (rate(@N[1m]))"})
    assert faults(check(tmp_path, rules | adapter("max(<<.Series>>{LM}) by (GB)", 'pod:wait{pod!=""}'))) == expected


def test_an_ensemble_is_a_fault_only_where_the_repository_has_one(tmp_path):
    assert only(check(tmp_path, adapter(POOLED)), "ensemble-dilution").level == "note"
    assert check(tmp_path, adapter(POOLED), ensembles=()).findings == ()
    finding = only(check(tmp_path, adapter(POOLED), ensembles=("ocr.v2",)), "ensemble-dilution")
    assert (finding.level, finding.models) == ("error", ("ocr.v2",))
    assert finding.counterexample.reported[0] / finding.counterexample.true_wait == pytest.approx(0.501)
    assert check(tmp_path, adapter(finding.counterexample.corrected), ensembles=("ocr.v2",)).findings == ()


def test_a_recording_rule_that_nothing_reads_is_judged_only_as_a_mean(tmp_path):
    assert faults(check(tmp_path, alert("up == 0", part="rate(@Q[1m])"))) == set()
    assert faults(check(tmp_path, alert("up == 0", wait="rate(@Q[1m]) / (1 + rate(@N[1m]))"))) == {"denominator-offset"}


@pytest.mark.parametrize(
    "document",
    [
        alert(f"predict_linear(({MEAN})[1h:], 600) > 5"),
        alert("holt_winters(@Q[1h], 0.5, 0.5) > 5"),
        alert("rate(@Q[1m]) / rate(http_requests_total[1m]) > 5"),
        alert("rate(@Q[1m] > 5"),
        alert("a > 5", a="b + rate(@Q[1m])", b="a"),
        alert("(" * 20_000 + "@Q" + ")" * 20_000),
        alert("r12 > 5", r0=MEAN, **{f"r{n + 1}": f"r{n} + r{n}" for n in range(12)}),
        adapter("sum(rate(@Q{<<range .GroupBySlice>>}[1m]))"),
        panel("rate(@Q[$undeclared]) / rate(@N[$undeclared])"),
    ],
)
def test_what_cannot_be_evaluated_is_undecided(tmp_path, document):
    results = check(tmp_path, document)
    assert results.findings == ()
    assert [item.id.partition(":")[0] for item in results.undecided] == ["unsupported-query"]


def test_the_example_fails_and_its_cure_passes():
    status, report = cli_json("check", ROOT / "examples" / "autoscaler")
    assert (status, [finding["rule"] for finding in report["findings"]]) == (1, ["idle-model-dilution"])
    status, report = cli_json("check", ROOT / "examples" / "autoscaler.fixed")
    assert (status, report["findings"]) == (0, [])


@pytest.mark.parametrize("query", ["rate(@Q[1m:])", "rate(@Q[65s:1m])", "rate(sum(@Q)[1m:1m]) / rate(sum(@N)[1m:1m])"])
def test_a_subquery_of_one_step_is_blamed_on_its_window(tmp_path, query):
    finding = only(check(tmp_path, keda(query), ensembles=()), "window-too-short")
    assert "step of 1m" in finding.message
    assert faults(check(tmp_path, keda(finding.counterexample.corrected))) == set()
