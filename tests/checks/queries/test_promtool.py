import pytest

from tests.checks.queries.differential import agree, compare
from tests.checks.queries.support import adapter, check, keda, needs_promtool, promtool

pytestmark = needs_promtool
POOLED = "sum by (GB) (rate(@Q{LM}[1m])) / sum by (GB) (rate(@N{LM}[1m]))"
SHOWING = {
    "idle-model-dilution": adapter("avg by (GB) (delta(@Q{LM}[30s]) / (1 + delta(@N{LM}[30s])))"),
    "denominator-offset": keda("sum(rate(@Q[5m])) / (1 + sum(rate(@N[5m]))) / 1000  # ms"),
    "counter-reset": keda("rate(sum(@Q)[2m:15s]) / rate(sum(@N)[2m:15s])"),
    "namespace-pinned": adapter(POOLED, '@Q{namespace="default"}'),
    "window-too-short": keda("sum(rate(@Q[25s])) / sum(rate(@N[25s]))"),
    "low-traffic-clamp": keda("sum(rate(@Q[1m])) / clamp_min(sum(rate(@N[1m])), 1) / 1e6"),
    "wrong-denominator": keda("sum(rate(@Q[1m])) / sum(rate(@exec_count[1m]))"),
    "not-per-request": adapter("sum by (GB) (@Q{LM})"),
    "unknown-metric": keda("sum(rate(@queue_duration_ms[1m])) / sum(rate(@N[1m]))"),
    "multiple-series": adapter("rate(@Q{LM}[1m]) / rate(@N{LM}[1m])"),
    "idle-model-nan": keda("avg(rate(@Q[1m]) / rate(@N[1m]))"),
    "ensemble-dilution": adapter(POOLED),
    "lifetime-mean": keda("sum(@Q) / sum(@N)"),
    "no-result": adapter("sum(rate(@Q{LM}[1m])) / sum(rate(@N{LM}[1m]))"),
}


def test_the_evaluator_agrees_with_promtool():
    disagreements, kinds = compare(150, seed=1)
    assert disagreements == []
    assert kinds["with values"] > 75
    assert not agree({(): 1.0}, {(): 1.000001})


@pytest.mark.parametrize("rule", SHOWING)
def test_the_saved_test_fails_on_the_query_and_passes_on_its_correction(tmp_path, rule):
    (shown,) = (finding.counterexample for finding in check(tmp_path, SHOWING[rule]).findings if finding.rule == rule)
    status, output = promtool(tmp_path, shown.promtool_test)
    assert status == 1
    assert "got:" in output

    (test,) = shown.promtool_test["tests"][0]["promql_expr_test"]
    corrected = shown.corrected.replace("<<.LabelMatchers>>", 'pod!=""').replace("<<.GroupBy>>", "pod")
    assert shown.query in test["expr"]
    test["expr"] = test["expr"].replace(shown.query, corrected)
    status, output = promtool(tmp_path, shown.promtool_test)
    assert status == 0, output
