"""SARIF 2.1.0, for code-scanning services."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import PurePath
from urllib.parse import quote

from stallproof.reports.document.blocks import Trace
from stallproof.reports.document.cases import Case, Standing
from stallproof.reports.document.fields import Json
from stallproof.reports.document.trace_rows import Row, TraceRows
from stallproof.reports.document.view import View
from stallproof.reports.document.wait_order import wait_graph
from stallproof.reports.document.words import visible, visible_lines
from stallproof.reports.formats.json import FORMAT_VERSION, dumps
from stallproof.reports.formats.text.terminal import blocks_text
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.edits import TextEdit

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
KINDS = {
    Standing.HOLDS: "pass",
    Standing.FAULT: "fail",
    Standing.UNDECIDED: "open",
    Standing.NOT_MODELLED: "notApplicable",
    Standing.REMARK: "informational",
}


def render(view: View) -> str:
    judged = view.suite()
    cases, notes = list(judged.cases), []
    if judged.opens_alerts:
        # Code scanning opens an alert for each result, whatever its kind, so only what needs action is one.
        # It ignores SARIF's `suppressions` too.
        cases = [case for case in judged.cases if case.needs_action]
        notes = [case for case in judged.cases if case.status is Standing.NOT_MODELLED]
    rule_ids = list(dict.fromkeys(case.id for case in cases))
    notifications = [
        *({"level": "warning", "message": _message(warning)} for warning in judged.warnings),
        *({"level": "note", "message": _message(f"Not modelled: {n.name}: {n.message}")} for n in notes),
    ]
    run = {
        "tool": {"driver": _driver([_rule(rule_id, judged.entries.get(rule_id)) for rule_id in rule_ids])},
        "invocations": [
            {"executionSuccessful": True, "exitCode": view.exit_code, "toolExecutionNotifications": notifications}
        ],
        "columnKind": "unicodeCodePoints",
        "results": [_result(case, mark) for case, mark in zip(cases, _fingerprints(cases), strict=True)],
        "properties": {"format_version": FORMAT_VERSION, "command": view.command, "assumed": visible(judged.assumed)},
    }
    return dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]})


def _driver(rules: list[Json]) -> Json:
    driver: Json = {"name": "stallproof"}
    with suppress(PackageNotFoundError):  # a checkout that is run in place has no version
        driver["version"] = version("stallproof")
    return driver | {"rules": rules}


def _message(text: str) -> Json:
    """SARIF reads `[text](target)` as a link, unless its brackets are escaped."""
    shown = visible_lines(text)
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", shown) if "](" in shown else shown}


def _rule(rule_id: str, entry: Entry | None) -> Json:
    if entry is None:
        return {"id": rule_id}
    return {
        "id": rule_id,
        "shortDescription": {"text": entry.summary},
        "fullDescription": {"text": entry.cause},
        "help": {"text": f"Cause: {entry.cause}\n\nSymptom: {entry.symptom}\n\nCure: {entry.cure}"},
        "defaultConfiguration": {"level": (entry.level or "error")},
    }


def _fingerprints(cases: Sequence[Case]) -> Iterator[str]:
    """They hold no line number, so an alert outlives an edit above it."""
    seen: Counter[str] = Counter()
    for case in cases:
        digest = hashlib.sha256(ascii((case.id, case.name, case.file, case.models, case.subject)).encode()).hexdigest()
        seen[digest] += 1
        yield f"{digest[:32]}:{seen[digest]}"


def _result(case: Case, fingerprint: str) -> Json:
    traces = [TraceRows(block) for block in case.evidence if isinstance(block, Trace)]
    parts = [
        case.message,
        blocks_text([block for block in case.evidence if not isinstance(block, Trace)]).rstrip(),
        *(line for told in traces for line in wait_graph(told.waits).lines()),
        case.fix and f"{case.fix_label}: {case.fix}",
    ]
    result: Json = {
        "ruleId": case.id,
        "kind": KINDS[case.status],
        "level": case.level.value if case.status is Standing.FAULT else "none",
        "message": _message("\n".join(filter(None, parts))),
        "locations": [_place(case) | {"logicalLocations": _names(case)}],
        "partialFingerprints": {"stallproof/v1": fingerprint},
    }
    if flows := [steps for told in traces if (steps := list(_flow(told, case)))]:
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]} for steps in flows]
    if case.edits:
        result["fixes"] = [{"description": _message(case.edit_words), "artifactChanges": list(_changes(case.edits))}]
    return result


def _changes(edits: Sequence[TextEdit]) -> Iterator[Json]:
    for file in dict.fromkeys(edit.file for edit in edits):
        replacements = [_replacement(edit) for edit in edits if edit.file == file]
        yield {"artifactLocation": {"uri": _uri(file)}, "replacements": replacements}


def _replacement(edit: TextEdit) -> Json:
    """A region ends before its last column, so one that takes in a line's end stops at the next line's start."""
    *whole_lines, rest = edit.old.split("\n")
    end = {"endLine": edit.line + len(whole_lines), "endColumn": len(rest) + 1}
    return {"deletedRegion": {"startLine": edit.line, "startColumn": 1, **end}, "insertedContent": {"text": edit.new}}


def _names(case: Case) -> list[Json]:
    return [{"name": name} for name in dict.fromkeys(map(visible, case.models or [case.name]))]


def _place(case: Case) -> Json:
    if not case.file:
        return {}
    region = {"region": {"startLine": case.line}} if case.line else {}
    return {"physicalLocation": {"artifactLocation": {"uri": _uri(case.file)}, **region}}


def _uri(file: str) -> str:
    path = PurePath(file)
    try:
        return path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    except UnicodeEncodeError:
        return quote(visible(path.as_posix()))


def _flow(told: TraceRows, case: Case) -> Iterator[Json]:
    for row in told.rows():
        text = f"{row.last.thread}: {row.text}" if isinstance(row, Row) else row.text
        marked = isinstance(row, Row) and told.marked in row.indices
        if told.shows_count and isinstance(row, Row):
            text += f" ({told.count_text(row.last)})"
        location = _place(case) | {"message": _message(visible(text))}
        yield {"location": location, "importance": "essential" if marked else "important"}
