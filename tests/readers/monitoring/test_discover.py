import json
import textwrap

import pytest

from stallproof.readers.monitoring.discover import read_monitoring
from stallproof.spec.errors import MAX_FILE_BYTES, InputError, LimitError
from stallproof.spec.inputs.monitoring import Target
from tests.checks.queries.support import alert, check, check_files, faults, keda, panel, spelt

OFFSET = "sum(rate(@Q[40s])) / (1 + sum(rate(@N[40s])))"
RULES = f"groups:\n- name: triton\n  rules:\n  - alert: Slow\n    expr: {OFFSET} > 5\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


def write(folder, name, text):
    file = folder / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(spelt(text))
    return file


def monitor(name, interval):
    return f"kind: PodMonitor\nmetadata: {{name: {name}}}\nspec:\n  podMetricsEndpoints:\n  - interval: {interval}\n"


def config_map(content):
    return "kind: ConfigMap\ndata:\n  inner: |\n" + textwrap.indent(content, "    ")


@pytest.mark.parametrize(
    "text",
    [
        RULES,
        RULES.replace("\n", "\r\n"),
        "\ufeff" + RULES,
        f"kind: Service\n---\n---\n{RULES}",
        config_map(RULES),
        config_map(json.dumps(panel(OFFSET), indent=2)),
        "additionalPrometheusRulesMap:\n  triton:\n" + textwrap.indent(RULES, "    "),
        f"base: &base\n  expr: {OFFSET} > 5\nrules:\n- <<: *base\n  alert: Slow\n",
        json.dumps({"dashboard": {"rows": [panel(OFFSET)]}}, indent="\t"),
        RULES + "    annotations:\n      summary: '{{ if $value }}slow{{ end }}'\n",
        RULES + "host: '{{ .Release.Name }}.local'\n",
    ],
)
def test_a_query_is_found_at_its_line(tmp_path, text):
    results = check_files(write(tmp_path, "file.yaml", text), named=False, ensembles=())
    line = next(number for number, content in enumerate(text.split("\n"), 1) if OFFSET in content)
    assert [(finding.rule, finding.line) for finding in results.findings] == [("denominator-offset", line)]


def test_a_chain_of_recording_rules_is_followed_across_files(tmp_path):
    files = [
        write(tmp_path, "alerts.json", json.dumps(alert('wait_ms{team="search"} > 5'))),
        write(tmp_path, "ms.yml", "rules:\n- record: wait_ms\n  expr: wait_us / 1000\n  labels: {team: search}"),
        write(tmp_path, "us.yml", f"rules:\n- record: wait_us\n  expr: {OFFSET}"),
    ]
    (finding,) = check_files(*files, named=False, ensembles=()).findings
    assert (finding.rule, finding.counterexample.unit) == ("denominator-offset", "ms")
    assert finding.file.endswith("alerts.json")
    assert "us.yml:3" in finding.message


@pytest.mark.parametrize(
    ("monitors", "too_short"),
    [
        ({"m.yaml": monitor("ranker", "30s")}, True),
        ({"m.yaml": monitor("triton", "1m30s"), "n.yaml": monitor("web", "5s")}, True),
        ({"m.yaml": monitor("triton", "10s"), "n.yaml": monitor("web", "1m")}, False),
        ({"m.yaml": monitor("node-exporter", "1m")}, False),
        ({"m.yaml": monitor("triton", "1m"), "../other/m.yaml": monitor("triton", "5s")}, True),
        ({"templates/m.yaml": monitor("{{ .Release.Name }}", "30s")}, True),
    ],
)
def test_the_scrape_interval_is_that_of_tritons_monitor(tmp_path, monitors, too_short):
    files = [write(tmp_path / "chart", name, text) for name, text in {"rules.yaml": RULES, **monitors}.items()]
    assert ("window-too-short" in faults(check_files(*files, named=False))) == too_short


