"""The queries of a Grafana dashboard."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from stallproof.readers.monitoring.documents import Scalar, items, mapping, text
from stallproof.spec.inputs.monitoring import Consumer, Query, Variable

# Undivided queue time is a signal in its own right: per second, it is the mean length of the queue.
_OTHER_QUANTITY = re.compile(
    r"per sec|/ ?s(ec)?\b|\brate\b|depth|length|size|concurren|little|occupan|backlog|pressure|saturat|queue load"
    r"|requests (in|waiting)|(queued|waiting) requests|cumulative|accumulated|total|since|lifetime",
    re.IGNORECASE,
)
_PER_REQUEST = re.compile(r"per[ -](request|inference)|/ ?req", re.IGNORECASE)
_V2_VARIABLES = {
    "ConstantVariable": "constant",
    "CustomVariable": "custom",
    "IntervalVariable": "interval",
    "TextVariable": "textbox",
}


def is_dashboard(node: dict[str, Any]) -> bool:
    return bool(items(node, "panels") or items(node, "rows") or items(node, "targets")) and "kind" not in node


def is_v2_dashboard(node: dict[str, Any]) -> bool:
    """The `spec` of a dashboard in Grafana's second schema."""
    return any(text(element, "kind") == "Panel" for element in mapping(node, "elements").values())


def in_classic_schema(spec: dict[str, Any]) -> dict[str, Any]:
    """A v2 dashboard in the first schema, as far as its queries go."""
    repeats = dict(_repeats(mapping(spec, "layout"), ()))
    panels = []
    for name, element in mapping(spec, "elements").items():
        data = mapping(element, "spec", "data", "spec")
        panel = {
            "title": text(element, "spec", "title"),
            "interval": text(data, "queryOptions", "interval"),
            "transformations": [
                {"id": text(step, "spec", "id") or text(step, "group") or text(step, "kind")}
                for step in items(data, "transformations")
            ],
            "targets": [
                mapping(query, "spec", "query", "spec") | {"hide": text(query, "spec", "hidden")}
                for query in items(data, "queries")
            ],
        }
        for variable in repeats.get(name, ()):
            panel = {"repeat": variable, "panels": [panel]}
        panels.append(panel)
    variables = [
        mapping(entry, "spec") | {"type": Scalar(_V2_VARIABLES.get(text(entry, "kind"), "query"))}
        for entry in items(spec, "variables")
    ]
    return {"panels": panels, "templating": {"list": variables}}


def _repeats(node: object, around: tuple[Scalar, ...]) -> Iterator[tuple[str, tuple[Scalar, ...]]]:
    """Each element of a v2 layout, with the variables by which it and the rows and tabs around it are repeated."""
    if variable := text(node, "repeat", "value"):
        around = (*around, variable)
    if name := text(node, "element", "name"):
        yield name, around
    for inner in node if isinstance(node, list) else mapping(node).values():
        yield from _repeats(inner, around)


def dashboard_queries(dashboard: dict[str, Any], file: str) -> Iterator[Query]:
    variables = {str(text(entry, "name")): _variable(entry) for entry in items(dashboard, "templating", "list")}
    return _panel_queries(dashboard, variables, file)


def _variable(entry: object) -> Variable:
    chosen = [text(entry, "current", "value"), *items(entry, "current", "value")]
    if text(entry, "type") in ("constant", "custom", "interval", "textbox"):
        chosen += [option.rpartition(" : ")[2].strip() for option in text(entry, "query").split(",")]
    usable = (value for value in chosen if isinstance(value, str) and value and not value.startswith("$__"))
    several = "true" in (text(entry, "multi"), text(entry, "includeAll"))
    return Variable(str(next(usable, text(entry, "name"))), str(text(entry, "allValue") or ".*") if several else None)


def _repeated(variables: Mapping[str, Variable], name: str) -> Mapping[str, Variable]:
    """In each copy of a repeated row or panel, the variable has one value."""
    return {**variables, name: Variable(variables[name].value)} if name in variables else variables


def _panel_queries(panel: object, variables: Mapping[str, Variable], file: str) -> Iterator[Query]:
    variables = _repeated(variables, text(panel, "repeat"))
    targets = items(panel, "targets")
    # Grafana can divide one target by another, which makes each a building block.
    combined = any(text(step, "id") == "calculateField" for step in items(panel, "transformations")) or any(
        text(target, "expression") for target in targets
    )
    for target in targets:
        expr = text(target, "expr")
        if expr and (combined or text(target, "hide") != "true"):
            title = text(panel, "title") or Scalar("untitled")
            caption = f"{title} {text(target, 'legendFormat')}"
            a_wait = not combined and bool(_PER_REQUEST.search(caption) or not _OTHER_QUANTITY.search(caption))
            step = str(text(target, "interval") or text(panel, "interval")).removeprefix(">") or None
            yield Query(
                Consumer.PANEL, str(title), str(expr), file, expr.line, a_wait, variables=variables, min_step=step
            )
    in_row = variables
    for inner in [*items(panel, "rows"), *items(panel, "panels")]:
        if text(inner, "type") == "row":  # the panels of an open row follow it
            in_row = _repeated(variables, text(inner, "repeat"))
        yield from _panel_queries(mapping(inner), in_row, file)
