"""The files around the queries that the rules' pages show."""

from textwrap import indent

from stallproof.spec.catalogue.entry import Example

POOLED_WAIT = """\
sum(increase(nv_inference_queue_duration_us[1m]))
/ clamp_min(sum(increase(nv_inference_request_success[1m])), 1)"""

_SCALED_OBJECT = """\
kind: ScaledObject
metadata:
  name: triton
spec:
  triggers:
    - type: prometheus
      metricType: Value
      metadata:
        threshold: "20000"  # microseconds
        query: |
"""


def scaled_object(query: str) -> dict[str, str]:
    return {"scaledobject.yaml": _SCALED_OBJECT + indent(query, " " * 10)}


def keda_example(faulty: str, cured: str = POOLED_WAIT) -> Example:
    return Example(scaled_object(faulty), scaled_object(cured))
