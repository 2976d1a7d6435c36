"""Finds queries by the shape of what holds them, so that it does not matter under which keys a chart keeps them."""

import re
from typing import Any

from stallproof.readers.monitoring import scaling
from stallproof.readers.monitoring.dashboards import dashboard_queries, is_dashboard
from stallproof.readers.monitoring.documents import Scalar, load, mapping, text
from stallproof.spec.errors import InputError, LimitError
from stallproof.spec.inputs.monitoring import Consumer, Monitoring, Query, Unread

QUEUE_WORDS = re.compile(r"^(?![ \t]*#).*nv_inference_\w{0,40}queue", re.MULTILINE)
# A key whose value is a query. Text that has one is a document, even inside a ConfigMap's string.
QUERY_KEY = re.compile(
    r"""(?:expr|metricsQuery)(?::\s|\\?":\s*\\?")|type"?:\s*["']?prometheus\b["']?\s*$""", re.MULTILINE
)
# Alert annotations and panel legends have double braces too, but never these words.
HELM_ACTION = re.compile(r"\{\{[^{}\n]{0,200}(?:\.(?:Values|Release|Chart|Files)\b|\b(?:include|toYaml|tpl) )")
_MEAN_IN_NAME = re.compile(
    "mean|per_req|^(?!.*(?:rate|increase|sum|total)).*(?:avg|average|wait|latency)", re.IGNORECASE
)
_MAX_EMBEDDING = 3


class Finder:
    """Adds what one file holds to `found`."""

    def __init__(self, found: Monitoring, file: str) -> None:
        self._found, self._file = found, file
        self._seen: dict[int, object] = {}  # what an alias repeats is read once

    def read(self, source: Scalar, embedding: int = 0) -> None:
        for document in load(source, self._file):
            self._visit(document, "", {}, embedding)

    def _visit(self, node: object, key: object, metadata: dict[str, Any], embedding: int) -> None:
        if id(node) in self._seen:
            return
        self._seen[id(node)] = node
        if isinstance(node, list):
            for item in node:
                self._visit(item, key, metadata, embedding)
        elif isinstance(node, dict):
            metadata = mapping(node, "metadata") if "kind" in node else metadata
            self._recognise(node, key, metadata)
            for inner_key, value in node.items():
                self._visit(value, inner_key, metadata, embedding)
        elif isinstance(node, Scalar) and embedding < _MAX_EMBEDDING and QUERY_KEY.search(node):
            self._read_embedded(node, embedding + 1)

    def _read_embedded(self, source: Scalar, embedding: int) -> None:
        try:
            self.read(source, embedding)
        except LimitError:
            raise
        except InputError as error:
            if QUEUE_WORDS.search(source):
                problem = None if HELM_ACTION.search(source) else error.cause
                self._found.unread.append(Unread(self._file, error.line, problem))

    def _recognise(self, node: dict[str, Any], key: object, metadata: dict[str, Any]) -> None:
        found, file = self._found, self._file
        if text(node, "seriesQuery") and text(node, "metricsQuery"):
            found.adapter_rules.append(scaling.adapter_rule(node, key in ("external", "externalRules"), file))
        elif text(node, "expr") and (text(node, "alert") or text(node, "record")):
            found.queries.append(_rule(node, file))
        elif text(node, "kind") in ("ServiceMonitor", "PodMonitor"):
            found.monitors += scaling.monitors(node, file)
        elif is_dashboard(node):
            found.queries += dashboard_queries(node, file)
            self._seen |= {id(node[part]): node[part] for part in ("panels", "rows", "targets") if part in node}
        else:
            found.queries += scaling.keda_queries(node, text(metadata, "name"), file)
            found.autoscalers += scaling.autoscalers(node, str(text(metadata, "namespace")) or None, file)


def _rule(rule: dict[str, Any], file: str) -> Query:
    expr, record = text(rule, "expr"), text(rule, "record")
    if not record:
        return Query(Consumer.ALERT, str(text(rule, "alert")), str(expr), file, expr.line)
    labels = {str(name): str(text(rule, "labels", name)) for name in mapping(rule, "labels")}
    return Query(
        Consumer.RECORD, str(record), str(expr), file, expr.line, bool(_MEAN_IN_NAME.search(record)), labels=labels
    )
