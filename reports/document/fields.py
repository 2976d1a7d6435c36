"""The JSON fields of the records that several commands report."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from stallproof.spec.inputs.scenario import Observation
from stallproof.spec.results.query_counterexample import QueryCounterexample
from stallproof.spec.results.run import Run
from stallproof.spec.results.verdicts import LockGraph

Json = dict[str, Any]
Counterexample = Run | QueryCounterexample


def counterexample_fields(example: Counterexample | None) -> Json | None:
    if example is None:
        return None
    if isinstance(example, Run):
        return example.scenario.to_json()
    return {
        "about": example.about,
        "query": example.query,
        "corrected": example.corrected or None,
        "window_s": example.window_s,
        "traffic": [asdict(flow) for flow in example.traffic],
        "unit": example.unit,
        "true_wait": sample_value(example.true_wait),
        "reported": [sample_value(value) for value in example.reported],
        "replicas": example.replicas and asdict(example.replicas),
    }


def sample_value(value: float | None) -> float | str | None:
    """JSON has no NaN or infinity, so these are strings, spelt as Prometheus's API spells them."""
    if value is None or math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"


def observed_fields(observed: Mapping[str, Observation]) -> Json:
    return {name: seen.to_json() for name, seen in observed.items()}


def lock_graph_fields(graph: LockGraph | None) -> Json | None:
    return None if graph is None else asdict(graph)
