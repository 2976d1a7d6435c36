"""PromQL as an immutable tree that can be compared, rewritten and printed. Times are in milliseconds."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

NAME = "__name__"
COMPARISONS = ("==", "!=", ">", "<", ">=", "<=")
SET_OPERATORS = ("and", "or", "unless")
_LOOSEST_FIRST = (("or",), ("and", "unless"), COMPARISONS, ("+", "-"), ("*", "/", "%", "atan2"), ("^",))
_PRECEDENCE = {op: rank for rank, ops in enumerate(_LOOSEST_FIRST) for op in ops}


class UnsupportedError(Exception):
    """The query cannot be judged. The text completes the sentence "It cannot be judged: ..."."""


def regex(pattern: str) -> re.Pattern[str]:
    if "[[:" in pattern:
        raise UnsupportedError(f"the evaluator does not support the character class in {pattern!r}")
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        raise UnsupportedError(f"the evaluator does not support the regular expression {pattern!r}") from None


def literal_pattern(text: str) -> str:
    return re.sub(r"[.^$*+?()\[\]{}|\\]", r"\\\g<0>", text)


@dataclass(frozen=True)
class Matcher:
    label: str
    op: str
    value: str

    @property
    def positive(self) -> bool:
        return self.op in ("=", "=~")

    def accepts(self, value: str) -> bool:
        same = regex(self.value).fullmatch(value) is not None if "~" in self.op else value == self.value
        return same == self.positive

    def __str__(self) -> str:
        return f"{self.label}{self.op}{Text(self.value)}"


@dataclass(frozen=True)
class Number:
    value: float

    def __str__(self) -> str:
        return repr(float(self.value)).removesuffix(".0") if math.isfinite(self.value) else str(self.value).title()


@dataclass(frozen=True)
class Text:
    value: str

    def __str__(self) -> str:
        return json.dumps(self.value, ensure_ascii=False)


@dataclass(frozen=True)
class Selector:
    name: str  # empty where matchers on `__name__` choose the metrics
    matchers: tuple[Matcher, ...] = ()
    window: int | None = None
    offset: int = 0

    def reads(self, name: str) -> bool:
        on_name = [matcher for matcher in self.matchers if matcher.label == NAME]
        return self.name == name if self.name else all(matcher.accepts(name) for matcher in on_name)

    def __str__(self) -> str:
        braces = "{" + ",".join(map(str, self.matchers)) + "}" if self.matchers else ""
        window = f"[{duration(self.window)}]" if self.window else ""
        return f"{self.name}{braces}{window}{_offset(self.offset)}"


@dataclass(frozen=True)
class Subquery:
    inner: "Expr"
    window: int
    step: int
    offset: int = 0

    def __str__(self) -> str:
        return f"({self.inner})[{duration(self.window)}:{duration(self.step)}]{_offset(self.offset)}"


@dataclass(frozen=True)
class FunctionCall:
    function: str
    args: tuple["Expr", ...]

    def __str__(self) -> str:
        return f"{self.function}({', '.join(map(str, self.args))})"


@dataclass(frozen=True)
class Grouping:
    """`by` and `on` keep the labels; `without` and `ignoring` drop them."""

    labels: tuple[str, ...] = ()
    keep: bool = True

    def keeps(self, label: str) -> bool:
        return label in self.labels if self.keep else label not in self.labels and label != NAME


@dataclass(frozen=True)
class Aggregate:
    op: str
    inner: "Expr"
    grouping: Grouping = Grouping()
    parameter: "Expr | None" = None

    def __str__(self) -> str:
        clause = f" {'by' if self.grouping.keep else 'without'} ({', '.join(self.grouping.labels)}) "
        parameter = "" if self.parameter is None else f"{self.parameter}, "
        return f"{self.op}{'' if self.grouping == Grouping() else clause}({parameter}{self.inner})"


ALL_LABELS = Grouping(keep=False)


@dataclass(frozen=True)
class Binary:
    op: str
    left: "Expr"
    right: "Expr"
    matching: Grouping = ALL_LABELS
    many: str = ""  # "left" or "right", for `group_left` and `group_right`
    copied: tuple[str, ...] = ()
    as_bool: bool = False

    def __str__(self) -> str:
        words = [self._operand(self.left, tie=self.op == "^"), f"{self.op} bool" if self.as_bool else self.op]
        if self.matching != ALL_LABELS or self.many:
            words.append(f"{'on' if self.matching.keep else 'ignoring'} ({', '.join(self.matching.labels)})")
        if self.many:
            words.append(f"group_{self.many} ({', '.join(self.copied)})")
        return " ".join([*words, self._operand(self.right, tie=self.op != "^")])

    def _operand(self, operand: "Expr", tie: bool) -> str:
        looser = isinstance(operand, Binary) and _PRECEDENCE[operand.op] < _PRECEDENCE[self.op] + tie
        negative = isinstance(operand, Number) and operand.value < 0
        return f"({operand})" if looser or negative else str(operand)


Expr = Number | Text | Selector | Subquery | FunctionCall | Aggregate | Binary


def duration(ms: int) -> str:
    unit, size = next(pair for pair in (("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)) if ms % pair[1] == 0)
    return f"{ms // size}{unit}"


def _offset(ms: int) -> str:
    return f" offset {duration(ms)}" if ms else ""


def children(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case Aggregate(parameter=parameter) if parameter is not None:
            return expr.inner, parameter
        case Subquery() | Aggregate():
            return (expr.inner,)
        case FunctionCall():
            return expr.args
        case Binary():
            return expr.left, expr.right
    return ()


def walk(expr: Expr) -> Iterator[Expr]:
    """Every node, outermost first."""
    stack = [expr]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(children(node)))


def selectors(expr: Expr) -> list[Selector]:
    return [node for node in walk(expr) if isinstance(node, Selector)]


def map_children(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    match expr:
        case Aggregate(parameter=parameter) if parameter is not None:
            return replace(expr, inner=change(expr.inner), parameter=change(parameter))
        case Subquery() | Aggregate():
            return replace(expr, inner=change(expr.inner))
        case FunctionCall():
            return replace(expr, args=tuple(map(change, expr.args)))
        case Binary():
            return replace(expr, left=change(expr.left), right=change(expr.right))
    return expr


def map_selectors(expr: Expr, change: Callable[[Selector], Expr]) -> Expr:
    if isinstance(expr, Selector):
        return change(expr)
    return map_children(expr, lambda child: map_selectors(child, change))


def substitute(expr: Expr, old: Expr, new: Expr) -> Expr:
    return new if expr == old else map_children(expr, lambda child: substitute(child, old, new))


def is_scalar(expr: Expr) -> bool:
    if isinstance(expr, Binary):
        return is_scalar(expr.left) and is_scalar(expr.right)
    return isinstance(expr, Number) or (isinstance(expr, FunctionCall) and expr.function in ("scalar", "time", "pi"))


def union(parts: Iterable[Expr]) -> Expr:
    return reduce(lambda left, right: Binary("or", left, right), dict.fromkeys(parts))
