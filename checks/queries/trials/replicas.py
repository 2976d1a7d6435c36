"""How many replicas an autoscaler chooses for the values that it is served."""

import math
from collections import Counter

from stallproof.checks.queries.expand.prepared import QueryUse
from stallproof.checks.queries.promql.vectors import Vector
from stallproof.spec.inputs.monitoring import Consumer, Target
from stallproof.spec.results.query_counterexample import Replicas

HPA_TOLERANCE = 0.1


def gets_too_many_series(use: QueryUse, result: Vector) -> bool:
    """KEDA takes one series in all, and the adapter one a pod."""
    if use.consumer is Consumer.ADAPTER:
        pods = Counter(dict(labels).get(use.group_label) for labels in result)
        return any(count > 1 for pod, count in pods.items() if pod)
    return use.consumer is Consumer.KEDA and len(result) > 1


def replicas_for(
    target: Target, consumer: Consumer, pod_label: str, served: Vector, true: float, pods: int
) -> Replicas:
    """Where the minimum is above the traffic's pods, the further pods are like those."""
    current = max(pods, target.min_replicas)
    value = _value(consumer, pod_label, served)
    chosen = current if value is None else _choose(target, current, value)
    return Replicas(current, chosen, _choose(target, current, true), target.value)


def _value(consumer: Consumer, pod_label: str, served: Vector) -> float | None:
    """None is a failed metric, on which the HPA holds still."""
    numbers = {labels: value if math.isfinite(value) else 0 for labels, value in served.items()}
    if consumer is Consumer.KEDA:
        return None if len(numbers) > 1 else sum(numbers.values())
    if not numbers:
        return None
    if consumer is Consumer.EXTERNAL:
        return sum(numbers.values())
    last_of_pod = {dict(labels).get(pod_label): value for labels, value in numbers.items()}
    return sum(last_of_pod.values()) / len(last_of_pod)


def _choose(target: Target, current: int, value: float) -> int:
    ratio = value / target.value / (current if target.shared else 1)
    most = target.max_replicas or 2**31 - 1
    wanted = current if abs(ratio - 1) <= HPA_TOLERANCE else math.ceil(round(max(0, min(most, ratio * current)), 9))
    return max(target.min_replicas, min(wanted, most))
