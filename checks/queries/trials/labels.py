"""Chooses label values that a query's own matchers accept, so that generated series reach it."""

import importlib
from collections.abc import Iterable, Sequence
from itertools import islice, product
from typing import Any

from stallproof.checks.queries.expand.metrics import kind_of
from stallproof.checks.queries.expand.recording_rules import made_labels
from stallproof.checks.queries.promql.syntax import (
    NAME,
    Aggregate,
    Binary,
    Expr,
    Matcher,
    Selector,
    UnsupportedError,
    regex,
    selectors,
    walk,
)
from stallproof.spec.inputs.monitoring import EXPORTED, FAILURES

MAX_PARTS = 8
_MAX_EXAMPLES = 16
_REASON = "reason"
_USUAL_VALUES = {
    "pod": ("triton-a", "triton-b"),
    "model": ("model-a", "model-b"),
    "namespace": ("serving", "elsewhere"),
    "version": ("1",),
    _REASON: ("REJECTED",),
}


def values_for(label: str, matchers: Iterable[Matcher]) -> list[str]:
    """Values that all the matchers on this label accept, the plainest first."""
    own = [matcher for matcher in matchers if matcher.label == label]
    candidates = [*_USUAL_VALUES.get(kind_of(label), ("triton",))]
    for matcher in own:
        if matcher.positive:
            candidates += _named_by(matcher)
    accepted = [v for v in dict.fromkeys([*candidates, "other", "x", "0"]) if all(m.accepts(v) for m in own)]
    present = [value for value in accepted if value]
    return present or [""] * all(matcher.accepts("") for matcher in own)


def _named_by(matcher: Matcher) -> list[str]:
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
            return [text * min(max(least, 1), 253) for text in _sequence(inner)] + [""] * (least == 0)
    return [""]


class Labelling:
    """The labels of the pods and models that a query covers.

    Selectors that no one series can satisfy, such as one for each of two models, make several parts. Every part gets
    the same traffic.
    """

    def __init__(self, expr: Expr) -> None:
        self.selectors = [selector for selector in selectors(expr) if any(map(selector.reads, EXPORTED))]
        mentioned = [matcher.label for selector in self.selectors for matcher in selector.matchers]
        for node in walk(expr):
            if isinstance(node, Aggregate | Binary):
                mentioned += (node.grouping if isinstance(node, Aggregate) else node.matching).labels
        made = made_labels(expr)
        mentioned = [label for label in mentioned if label not in made] + [x for xs in made.values() for x in xs]
        kinds = set(map(kind_of, mentioned))
        usual = ["model", "version", *(kind for kind in ("namespace", "pod") if kind not in kinds)]
        self._names = [label for label in dict.fromkeys([*usual, *mentioned]) if label not in (NAME, _REASON)]
        self._has_reason = _REASON in mentioned
        self._parts = self._split()
        self._values = [{label: values_for(label, part) for label in self._names} for part in self._parts]
        self.parts = len(self._parts)

    def _split(self) -> list[list[Matcher]]:
        parts: list[list[Matcher]] = []
        for selector in self.selectors:
            own = [matcher for matcher in selector.matchers if matcher.label not in (NAME, _REASON)]
            if not _satisfiable(own):
                raise UnsupportedError(f"no labels were found that {Selector(selector.name, tuple(own))} selects")
            part = next((part for part in parts if _satisfiable([*part, *own])), None)
            if part is None:
                parts.append(own)
            else:
                part += own
        if len(parts) > MAX_PARTS:
            raise UnsupportedError(f"it selects over {MAX_PARTS} separate sets of series")
        return parts or [[]]

    def has_two(self, kind: str) -> bool:
        """Whether the query covers more than one pod, or model."""
        return all(len(part[label]) > 1 for part in self._values for label in self.names_of(kind))

    def names_of(self, kind: str) -> list[str]:
        return [label for label in self._names if kind_of(label) == kind]

    def labels(self, part: int, pod: int, model: int) -> dict[str, str]:
        index = {"pod": pod, "model": model}
        return {name: values[index.get(kind_of(name), 0)] for name, values in self._values[part].items()}

    def own_labels(self, metric: str) -> dict[str, str]:
        """Only newer releases give failures a reason, so they have one where the query speaks of it."""
        if metric != FAILURES or not self._has_reason:
            return {}
        given = (matcher for selector in self.selectors for matcher in selector.matchers)
        return {_REASON: next(iter(values_for(_REASON, given)), "OTHER")}

    def covers(self, label: str, value: str) -> bool:
        return any(_accepts(selector.matchers, label, value) for selector in self.selectors)

    def half_covered(self, label: str) -> str | None:
        """A value outside every part that some of the selectors accept and others do not."""
        given = [matcher for selector in self.selectors for matcher in selector.matchers if matcher.label == label]
        candidates = [*values_for(label, ()), *(value for matcher in given for value in _named_by(matcher))]
        outside = (value for value in candidates if value and not any(_accepts(p, label, value) for p in self._parts))
        return next((value for value in outside if self.covers(label, value)), None)


def _accepts(matchers: Iterable[Matcher], label: str, value: str) -> bool:
    return all(matcher.accepts(value) for matcher in matchers if matcher.label == label)


def _satisfiable(matchers: Sequence[Matcher]) -> bool:
    return all(values_for(label, matchers) for label in {matcher.label for matcher in matchers})
