"""Files of each kind around a query, and promtool."""

import json
import shutil
import subprocess

import pytest

from stallproof.checks.queries.run import check_queries
from stallproof.readers.monitoring.discover import read_monitoring
from stallproof.spec.results.findings import Level

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
SHORT_NAMES = {
    "@Q": "nv_inference_queue_duration_us",
    "@N": "nv_inference_request_success",
    "@": "nv_inference_",
    "{LM}": "{<<.LabelMatchers>>}",
    "(GB)": "(<<.GroupBy>>)",
}


def spelt(text):
    for short, name in SHORT_NAMES.items():
        text = text.replace(short, name)
    return text


def adapter(query, series='@Q{namespace!="",pod!=""}', namespace=None, **rule):
    metric = {"type": "Pods", "pods": {"metric": {"name": "wait"}, "target": {"averageValue": "50"}}}
    rule = {"resources": {"template": "<<.Resource>>"}, "name": {"as": "wait"}} | rule
    return {
        "hpa": {"kind": "HorizontalPodAutoscaler", "metadata": {"namespace": namespace}, "spec": {"metrics": [metric]}},
        "rules": {"custom": [{"seriesQuery": series, "metricsQuery": query, **rule}]},
    }


def keda(query, metric_type="Value"):
    trigger = {"type": "prometheus", "metricType": metric_type, "metadata": {"query": query, "threshold": "100"}}
    return {"kind": "ScaledObject", "spec": {"maxReplicaCount": 10, "triggers": [trigger]}}


def alert(query, **records):
    recorded = [{"record": name, "expr": expr} for name, expr in records.items()]
    return {"groups": [{"name": "triton", "rules": [*recorded, {"alert": "Slow", "expr": query}]}]}


def panel(query, title="Queue wait", variables=(), **more):
    return {"templating": {"list": variables}, "panels": [{"title": title, "targets": [{"expr": query}], **more}]}


def check_files(*files, named=True, ensembles=None):
    monitoring = read_monitoring(files, files if named else ())
    return check_queries(monitoring, ensembles or (), has_repository=ensembles is not None)


def check(folder, document, **options):
    """`document` is YAML text, or data to write as JSON."""
    file = folder / ("file.yaml" if isinstance(document, str) else "file.json")
    file.write_text(spelt(document if isinstance(document, str) else json.dumps(document, indent=1)))
    return check_files(file, **options)


def faults(results):
    assert not results.undecided
    return {finding.rule for finding in results.findings if finding.level is not Level.NOTE}


def promtool(folder, document):
    file = folder / "test.yaml"
    file.write_text(json.dumps(document))
    done = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr
