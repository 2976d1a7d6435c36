"""The `model.py` of every stand-in model. Triton's Python backend runs it, on any Python from 3.8.

A request's first two numbers are how long to run, and a moment before which not to end. The answer says when the
execution began and ended, its batch size, and how late its sleep ended. Moments are seconds on the machine's
monotonic clock, which the client shares.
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
        config = json.loads(args["model_config"])
        self.batched = config["max_batch_size"] > 0
        self.callees = json.loads(config["parameters"]["callees"]["string_value"])

    def execute(self, requests: list[Any]) -> list[Any]:
        start = time.monotonic()
        orders = [self.numpy.atleast_2d(request.inputs()[0].as_numpy()) for request in requests]
        due = max(max(start + order[0, 0], order[0, 1]) for order in orders)
        if (left := due - time.monotonic()) > 0:
            time.sleep(left)
        overslept = time.monotonic() - due
        for callee, shape in self.callees:
            inputs = [self.backend.Tensor("ORDER", self.numpy.zeros(shape))]
            self.backend.InferenceRequest(model_name=callee, inputs=inputs, requested_output_names=["SEEN"]).exec()
        seen = [start, time.monotonic(), sum(len(order) for order in orders), overslept]
        answers = (self.numpy.array([seen] * len(order) if self.batched else seen) for order in orders)
        return [self.backend.InferenceResponse([self.backend.Tensor("SEEN", answer)]) for answer in answers]
