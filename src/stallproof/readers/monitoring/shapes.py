"""Finds queries by the shape of what holds them, so that it does not matter under which keys a chart keeps them."""

import re
from typing import Any

from stallproof.readers.monitoring import scaling
from stallproof.readers.monitoring.dashboards import dashboard_queries, in_classic_schema, is_dashboard, is_v2_dashboard
from stallproof.readers.monitoring.documents import Scalar, items, load, mapping, text
from stallproof.readers.monitoring.own_keys import TRITON_QUERY, own_key_query
from stallproof.readers.monitoring.scraping import read_intervals
from stallproof.spec.errors import InputError, LimitError
from stallproof.spec.inputs.monitoring import Consumer, Monitoring, Obstacle, Query, Unread

_QUEUE_COUNTER = re.compile(r"^(?![ \t]*#).*nv_inference_\w{0,40}queue", re.MULTILINE)
# A key whose value is a query. Text that has one is a document, even inside a ConfigMap's string.
QUERY_KEY = re.compile(
    r"""(?:expr|metricsQuery)(?::\s|\\?":\s*\\?")|type"?:\s*["']?prometheus\b["']?\s*$""", re.MULTILINE
)
# Alert annotations and panel legends have double braces too, but never these words.
HELM_ACTION = re.compile(r"\{\{[^{}\n]{0,200}(?:\.(?:Values|Release|Chart|Files)\b|\b(?:include|toYaml|tpl) )")
_MEAN_IN_NAME = re.compile(
    "mean|per_req|^(?!.*(?:rate|increase|sum|total)).*(?:avg|average|wait|latency)", re.IGNORECASE
)
_TELLING_WORD = re.compile("nv_|scrape_configs|timeInterval")
_KEY_LINE = re.compile(r"""\A(?:\s*(?:#.*|---)\n)*[\s{\[-]*["']?[\w.-]+["']?:\s""")
_MAX_EMBEDDING = 3


class Finder:
    """Adds what one file holds to `found`."""

    def __init__(self, found: Monitoring, file: str) -> None:
        self._found, self._file = found, file
        self._seen: dict[int, object] = {}  # what an alias repeats, or a known shape has taken, is not read again
        self._under_own_keys: dict[int, Query] = {}  # held back, since an alias may put one in a known shape later

    def read(self, source: Scalar, embedding: int = 0) -> None:
        for document in load(source, self._file):
            self._visit(document, (), {}, {}, embedding)
        if not embedding:
            self._found.queries += self._under_own_keys.values()

    def _visit(
        self, node: object, keys: tuple[str, ...], holder: dict[str, Any], metadata: dict[str, Any], embedding: int
    ) -> None:
        """`keys` lead to the node, `holder` is the nearest mapping around it, and `metadata` that of its resource."""
        if id(node) in self._seen:
            return
        self._seen[id(node)] = node
        if isinstance(node, list):
            for item in node:
                self._visit(item, keys, holder, metadata, embedding)
        elif isinstance(node, dict):
            metadata = mapping(node, "metadata") if "kind" in node else metadata
            self._recognise(node, keys, metadata)
            for key, value in node.items():
                self._visit(value, (*keys, str(key)), node, metadata, embedding)
        elif isinstance(node, Scalar):
            if embedding < _MAX_EMBEDDING and _is_a_document(node):
                self._read_embedded(node, embedding + 1)
            elif "nv_" in node and (query := own_key_query(node, keys, holder, self._file)):
                self._under_own_keys[id(node)] = query

    def _read_embedded(self, source: Scalar, embedding: int) -> None:
        try:
            self.read(source, embedding)
        except LimitError:
            raise
        except InputError as error:
            if has_triton_query(source):
                obstacle = Obstacle.HELM_TEMPLATE if HELM_ACTION.search(source) else Obstacle.BROKEN
                self._found.unread.append(Unread(self._file, error.line, obstacle, error.cause))

    def _recognise(self, node: dict[str, Any], keys: tuple[str, ...], metadata: dict[str, Any]) -> None:
        found, file = self._found, self._file
        if text(node, "seriesQuery") and text(node, "metricsQuery"):
            external = keys[-1:] in (("external",), ("externalRules",))
            found.adapter_rules.append(scaling.adapter_rule(node, external, file))
            self._take(node, *node)
        elif text(node, "expr") and (text(node, "alert") or text(node, "record")):
            found.queries.append(_rule(node, file))
            self._take(node, *node)
        elif is_dashboard(node):
            found.queries += dashboard_queries(node, file)
            self._take(node, "panels", "rows", "targets", "templating")
        elif is_v2_dashboard(node):
            found.queries += dashboard_queries(in_classic_schema(node), file)
            self._take(node, "elements", "variables")
        elif "promql_expr_test" in node or "alert_rule_test" in node:
            self._take(node, *node)  # a test for promtool, whose queries nothing acts on
        else:
            read_intervals(node, keys, file, found)
            found.autoscalers += scaling.autoscalers(node, str(text(metadata, "namespace")) or None, file)
            found.queries += scaling.keda_queries(node, text(metadata, "name"), file)
            for trigger in items(node, "triggers"):
                if text(trigger, "type") == "prometheus":
                    self._take(mapping(trigger, "metadata"), "query")

    def _take(self, node: dict[str, Any], *keys: str) -> None:
        for taken in (node[key] for key in keys if key in node):
            self._seen[id(taken)] = taken
            self._under_own_keys.pop(id(taken), None)


def has_triton_query(source: str) -> re.Match[str] | None:
    """For text that cannot be parsed."""
    return (TRITON_QUERY.search(source) or _QUEUE_COUNTER.search(source)) if "nv_" in source else None


def _is_a_document(value: str) -> bool:
    return bool(QUERY_KEY.search(value) or (_TELLING_WORD.search(value) and _KEY_LINE.search(value)))


def _rule(rule: dict[str, Any], file: str) -> Query:
    expr, record = text(rule, "expr"), text(rule, "record")
    if not record:
        return Query(Consumer.ALERT, str(text(rule, "alert")), str(expr), file, expr.line)
    labels = {str(name): str(text(rule, "labels", name)) for name in mapping(rule, "labels")}
    return Query(
        Consumer.RECORD, str(record), str(expr), file, expr.line, bool(_MEAN_IN_NAME.search(record)), labels=labels
    )
