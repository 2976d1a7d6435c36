"""From PromQL text to our tree, through promql-parser."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import promql_parser as promql

from stallproof.checks.queries.promql.syntax import (
    ALL_LABELS,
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
)
from stallproof.spec.errors import MAX_NESTING

DEFAULT_STEP_MS = 60_000  # Prometheus's default evaluation interval
MAX_OPERATORS = 400
STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"""
_STRING_OR_COMMENT = re.compile(rf"{STRING}|#.*")
_WORD = re.compile(rf"{STRING}|#.*|\$\{{?\w+|(?P<word>[\w:]+)")
_OPERATOR = re.compile(r"[-+*/%^<>(\[]|[=!]=|\b(?:and|or|unless|atan2)\b", re.IGNORECASE)
_MOST_SECONDS = 1e10
_SECONDS = re.compile(
    r"(?:\[|:(?=[^\[\]]*\])|\boffset)[\s+-]*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|nan)\b", re.IGNORECASE
)
_OTHER_MOMENT = re.compile(rf"({STRING})|@\s*(?:start\(\)|end\(\)|[\w.+-]+)|\boffset\s*-\s*\w+")
_MATCH_OPS = (
    (promql.MatchOp.Equal, "="),
    (promql.MatchOp.NotEqual, "!="),
    (promql.MatchOp.Re, "=~"),
    (promql.MatchOp.NotRe, "!~"),
)


def without_comments(text: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda found: "" if found[0][0] == "#" else found[0], text).strip()


def map_words(text: str, change: Callable[[str], str]) -> str:
    """Changes names and keywords, from left to right. The layout, strings, comments and placeholders stay."""
    return _WORD.sub(lambda found: change(found["word"]) if found["word"] else found[0], text)


def parse(text: str, any_moment: bool = False) -> Expr:
    """With `any_moment`, `@` and negative offsets are dropped and not refused: the tree is then not for evaluation."""
    bare = _STRING_OR_COMMENT.sub("", text)
    # The parser is native code that overflows its stack on a deep query, which would end the process.
    if len(_OPERATOR.findall(bare)) > MAX_OPERATORS:
        raise UnsupportedError(f"it has over {MAX_OPERATORS} operators and brackets")
    # It panics on a duration in seconds that is too long, and writes a Rust backtrace to standard error.
    for seconds in _SECONDS.findall(bare):
        if not float(seconds) < _MOST_SECONDS:
            raise UnsupportedError(f"the duration {seconds} is too long for Prometheus")
    if any_moment:
        text = _OTHER_MOMENT.sub(lambda found: found[1] or " ", without_comments(text))
    # It also reads escapes in a raw string, where Prometheus does not.
    text = _STRING_OR_COMMENT.sub(lambda found: str(Text(found[0][1:-1])) if found[0][0] == "`" else found[0], text)
    try:
        return _convert(promql.parse(text), 0)
    except BaseException as error:
        # A panic's class cannot be imported, and is no Exception.
        if not isinstance(error, ValueError | OverflowError) and type(error).__name__ != "PanicException":
            raise
        raise UnsupportedError(f"it does not parse as PromQL ({error})") from None


def _convert(node: Any, depth: int) -> Expr:
    if depth > MAX_NESTING:
        raise UnsupportedError(f"it has over {MAX_NESTING} levels of nesting")
    depth += 1
    match node:
        case promql.NumberLiteral():
            return Number(node.val)
        case promql.StringLiteral():
            return Text(node.val)
        case promql.ParenExpr():
            return _convert(node.expr, depth)
        case promql.UnaryExpr():
            return Binary("*", Number(-1), _convert(node.expr, depth))
        case promql.VectorSelector():
            return _selector(node, None)
        case promql.MatrixSelector():
            return _selector(node.vector_selector, _ms(node.range))
        case promql.SubqueryExpr():
            step = _ms(node.step) or DEFAULT_STEP_MS
            return Subquery(_convert(node.expr, depth), _ms(node.range), step, _offset(node))
        case promql.Call():
            return FunctionCall(node.func.name, tuple(_convert(arg, depth) for arg in node.args))
        case promql.AggregateExpr():
            by = node.modifier
            grouping = Grouping(tuple(by.labels), by.type == promql.AggModifierType.By) if by else Grouping()
            parameter = None if node.param is None else _convert(node.param, depth)
            return Aggregate(str(node.op), _convert(node.expr, depth), grouping, parameter)
    return _binary(node, _convert(node.lhs, depth), _convert(node.rhs, depth))


def _binary(node: promql.BinaryExpr, left: Expr, right: Expr) -> Binary:
    modifier = node.modifier
    if modifier is None:
        return Binary(str(node.op), left, right)
    if modifier.fill_values.lhs is not None or modifier.fill_values.rhs is not None:
        raise UnsupportedError("the evaluator does not support fill modifiers")
    on = modifier.matching
    matching = Grouping(tuple(on.labels), on.type == promql.LabelModifierType.Include) if on else ALL_LABELS
    sides = ((promql.VectorMatchCardinality.ManyToOne, "left"), (promql.VectorMatchCardinality.OneToMany, "right"))
    many = next((side for card, side in sides if modifier.card == card), "")
    return Binary(str(node.op), left, right, matching, many, tuple(modifier.group_labels or ()), modifier.return_bool)


def _selector(node: promql.VectorSelector, window: int | None) -> Selector:
    if node.matchers.or_matchers:
        raise UnsupportedError("`or` between label matchers is not PromQL")
    name, matchers = node.name or "", []
    for given in node.matchers.matchers:
        op = next(text for kind, text in _MATCH_OPS if given.op == kind)
        if (given.name, op) == (NAME, "=") and not name:
            name = given.value
        else:
            matchers.append(Matcher(given.name, op, given.value))
    return Selector(name, tuple(matchers), window, _offset(node))


def _offset(node: promql.VectorSelector | promql.SubqueryExpr) -> int:
    if node.at is not None:
        raise UnsupportedError("the evaluator does not support the @ modifier")
    if _ms(node.offset) < 0:
        raise UnsupportedError("the evaluator does not support a negative offset")
    return _ms(node.offset)


def _ms(span: timedelta | None) -> int:
    return round(span.total_seconds() * 1000) if span else 0
