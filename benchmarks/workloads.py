"""Writes the repositories and scenarios that the benchmark times."""

import json
import random
import shutil
from pathlib import Path

from benchmarks.measuring import ROOT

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

TEMPLATE = """\
backend: "python"
max_batch_size: ${max_batch_size}
input [{ name: "IN" data_type: TYPE_FP32 dims: [ 16 ] }]
output [{ name: "OUT" data_type: TYPE_FP32 dims: [ 16 ] }]
instance_group [{ count: ${instances} kind: ${kind} }]
dynamic_batching {
  preferred_batch_size: [ ${preferred_size} ]
  max_queue_delay_microseconds: ${delay}
  default_queue_policy { max_queue_size: ${queue_size} default_timeout_microseconds: ${timeout} }
}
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
        config = CONFIG.format(
            name=name,
            max_batch_size=draw.choice((4, 8, 16, 32)),
            width=draw.randint(1, 1024),
            instances=draw.randint(2, 4),
            pool=f"pool_{index % 7}",
            delay_us=draw.choice((0, 100, 500, 1_000, 2_000, 5_000)),
            queue_size=draw.choice((0, 0, 64, 256)),
        )
        _write_model(folder / name, config, CALLER.format(callee=f"model_{index + 1}") if calls else LEAF)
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


def write_templates(folder: Path, models: int) -> Path:
    for index in range(models):
        _write_model(folder / f"model_{index}", TEMPLATE, LEAF)
    return folder


def write_ring(folder: Path, instances: int) -> Path:
    """Two models that call each other."""
    config = f'backend: "python"\ninstance_group [{{ count: {instances} kind: KIND_CPU }}]\n'
    for name, callee in (("ping", "pong"), ("pong", "ping")):
        _write_model(folder / name, config, CALLER.format(callee=callee))
    return folder


def write_crowded_tree(folder: Path, files: int) -> Path:
    """One model, beside a thousand folders of source, pictures and data."""
    shutil.copytree(ROOT / "examples" / "consumer-drift", folder / "models")
    endings = ("js", "py", "png", "txt", "md", "c", "h", "jpg", "csv", "ts")
    for index in range(files):
        parent = folder / f"package_{index % 50}" / f"part_{index % 1000}"
        parent.mkdir(parents=True, exist_ok=True)
        (parent / f"file_{index}.{endings[index // 1000 % len(endings)]}").write_text("unrelated\n")
    return folder


def write_busy_instances(file: Path, instances: int) -> Path:
    """Two requests for each instance of one model."""
    sent = [
        {"id": f"r{index}", "at_ms": index / 100, "model": "m", "batch": 1, "run_ms": 100}
        for index in range(2 * instances)
    ]
    models = {"m": f"instance_group [{{ count: {instances} kind: KIND_CPU }}]"}
    file.write_text(json.dumps({"models": models, "requests": sent, "until_ms": 1000}))
    return file


def _write_model(folder: Path, config: str, code: str) -> None:
    (folder / "1").mkdir(parents=True)
    (folder / "1" / "model.py").write_text(code)
    (folder / "config.pbtxt").write_text(config)
