"""Chooses label values that a query's own matchers accept, so that generated series reach it.

For a regular expression the candidates come from its parse tree: each branch, the ends of each range, and each repeat
once or not at all. Every candidate is then tested against the matchers, so a poor guess is dropped and never believed.
"""

import importlib
from collections.abc import Iterable
from itertools import islice, product
from typing import Any

from stallproof.checks.queries.expand.metrics import kind_of
from stallproof.checks.queries.promql.syntax import Matcher, regex

_MAX_EXAMPLES = 16
REASON = "reason"
_USUAL_VALUES = {
    "pod": ("triton-a", "triton-b"),
    "model": ("model-a", "model-b"),
    "namespace": ("serving", "elsewhere"),
    "version": ("1",),
    REASON: ("REJECTED",),
}


def values_for(label: str, matchers: Iterable[Matcher]) -> list[str]:
    """Values that all the matchers on this label accept, the plainest first."""
    own = [matcher for matcher in matchers if matcher.label == label]
    candidates = [*_USUAL_VALUES.get(kind_of(label), ("triton",))]
    for matcher in own:
        if matcher.positive:
            candidates += values_named_by(matcher)
    accepted = [v for v in dict.fromkeys([*candidates, "other", "x", "0"]) if all(m.accepts(v) for m in own)]
    present = [value for value in accepted if value]
    if not present and all(matcher.accepts("") for matcher in own):
        return [""]  # the series must lack the label
    return present


def values_named_by(matcher: Matcher) -> list[str]:
    if "~" not in matcher.op:
        return [matcher.value]
    pattern = regex(matcher.value).pattern
    # The standard library has no public way to take a pattern apart.
    return _sequence(importlib.import_module("re._parser").parse(pattern))


def _sequence(parts: Iterable[tuple[Any, Any]]) -> list[str]:
    choices = [_choices(str(op), argument) for op, argument in parts]
    return ["".join(texts)[:253] for texts in islice(product(*choices), _MAX_EXAMPLES)]


def _choices(op: str, argument: Any) -> list[str]:
    match op:
        case "LITERAL":
            return [chr(argument)]
        case "RANGE":
            return [chr(code) for code in argument]
        case "CATEGORY" if "NOT" not in str(argument):
            return ["0", "1"]
        case "ANY" | "NOT_LITERAL" | "CATEGORY":
            return ["a", "b"]
        case "IN":
            negated = str(argument[0][0]) == "NEGATE"
            return ["a", "b", "0"] if negated else [text for part in argument for text in _sequence([part])]
        case "BRANCH":
            return [text for branch in argument[1] for text in _sequence(branch)]
        case "SUBPATTERN":
            return _sequence(argument[3])
        case "MAX_REPEAT" | "MIN_REPEAT":
            least, _, inner = argument
            repeated = [text * min(max(least, 1), 253) for text in _sequence(inner)]
            return repeated if least else [*repeated, ""]
    return [""]
