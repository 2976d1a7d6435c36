"""The `model.py` of every stand-in model. Triton's Python backend runs it, on any Python from 3.8.

A request's id holds its orders, as JSON: a moment before which not to end, and how long each model is to run. An
ensemble passes the id on to its steps, and unlike a tensor it cannot be freed while a step still needs it. The answer
says when the execution began and ended, its batch size, and how late its sleep ended. Moments are seconds on the
machine's monotonic clock, which the client shares.
"""

from __future__ import annotations

import asyncio  # noqa: F401  # The backend imports it in the first execution, which would then run late.
import importlib
import json
import os
import sys
import time
from typing import Any

# The wheel's interpreter ignores this variable, and would load the base Python's numpy, of any version.
sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self.numpy = importlib.import_module("numpy")
        self.backend = importlib.import_module("triton_python_backend_utils")
        self.name = args["model_name"]
        self.callees = json.loads(json.loads(args["model_config"])["parameters"]["callees"]["string_value"])

    def execute(self, requests: list[Any]) -> list[Any]:
        start = time.monotonic()
        # A call has no id, and neither has the null request with which a sequence batcher fills an empty slot.
        orders = [json.loads(request.request_id()) for request in requests if request.request_id()]
        due = max([start, *(max(hold, start + seconds.get(self.name, 0)) for hold, seconds in orders)])
        if (left := due - time.monotonic()) > 0:
            time.sleep(left)
        overslept = time.monotonic() - due
        self.call_each(next((request for request in requests if request.correlation_id()), None))
        sizes = [int(request.inputs()[0].shape()[0]) for request in requests]
        seen = [start, time.monotonic(), sum(sizes), overslept]
        answers = (self.backend.Tensor("SEEN_0", self.numpy.array([seen] * size)) for size in sizes)
        return [self.backend.InferenceResponse([answer]) for answer in answers]

    def call_each(self, in_sequence: Any) -> None:
        sequence = {"correlation_id": in_sequence.correlation_id(), "flags": in_sequence.flags()} if in_sequence else {}
        for callee, shapes, outputs in self.callees:
            inputs = [self.backend.Tensor(name, self.numpy.zeros(shape)) for name, shape in shapes.items()]
            self.backend.InferenceRequest(
                model_name=callee, inputs=inputs, requested_output_names=outputs, **sequence
            ).exec()
