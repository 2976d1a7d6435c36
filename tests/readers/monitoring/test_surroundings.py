"""Intervals, Grafana's second schema, and queries in places that no known tool defines."""

import json

import pytest

from tests.checks.queries.support import alert, check, check_files, faults, panel, spelt

SHORT = {"window-too-short"}
MONITOR = "kind: ServiceMonitor\nmetadata: {name: triton}\nspec:\n  endpoints:\n  - port: metrics\n"
TEMPLATE = MONITOR.replace("{name: triton}", "\n  name: {{ .Release.Name }}")
JOB = "scrape_configs:\n- job_name: serving\n  static_configs: [{targets: ['host:8002']}]\n"
BY_EXECUTIONS = "sum(increase(@Q[1m])) / clamp_min(sum(increase(@exec_count[1m])), 1)"


def mean(window):
    return f"rate(@Q[{window}]) / rate(@N[{window}])"


def check_tree(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(spelt(content if isinstance(content, str) else json.dumps(content)))
    return check_files(*(folder / name for name in files), named=False, ensembles=())


@pytest.mark.parametrize(
    ("files", "interval"),
    [
        ({}, "15s"),
        ({"m.yaml": MONITOR}, "30s"),
        ({"m.yaml": MONITOR, "p.yaml": "kind: Prometheus\nspec: {scrapeInterval: 10s}"}, "10s"),
        ({"m.yaml": MONITOR, "values.yaml": "prometheus: {prometheusSpec: {scrapeInterval: 20s}}"}, "20s"),
        ({"templates/m.yaml": TEMPLATE}, "30s"),
        ({"templates/m.yaml": TEMPLATE + "    interval: {{ .Values.every }}\n"}, "15s"),
        ({"values.yaml": "serviceMonitor: {enabled: true, interval: 45s}"}, "45s"),
        ({"values.yaml": "serviceMonitor: {enabled: false, interval: 45s}"}, "15s"),
        ({"prometheus.yml": JOB}, "1m"),
        ({"prometheus.yml": "global: {scrape_interval: 5s}\n" + JOB}, "5s"),
        ({"prometheus.yml": JOB + "  scrape_interval: 40s\n- {job_name: web, scrape_interval: 1s}"}, "40s"),
        ({"cm.yaml": {"kind": "ConfigMap", "data": {"prometheus.yml": JOB}}}, "1m"),
    ],
)
def test_the_scrape_interval(tmp_path, files, interval):
    results = check_tree(tmp_path, {"rules.json": alert(f"{mean('5m')} > 5"), **files})
    assert results.notes[0].startswith(f"Triton is scraped every {interval},")


@pytest.mark.parametrize(
    ("more", "files", "expected"),
    [
        ({}, {}, SHORT),
        ({"interval": "1m"}, {}, set()),
        ({"interval": "$unknown"}, {}, set()),
        ({"targets": [{"expr": mean("$__rate_interval"), "interval": ">30s"}]}, {}, set()),
        ({}, {"source.yaml": "datasources:\n- {type: prometheus, jsonData: {timeInterval: 60s}}"}, set()),
    ],
)
def test_the_rate_interval_follows_grafanas_step(tmp_path, more, files, expected):
    board = panel(mean("$__rate_interval"), **more)
    assert faults(check_tree(tmp_path, {"board.json": board, "prometheus.yml": JOB, **files})) == expected


def v2(query, hidden=False, repeat=None):
    queries = [{"kind": "PanelQuery", "spec": {"hidden": hidden, "query": {"spec": {"expr": query}}}}]
    element = {"kind": "Panel", "spec": {"title": "Wait", "data": {"spec": {"queries": queries}}}}
    item = {"spec": {"element": {"name": "p"}, "repeat": {"mode": "variable", "value": repeat}}}
    variable = {"name": "model", "multi": True, "query": {"spec": {"query": "label_values(@count{a='b'}, model)"}}}
    spec = {
        "elements": {"p": element},
        "layout": {"kind": "GridLayout", "spec": {"items": [item]}},
        "variables": [{"kind": "QueryVariable", "spec": variable}],
    }
    return {"apiVersion": "dashboard.grafana.app/v2beta1", "kind": "Dashboard", "spec": spec}


def test_a_v2_dashboard_is_read_as_a_classic_one(tmp_path):
    query = 'avg(rate(@Q{model=~"$model",pod="a"}[1m]) / (rate(@N{model=~"$model",pod="a"}[1m]) > 0))'
    assert faults(check(tmp_path, v2(query))) == {"idle-model-dilution"}
    assert faults(check(tmp_path, v2(query, repeat="model"))) == set()
    assert check(tmp_path, v2(query, hidden=True)).queries == 0


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (f"autoscaling:\n  signal: {BY_EXECUTIONS}", [("wrong-denominator", "error")]),
        (f"serverLoadMetric: |\n  {BY_EXECUTIONS}", [("wrong-denominator", "warning")]),
        ("keda:\n  query: sum(rate(@Q[1m]))", [("not-per-request", "error")]),
        ("checks:\n- query: nv_model_is_up", [("unknown-metric", "warning")]),
        ("slo:\n  numerator: sum(rate(@Q[1m]))", []),
        ("- {refId: A, expr: 'sum(rate(@Q[1m]))'}", []),
    ],
)
def test_a_query_under_a_charts_own_keys_is_judged(tmp_path, values, expected):
    results = check_tree(tmp_path, {"values.yaml": values})
    assert [(finding.rule, finding.level) for finding in results.findings] == expected
    assert (results.queries, results.undecided) == (1, ())


@pytest.mark.parametrize(
    "text",
    [
        "note: We scale on rate(@Q[1m]), which is the total wait.",
        "description: rate(@Q[1m])",
        "metricRelabelings:\n- {regex: 'nv_(gpu|inference)_.*', action: keep}",
        "image: nv_triton/server\nenv_name: conv_1[0]",
        "tests:\n- promql_expr_test: [{expr: 'rate(@Q[1m])'}]\n  input_series: [{series: '@Q{model=\"a\"}'}]",
    ],
)
def test_other_text_is_no_query(tmp_path, text):
    results = check_tree(tmp_path, {"values.yaml": text})
    assert (results.findings, results.undecided, results.queries) == ((), (), 0)


@pytest.mark.parametrize(
    ("name", "text", "item"),
    [
        ("templates/_signal.tpl", '{{- define "signal" -}}\n' + BY_EXECUTIONS + "\n{{- end }}", "helm-template"),
        ("templates/rule.yaml", "x: 1\nexpr: nv_gpu_utilization > {{ .Values.most }}", "helm-template"),
        ("values.yaml", "keda:\n  query: sum(@count{release='{{ .Release.Name }}'})", "helm-template"),
        ("board.jsonnet", "{\n  expr: 'rate(@count[1m])' }", "unreadable-queries"),
        ("main.tf", 'resource "a" "b" {\n  query = "nv_gpu_utilization" }', "unreadable-queries"),
        ("values.yaml", "a: 1\nsignal: sum(rate(@count[1m])", "unsupported-query:signal"),
    ],
)
def test_a_query_that_is_skipped_is_undecided(tmp_path, name, text, item):
    results = check_tree(tmp_path, {name: text})
    assert [(each.id, each.line) for each in results.undecided] == [(item, 2)]
    assert results.queries == 0
