"""What the tests of `check --diff` share."""

import subprocess

from tests.readers.models.repos import model
from tests.support import cli

CODE = """\
import time

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests):
        time.sleep(0.1)
        tensors = (pb_utils.get_input_tensor_by_name(request, "IN").as_numpy() for request in requests)
        return [pb_utils.InferenceResponse([pb_utils.Tensor("OUT", each * {factor})]) for each in tensors]
"""
SEQUENCES = "sequence_batching { max_sequence_idle_microseconds: 700000 }"
CAPPED = "dynamic_batching { default_queue_policy { max_queue_size: 2 } }"


def apply(*args):
    result = cli("check", *args, "--diff")
    assert result.exit_code != 2, result.stderr
    if result.stdout_bytes:
        subprocess.run(["git", "apply", "--whitespace=nowarn"], input=result.stdout_bytes, check=True)
    return result


def step_model(root, name, scheduling="", factor=2, backend="python", dims=2, batch=4, code=None):
    """It multiplies its input by the factor."""
    config = f'name: "{name}"\nbackend: "{backend}"\nmax_batch_size: {batch}\ninstance_group {{ kind: KIND_CPU }}\n'
    config += f"{_tensor('input', 'IN', dims)}{_tensor('output', 'OUT', dims)}{scheduling}\n"
    return model(root, name, config, code=code or CODE.format(factor=factor), versions=(1,) * (backend == "python"))


def ensemble(root, name, *steps, dims=2):
    """Each step is a model, the tensor that it reads, and the one that it writes. What none reads is an output."""
    outputs = [target for *_, target in steps if all(target != source for _, source, _ in steps)]
    config = f'platform: "ensemble"\nmax_batch_size: 1\n{_tensor("input", "IN", dims)}'
    config += "".join(_tensor("output", each, dims) for each in outputs) + "ensemble_scheduling {\n"
    for step, source, target in steps:
        config += f'  # runs {step}\n  step {{\n    model_name: "{step}"\n    model_version: -1\n'
        config += f'    input_map {{ key: "IN" value: "{source}" }}\n'
        config += f'    output_map {{ key: "OUT" value: "{target}" }}\n  }}\n'
    folder = model(root, name, config + "}\n", versions=())
    (folder / "1").mkdir()
    (folder / "1" / ".gitkeep").touch()
    return folder


def _tensor(side, name, dims):
    return f'{side} {{ name: "{name}" data_type: TYPE_FP32 dims: {dims} }}\n'