def test_targets_are_read_with_their_bounds(tmp_path):
    hpa = """
        kind: HorizontalPodAutoscaler
        spec:
          minReplicas: 2
          maxReplicas: 9
          metrics:
          - pods: {metric: {name: wait}, target: {averageValue: 1500m}}
          - external: {metric: {name: all}, target: {averageValue: 2k}}
    """
    files = [write(tmp_path, "hpa.yaml", hpa), write(tmp_path, "keda.json", json.dumps(keda("up", "AverageValue")))]
    found = read_monitoring(files, files)
    assert [scaler.target for scaler in found.autoscalers] == [Target(1.5, 2, 9), Target(2000, 2, 9, shared=True)]
    assert found.queries[0].target == Target(100, 1, 10, shared=True)


@pytest.mark.parametrize(
    "text",
    [
        "{{- if .Values.alerts }}\n" + RULES + "{{- end }}\n",
        "{{- range $team := $teams }}\n" + RULES + "{{- end }}\n",
        RULES.replace("> 5", "> {{ .Values.limit }}"),
        'kind: PrometheusRule\nmetadata:\n  name: {{ include "name" . }}\n' + RULES,
    ],
)
@pytest.mark.parametrize("named", [True, False])
def test_an_unrendered_template_is_undecided(tmp_path, text, named):
    results = check(tmp_path, text, named=named)
    (item,) = results.undecided
    assert (results.findings, item.id) == ((), "helm-template")
    assert "helm template" in item.settle


@pytest.mark.parametrize(
    "text", ["a: [", "kind: Service\nname: {{ .Release.Name }}", BOMB, "[" * 5000, "# @Q\nexpr: [", "\0\1", "- 1\n- 2"]
)
def test_other_files_in_a_tree_are_passed_over(tmp_path, text):
    results = check(tmp_path, text, named=False)
    assert (results.findings, results.undecided, results.warnings) == ((), (), ())


def test_a_file_that_cannot_be_opened_is_a_warning(tmp_path):
    (tmp_path / "rules.yaml").symlink_to("gone")
    (warning,) = check_files(tmp_path / "rules.yaml", named=False).warnings
    assert "rules.yaml: its link is broken" in warning


def test_a_broken_file_with_a_queue_query_is_never_a_pass(tmp_path):
    assert [item.id for item in check(tmp_path, RULES + "  - [", named=False).undecided] == ["unreadable-queries"]
    with pytest.raises(InputError, match=r"file\.yaml:\d+: this is not YAML"):
        check(tmp_path, RULES + "  - [")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (BOMB, "size limit"),
        ("a: " + "[" * 101 + "]" * 101, "nesting limit"),
        ("[" * 101 + "]" * 101, "nesting limit"),
        ("[" * 50_000, "nesting limit"),
        ("a: &a " + "[" * 60 + "]" * 60 + "\nb: " + "[" * 60 + "*a" + "]" * 60, "nesting limit"),
    ],
)
def test_a_named_file_past_a_limit_is_refused(tmp_path, text, limit):
    with pytest.raises(LimitError, match=limit):
        check(tmp_path, text)


def test_a_huge_file_is_refused_only_if_it_names_tritons_metrics(tmp_path):
    padding = " " * MAX_FILE_BYTES
    assert check(tmp_path, "{}" + padding, named=False).queries == 0
    with pytest.raises(LimitError, match="16 MiB"):
        check(tmp_path, RULES + padding, named=False)


@pytest.mark.parametrize("odd", [None, 5, True, "text", [None, 1, []], {"x": []}])
def test_fields_of_another_type_are_no_crash(tmp_path, odd):
    fields = ["name", "resources", "seriesFilters", "templating", "panels", "metrics", "triggers", "labels", "metadata"]
    around = dict.fromkeys(fields, odd)
    documents = [
        around | {"record": "wait", "expr": OFFSET},
        around | {"targets": [odd, {"expr": OFFSET, "hide": False}], "title": odd},
        around | {"seriesQuery": "@Q", "metricsQuery": OFFSET},
        around | {"kind": "ServiceMonitor", "spec": {"endpoints": odd}},
    ]
    assert faults(check(tmp_path, documents)) == {"denominator-offset", "no-result"}
