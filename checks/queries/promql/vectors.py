"""Instant vectors: pairing two of them, and aggregating one."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from stallproof.checks.queries.promql.functions import OPERATORS, REDUCERS, quantile
from stallproof.checks.queries.promql.syntax import COMPARISONS, NAME, Aggregate, Binary, Grouping, UnsupportedError

Labels = tuple[tuple[str, str], ...]  # sorted, and with no empty value
Vector = dict[Labels, float]


class RefusedError(Exception):
    """Prometheus would answer this query, on these series, with an error."""


def labels_of(labels: Mapping[str, str]) -> Labels:
    return tuple(sorted((name, value) for name, value in labels.items() if value))


def unnamed(labels: Labels) -> Labels:
    return tuple(pair for pair in labels if pair[0] != NAME)


def vector_of(samples: Iterable[tuple[Labels, float]]) -> Vector:
    vector: Vector = {}
    for labels, value in samples:
        if labels in vector:
            raise RefusedError("two series of the result have the same labels")
        vector[labels] = float(value)
    return vector


def _key(labels: Labels, grouping: Grouping) -> Labels:
    return tuple(pair for pair in labels if grouping.keeps(pair[0]))


def _filters(node: Binary) -> bool:
    return node.op in COMPARISONS and not node.as_bool


def with_scalar(node: Binary, vector: Vector, scalar: float, scalar_first: bool) -> Vector:
    apply = OPERATORS[node.op]
    results = {key: apply(scalar, value) if scalar_first else apply(value, scalar) for key, value in vector.items()}
    if _filters(node):
        return {labels: vector[labels] for labels, holds in results.items() if holds}
    return vector_of((_result_name(node, labels), value) for labels, value in results.items())


def _result_name(node: Binary, labels: Labels) -> Labels:
    return labels if _filters(node) or node.op == "atan2" else unnamed(labels)


def set_operation(node: Binary, left: Vector, right: Vector) -> Vector:
    if node.op == "or":
        taken = {_key(labels, node.matching) for labels in left}
        return left | {labels: value for labels, value in right.items() if _key(labels, node.matching) not in taken}
    others = {_key(labels, node.matching) for labels in right}
    wanted = node.op == "and"
    return {labels: value for labels, value in left.items() if (_key(labels, node.matching) in others) == wanted}


def paired(node: Binary, left: Vector, right: Vector) -> Vector:
    if not left or not right:
        return {}
    many, one = (right, left) if node.many == "right" else (left, right)
    partners = {_key(labels, node.matching): labels for labels in one}
    if len(partners) < len(one):
        raise RefusedError(f"several series on one side of `{node.op}` match the same labels")
    samples, used = [], set()
    for labels, value in many.items():
        key = _key(labels, node.matching)
        if key not in partners:
            continue
        partner = partners[key]
        a, b = (one[partner], value) if node.many == "right" else (value, one[partner])
        result = OPERATORS[node.op](a, b)
        if _filters(node) and not result:
            continue
        if key in used and not node.many:
            raise RefusedError(f"several series on the left of `{node.op}` match one, with no group_left")
        used.add(key)
        samples.append((_paired_labels(node, labels, partner), a if _filters(node) else result))
    return vector_of(samples)


def _paired_labels(node: Binary, labels: Labels, partner: Labels) -> Labels:
    labels = _result_name(node, labels)
    if node.many:
        return labels_of(dict(labels) | {name: dict(partner).get(name, "") for name in node.copied})
    return tuple(pair for pair in labels if (pair[0] in node.matching.labels) == node.matching.keep)


def aggregate(node: Aggregate, vector: Vector, parameter: float) -> Vector:
    groups: defaultdict[Labels, Vector] = defaultdict(dict)
    for labels, value in vector.items():
        groups[_key(labels, node.grouping)][labels] = value
    if node.op in ("topk", "bottomk"):
        if not math.isfinite(parameter):
            raise RefusedError(f"{node.op} needs a finite count")
        sign = -1 if node.op == "topk" else 1
        ranked = (sorted(group.items(), key=lambda s: (math.isnan(s[1]), sign * s[1])) for group in groups.values())
        return {labels: value for group in ranked for labels, value in group[: max(0, int(parameter))]}
    if node.op == "quantile":
        return {key: quantile(parameter, list(group.values())) for key, group in groups.items()}
    if node.op == "group":
        return dict.fromkeys(groups, 1.0)
    if node.op not in REDUCERS:
        raise UnsupportedError(f"the evaluator does not support {node.op}")
    return {key: float(REDUCERS[node.op](list(group.values()))) for key, group in groups.items()}
