"""Triton's `/metrics`, as far as it shows what the statistics do not."""

import math
from collections import Counter, defaultdict

from prometheus_client.parser import text_string_to_metric_families

from stallproof.spec.errors import InputError
from stallproof.spec.inputs.live import ModelKey, ModelMetrics
from stallproof.spec.inputs.monitoring import FAILURES, PENDING, SUCCESSES, TRITON_PREFIX

_WANTED = tuple(f"{name}{{" for name in (PENDING, SUCCESSES, FAILURES))


def parse_metrics(data: bytes, source: str) -> dict[ModelKey, ModelMetrics]:
    """The models that have a pending gauge. A model's counters can be split by GPU, so they are summed."""
    lines = data.decode(errors="replace").split("\n")
    if not any(line.removeprefix("# HELP ").startswith(TRITON_PREFIX) for line in lines):
        raise InputError("it has none of Triton's metrics", source)
    sums: defaultdict[ModelKey, Counter[str]] = defaultdict(Counter)
    try:
        # Most lines are of no use here, and parsing is what a sample costs.
        for family in text_string_to_metric_families("\n".join(line for line in lines if line.startswith(_WANTED))):
            for sample in family.samples:
                key = ModelKey(sample.labels["model"], sample.labels["version"])
                name = sample.labels.get("reason", FAILURES) if sample.name == FAILURES else sample.name
                sums[key][name] += max(0, round(sample.value)) if math.isfinite(sample.value) else 0
    except (ValueError, LookupError):
        raise InputError("this is not Prometheus's text format as Triton writes it", source) from None
    return {
        key: ModelMetrics(found[PENDING], found[SUCCESSES], found["REJECTED"], found["CANCELED"])
        for key, found in sums.items()
        if PENDING in found
    }
