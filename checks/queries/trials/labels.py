"""The labels of the series that are generated for a query."""

from collections.abc import Iterable, Sequence

from stallproof.checks.queries.expand.label_values import REASON, values_for, values_named_by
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
    selectors,
    walk,
)
from stallproof.spec.inputs.monitoring import EXPORTED, FAILURES

MAX_PARTS = 8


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
        self._names = [label for label in dict.fromkeys([*usual, *mentioned]) if label not in (NAME, REASON)]
        self._has_reason = REASON in mentioned
        self._parts = self._split()
        self._values = [{label: values_for(label, part) for label in self._names} for part in self._parts]
        self.parts = len(self._parts)

    def _split(self) -> list[list[Matcher]]:
        parts: list[list[Matcher]] = []
        for selector in self.selectors:
            own = [matcher for matcher in selector.matchers if matcher.label not in (NAME, REASON)]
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
        return {REASON: next(iter(values_for(REASON, given)), "OTHER")}

    def covers(self, label: str, value: str) -> bool:
        return any(_accepts(selector.matchers, label, value) for selector in self.selectors)

    def half_covered(self, label: str) -> str | None:
        """A value outside every part that some of the selectors accept and others do not."""
        given = [matcher for selector in self.selectors for matcher in selector.matchers if matcher.label == label]
        candidates = [*values_for(label, ()), *(value for matcher in given for value in values_named_by(matcher))]
        outside = (value for value in candidates if value and not any(_accepts(p, label, value) for p in self._parts))
        return next((value for value in outside if self.covers(label, value)), None)


def _accepts(matchers: Iterable[Matcher], label: str, value: str) -> bool:
    return all(matcher.accepts(value) for matcher in matchers if matcher.label == label)


def _satisfiable(matchers: Sequence[Matcher]) -> bool:
    return all(values_for(label, matchers) for label in {matcher.label for matcher in matchers})
