"""JSON. Each field is a promise: docs/reference/reports.md lists them."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from stallproof.reports.views.kinds import Counterexample, Report
from stallproof.spec.inputs.scenario import Observation
from stallproof.spec.results.findings import CheckReport, Finding, Suppressed, Undecided
from stallproof.spec.results.replay import ReplayReport
from stallproof.spec.results.run import Run
from stallproof.spec.results.verdicts import AuditReport, Claim, LockGraph, Result, SourceLocks, VerifyReport

FORMAT_VERSION = 1
Json = dict[str, Any]

_one_line = json.JSONEncoder(allow_nan=False).encode
_CONTAINERS = frozenset({dict, list, tuple})


def render(report: Report) -> str:
    return dumps(document(report))


def dumps(value: object) -> str:
    """Strict JSON with each flat record on one line, which is quicker to read and to write than full indentation."""
    return _laid_out(value, "\n") + "\n"


def _laid_out(value: object, margin: str) -> str:
    inner = margin + "  "
    if isinstance(value, dict) and not _CONTAINERS.isdisjoint(map(type, value.values())):
        members = (f"{inner}{_one_line(key)}: {_laid_out(item, inner)}" for key, item in value.items())
        return f"{{{','.join(members)}{margin}}}"
    if isinstance(value, list | tuple) and not _CONTAINERS.isdisjoint(map(type, value)):
        return f"[{','.join(inner + _laid_out(item, inner) for item in value)}{margin}]"
    return _one_line(value)


def document(report: Report) -> Json:
    match report:
        case CheckReport():
            fields = _check(report)
        case VerifyReport():
            fields = _verify(report)
        case Run():
            fields = _simulate(report)
        case ReplayReport():
            fields = _replay(report)
        case AuditReport():
            fields = _audit(report)
    return {"format_version": FORMAT_VERSION, **fields}


def _check(report: CheckReport) -> Json:
    return {
        "assumed": asdict(report.assumed),
        "models": {
            name: {"instances": model.instances, "calls": model.calls, "unresolved_calls": model.unresolved_calls}
            for name, model in report.models.items()
        },
        "queries": report.queries,
        "findings": [_finding(finding) for finding in report.findings],
        "undecided": [_undecided(item) for item in report.undecided],
        "not_modelled": [asdict(item) for item in report.not_modelled],
        "suppressed": [_suppressed(entry) for entry in report.suppressed],
        "warnings": report.warnings,
    }


def _finding(finding: Finding) -> Json:
    return {
        "rule": finding.rule,
        "level": finding.level.value,
        "models": finding.models,
        "file": finding.file,
        "line": finding.line,
        "message": finding.message,
        "fix": finding.fix,
        "gpus": finding.gpus,
        "counterexample": _counterexample(finding.counterexample),
    }


def _undecided(item: Undecided) -> Json:
    return {
        "id": item.id,
        "file": item.file,
        "line": item.line,
        "reason": item.reason,
        "settle": item.settle,
        "rules": item.rules,
        "models": item.models,
    }


def _suppressed(entry: Suppressed) -> Json:
    item = entry.item
    return {
        "id": item.rule if isinstance(item, Finding) else item.id,
        "file": item.file,
        "line": item.line,
        "models": item.models,
        "reason": entry.reason,
    }


def _counterexample(example: Counterexample | None) -> Json | None:
    if example is None:
        return None
    if isinstance(example, Run):
        return example.scenario.to_json()
    return {
        "about": example.about,
        "query": example.query,
        "corrected": example.corrected or None,
        "window_s": example.window_s,
        "traffic": [asdict(flow) for flow in example.traffic],
        "unit": example.unit,
        "true_wait": _sample(example.true_wait),
        "reported": [_sample(value) for value in example.reported],
        "replicas": example.replicas and asdict(example.replicas),
    }


def _sample(value: float | None) -> float | str | None:
    """JSON has no NaN or infinity, so these are strings, spelt as Prometheus's API spells them."""
    if value is None or math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"


def _verify(report: VerifyReport) -> Json:
    return {
        "conclusion": report.conclusion,
        "seed": report.seed,
        "stopped": report.stopped,
        "allocator": report.allocator,
        "results": [_result(result) for result in report.results],
    }


def _result(result: Result) -> Json:
    return {
        "property": result.property,
        "engine": result.engine.value,
        "subject": result.subject.value,
        "behaviour": result.behaviour,
        "verdict": result.verdict.value,
        "bound": result.bound,
        "seconds": round(result.seconds, 3),
        "detail": result.detail,
        "assumptions": result.assumptions,
        "reached": result.reached,
        "lock_graph": _lock_graph(result.lock_graph),
        "counterexample": _counterexample(result.counterexample),
    }


def _observed(observed: Mapping[str, Observation]) -> Json:
    return {name: seen.to_json() for name, seen in observed.items()}


def _simulate(run: Run) -> Json:
    fields: Json = {
        "violations": list(dict.fromkeys(violation.property for violation in run.violations)),
        "waits": [asdict(wait) for wait in run.waits],
        "observed": _observed(run.observed),
    }
    if run.query is not None:
        fields["query"] = run.query
        fields["readings"] = [
            asdict(reading) | {"reported": _sample(reading.reported), "true_wait_us": _sample(reading.true_wait_us)}
            for reading in run.readings
        ]
    return fields


def _replay(report: ReplayReport) -> Json:
    return {
        "agrees": report.agrees,
        "conclusion": report.conclusion,
        "server_version": report.server_version,
        "differing": report.differing,
        "leak": report.leak and asdict(report.leak),
        "observed": _observed(report.observed),
        "simulated": _observed(report.simulated.observed),
    }


def _audit(report: AuditReport) -> Json:
    return {
        "claims": [_claim(claim) for claim in report.claims],
        "lock_graph": _lock_graph(report.lock_graph),
        "source": report.source and _source(report.source),
    }


def _claim(claim: Claim) -> Json:
    return {
        "id": claim.id,
        "source": claim.source,
        "claim": claim.claim,
        "verdict": claim.evidence.ruling.value,
        "evidence": claim.evidence.summary,
        "assumptions": claim.evidence.assumptions,
        "counterexample": _counterexample(claim.evidence.counterexample),
    }


def _lock_graph(graph: LockGraph | None) -> Json | None:
    return None if graph is None else asdict(graph)


def _source(source: SourceLocks) -> Json:
    return {
        "directory": source.directory,
        **asdict(source.graph),
        "only_in_source": [asdict(edge) for edge in source.only_in_source],
        "only_in_reference": [asdict(edge) for edge in source.only_in_reference],
        "not_followed": source.not_followed,
    }
