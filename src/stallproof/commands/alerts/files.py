"""The rules and their tests, as YAML."""

import io
import textwrap
from collections.abc import Iterator, Mapping

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from stallproof.reports.document.words import listed, visible
from stallproof.spec.results.alerts import AlertsReport, BlindSpot

RULE_FILE, OPERATOR_FILE, TEST_FILE = "triton.rules.yaml", "triton.prometheusrule.yaml", "triton.rules.test.yaml"
OPENING = "# Written by `stallproof alerts`"
GROUP = "triton-stalls"


def rules_text(report: AlertsReport, for_operator: bool) -> str:
    document: Mapping[str, object] = {"groups": groups(report)}
    if for_operator:
        head = {"apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule", "metadata": {"name": GROUP}}
        document = {**head, "spec": document}
    return "".join(f"{line}\n" for line in _comments(report)) + _yaml(document)


def tests_text(report: AlertsReport) -> str:
    document = {"rule_files": [RULE_FILE], "evaluation_interval": "1m", "tests": list(report.tests)}
    return f"{OPENING}. Run with: promtool test rules {TEST_FILE}\n{_yaml(document)}"


def groups(report: AlertsReport) -> list[dict[str, object]]:
    rules = [
        {
            "alert": rule.name,
            "expr": LiteralScalarString(f"{rule.expr}\n"),
            "for": rule.pending_for,
            "labels": dict(rule.labels),
            "annotations": dict(rule.annotations),
        }
        for rule in report.rules
    ]
    return [{"name": GROUP, "rules": rules}]


def blind_spot_text(spot: BlindSpot) -> str:
    models = f" ({listed(spot.models, 8)})" if spot.models else ""
    return f"{spot.rule}{models}: {spot.reason}."


def _comments(report: AlertsReport) -> Iterator[str]:
    def wrapped(text: str) -> list[str]:
        # Helm would act on double braces, even in a comment.
        plain = visible(text).replace("{{", "{ {")
        return textwrap.wrap(plain, 120, initial_indent="# - ", subsequent_indent="#   ")

    yield f"{OPENING}, from the models' configs. Write it again when they change."
    for note in report.notes:
        yield from wrapped(note)
    yield "# These alerts cannot show:"
    for spot in report.blind_spots:
        yield from wrapped(blind_spot_text(spot))


def _yaml(document: Mapping[str, object]) -> str:
    writer, text = YAML(pure=True), io.StringIO()
    writer.width = 2**30
    writer.allow_unicode = False
    writer.representer.ignore_aliases = lambda *_: True
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(document, text)
    return text.getvalue()
