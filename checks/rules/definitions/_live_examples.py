"""Made-up recordings of one model, for the pages of the live rules."""

import json
from collections.abc import Sequence

from stallproof.spec.catalogue.entry import Example

_EXECUTION_NS = 100_000_000
_EARLIER_ANSWERS = 1000


def watched(faulty: tuple[int, Sequence[int]], cured: tuple[int, Sequence[int]]) -> Example:
    """Each gives how many of two instances are at work, and the pending requests at each second."""
    return Example({"watch.json": _recording(*faulty)}, {"watch.json": _recording(*cured)}, ("diagnose", "watch.json"))


def _recording(at_work: int, pending: Sequence[int]) -> str:
    samples = []
    for second, waiting in enumerate(pending):
        answers = _EARLIER_ANSWERS + 10 * at_work * second
        queue_ns, busy_ns = 10**9 * sum(pending[:second]) if at_work else 0, answers * _EXECUTION_NS
        totals = [answers, 0, queue_ns, busy_ns, answers, answers, busy_ns]
        samples.append(json.dumps({"at_s": second, "totals": {0: totals}, "metrics": {0: [waiting, answers, 0, 0]}}))
    config = {"backend": "onnxruntime", "instance_group": [{"count": 2, "kind": "KIND_CPU"}]}
    model = {"name": "ranker", "version": "1", "success_ns": busy_ns + queue_ns, "executions": [[1, answers, busy_ns]]}
    lines = (
        '{"format_version": 1, "kind": "stallproof-recording",',
        '"url": "http://localhost:8000", "version": "2.51.0", "started": "2026-01-01T00:00:00+00:00",',
        f'"configs": [{json.dumps({"name": "ranker", "config": config})}],',
        f'"models": [{json.dumps(model)}],',
        '"samples": [',
        ",\n".join(samples),
        "]}",
    )
    return "\n".join(lines)
