"""Puts recording rules in the place of the names that they record.

A selector on a recorded name becomes the rule's own expression. Its window becomes a subquery, and its offset moves
to the selectors inside. Each of its matchers moves inward for as long as the label passes through unchanged, so that
the generated series get labels that it accepts.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from stallproof.checks.queries.expand.metrics import KINDS, is_about_queue_time, kind_of, names_in
from stallproof.checks.queries.promql.functions import OVER_WINDOW, POINTWISE
from stallproof.checks.queries.promql.parsing import parse
from stallproof.checks.queries.promql.syntax import (
    NAME,
    Aggregate,
    Binary,
    Expr,
    FunctionCall,
    Grouping,
    Matcher,
    Number,
    Selector,
    Subquery,
    Text,
    UnsupportedError,
    children,
    is_scalar,
    literal_pattern,
    map_children,
    map_selectors,
    union,
    walk,
)
from stallproof.spec.errors import MAX_NESTING
from stallproof.spec.inputs.monitoring import EXPORTED, TRITON_PREFIX, Consumer, Query, nearest

MAX_NODES = 2000
MAX_CHAIN = 20
MAX_STEPS = 120  # of a window over a recorded series
_MARK = "matched"
ON_MARK = Grouping((_MARK,))


class RecordingRules:
    """The recording rules that a query in one file can read."""

    def __init__(self, queries: Iterable[Query], file: str, scrape_ms: int) -> None:
        by_name = defaultdict(list)
        for query in queries:
            if query.consumer is Consumer.RECORD and query.name not in EXPORTED:
                by_name[query.name].append(query)
        self.rules = {name: nearest(rules, file) for name, rules in by_name.items()}
        self._scrape_ms = scrape_ms
        self._expanded: dict[str, Expr] = {}

    def names_behind(self, text: str) -> list[str]:
        """The names in a query and in the rules that it reads, at any depth. It need not parse."""
        names = dict.fromkeys(names_in(text))
        unread = list(names)
        while unread:
            for rule in self.rules.get(unread.pop(), ()):
                new = [name for name in names_in(rule.text) if name not in names]
                names.update(dict.fromkeys(new))
                unread += new
        return list(names)

    def read_by(self, text: str) -> list[Query]:
        return [rule for name in self.names_behind(text) for rule in self.rules.get(name, ())]

    def touches_queue_time(self, text: str) -> bool:
        return any(is_about_queue_time(name) for name in self.names_behind(text) if name not in self.rules)

    def touches_triton(self, text: str) -> bool:
        return any(name.startswith(TRITON_PREFIX) for name in self.names_behind(text) if name not in self.rules)

    def expand(self, expr: Expr, within: tuple[str, ...] = ()) -> Expr:
        expanded = map_selectors(expr, lambda selector: self._selection(selector, within))
        level, size = [expanded], 0
        for _ in range(MAX_NESTING + 1):
            level = [child for node in level for child in children(node)]
            size += len(level)
            if size > MAX_NODES:
                break
        if level:
            raise UnsupportedError("it is too large once its recording rules are expanded")
        return expanded

    def _selection(self, selector: Selector, within: tuple[str, ...]) -> Expr:
        if selector.name not in self.rules:
            return selector
        expr = reduce(_matching, selector.matchers, self._recorded(selector.name, within))
        if selector.window is None:
            return _shifted(expr, selector.offset)
        step = self._scrape_ms * max(1, selector.window // self._scrape_ms // MAX_STEPS)
        return Subquery(expr, selector.window, step, selector.offset)

    def _recorded(self, name: str, within: tuple[str, ...]) -> Expr:
        if name in within or len(within) > MAX_CHAIN:
            raise UnsupportedError(f"the recording rule {name} reads itself, or ends a chain of over {MAX_CHAIN}")
        if name not in self._expanded:
            parts = []
            for rule in self.rules[name]:
                expr = self.expand(parse(rule.text), (*within, name))
                expr = FunctionCall("vector", (expr,)) if is_scalar(expr) else expr
                for label, value in rule.labels.items():
                    expr = _labelled(expr, label, value.replace("$", "$$"))
                parts.append(expr)
            self._expanded[name] = union(parts)
        return self._expanded[name]


def _labelled(expr: Expr, label: str, value: str, source: str = "", pattern: str = "") -> Expr:
    return FunctionCall("label_replace", (expr, Text(label), Text(value), Text(source), Text(pattern)))


def _shifted(expr: Expr, offset: int) -> Expr:
    if isinstance(expr, Selector | Subquery):
        return replace(expr, offset=expr.offset + offset)
    return map_children(expr, lambda child: _shifted(child, offset))


def _matching(expr: Expr, matcher: Matcher) -> Expr:
    """The series of `expr` that the matcher accepts. It moves inward for as long as the label passes unchanged."""
    label = matcher.label
    if is_scalar(expr) or isinstance(expr, Text) or label == NAME:
        return expr
    match expr:
        case Selector():
            return expr if matcher in expr.matchers else replace(expr, matchers=(*expr.matchers, matcher))
        case FunctionCall("label_replace", (_, Text(target), Text(value), Text(""), Text(""))) if target == label:
            if matcher.accepts(value):
                return expr
        case Binary(matching=matching) if not matching.keeps(label) and label not in expr.copied:
            if expr.many == "right":
                return replace(expr, right=_matching(expr.right, matcher))
            if expr.many or expr.op in ("and", "unless"):
                return replace(expr, left=_matching(expr.left, matcher))
        case Aggregate(grouping=grouping) if not grouping.keeps(label) and kind_of(label) not in KINDS:
            return expr  # such as `cluster`, which a store of many clusters adds to whatever is recorded
        case _ if _passes(expr, label):
            return map_children(expr, lambda child: _matching(child, matcher))
    # PromQL has no matcher on an expression, so mark the series that match and pair them with the mark.
    pattern = matcher.value if "~" in matcher.op else literal_pattern(matcher.value)
    marked = _labelled(expr, _MARK, "yes", label, pattern)
    mark = _labelled(FunctionCall("vector", (Number(1),)), _MARK, "yes")
    return _labelled(Binary("and" if matcher.positive else "unless", marked, mark, ON_MARK), _MARK, "")


def _passes(expr: Expr, label: str) -> bool:
    match expr:
        case Aggregate():
            return expr.grouping.keeps(label)
        case Binary():
            return label not in expr.copied
        case FunctionCall("label_replace" | "label_join", args):
            return args[1] != Text(label)
        case FunctionCall(function):
            return function in POINTWISE or function in OVER_WINDOW or function == "quantile_over_time"
    return True


def made_labels(expr: Expr) -> dict[str, tuple[str, ...]]:
    """The labels that the query itself adds, each with the labels of Triton's series that it follows from."""
    made: dict[str, tuple[str, ...]] = {}
    for node in walk(expr):
        if isinstance(node, FunctionCall) and node.function in ("label_replace", "label_join"):
            target, _, *sources = (arg.value for arg in node.args if isinstance(arg, Text))
            sources = sources[:1] if node.function == "label_replace" else sources
            if target not in sources:
                made[target] = tuple(filter(None, sources))
        elif isinstance(node, Binary):
            made |= dict.fromkeys(node.copied, node.matching.labels if node.matching.keep else ())
    return made
