"""Writes the repositories and scenarios that the benchmark times."""

import json
import random
from pathlib import Path

CONFIG = """\
name: "{name}"
backend: "python"
max_batch_size: {max_batch_size}
input [{{ name: "IN" data_type: TYPE_FP32 dims: [ {width} ] }}]
output [{{ name: "OUT" data_type: TYPE_FP32 dims: [ {width} ] }}]
instance_group [{{ count: {instances} kind: KIND_CPU rate_limiter {{ resources [{{ name: "{pool}" count: 1 }}] }} }}]
dynamic_batching {{
  max_queue_delay_microseconds: {delay_us}
  default_queue_policy {{ max_queue_size: {queue_size} }}
}}
"""

CALLER = """\
import triton_python_backend_utils as pb_utils

CALLEE = "{callee}"


class TritonPythonModel:
    def execute(self, requests):
        responses = []
        for request in requests:
            call = pb_utils.InferenceRequest(model_name=CALLEE, inputs=request.inputs(), requested_output_names=["OUT"])
            responses.append(pb_utils.InferenceResponse(call.exec().output_tensors()))
        return responses
"""

LEAF = """\
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests):
        return [pb_utils.InferenceResponse(request.inputs()) for request in requests]
"""


def write_fleet(folder: Path, models: int) -> Path:
    """Each model batches and needs a resource, and each fourth calls the next. Settings are drawn, so few are alike."""
    draw = random.Random(0)
    for index in range(models):
        name = f"model_{index}"
        calls = index % 4 == 0 and index + 1 < models
        (folder / name / "1").mkdir(parents=True)
        (folder / name / "1" / "model.py").write_text(CALLER.format(callee=f"model_{index + 1}") if calls else LEAF)
        config = CONFIG.format(
            name=name,
            max_batch_size=draw.choice((4, 8, 16, 32)),
            width=draw.randint(1, 1024),
            instances=draw.randint(2, 4),
            pool=f"pool_{index % 7}",
            delay_us=draw.choice((0, 100, 500, 1_000, 2_000, 5_000)),
            queue_size=draw.choice((0, 0, 64, 256)),
        )
        (folder / name / "config.pbtxt").write_text(config)
    return folder


def write_traffic(file: Path, requests: int) -> Path:
    """Poisson arrivals at a batching model of four instances, which calls a second."""
    draw = random.Random(0)
    at_ms, sent = 0.0, []
    for index in range(requests):
        at_ms += draw.expovariate(1 / 3)
        sent.append(
            {"id": f"r{index}", "at_ms": round(at_ms, 3), "model": "m", "batch": 1, "run_ms": draw.randint(5, 30)}
        )
    models = {
        "m": "max_batch_size: 8 instance_group [{ count: 4 }] dynamic_batching { max_queue_delay_microseconds: 5000 }",
        "helper": "instance_group [{ count: 2 }]",
    }
    file.write_text(
        json.dumps({"models": models, "calls": {"m": ["helper"]}, "requests": sent, "until_ms": at_ms + 1e4})
    )
    return file
