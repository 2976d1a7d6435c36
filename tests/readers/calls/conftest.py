from textwrap import dedent, indent

import pytest

from stallproof.readers.calls.model import read_model_code
from stallproof.readers.calls.sources import SourceFiles
from stallproof.readers.calls.subject import PythonModel

HEADER = """\
import asyncio, functools, importlib, json, os, queue, sys, threading, time
import concurrent.futures
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import triton_python_backend_utils as pb_utils

def build(name, inputs=()):
    return pb_utils.InferenceRequest(model_name=name, inputs=inputs, requested_output_names=[])

def call(name):
    return build(name).exec()
"""


@pytest.fixture
def read_files(tmp_path):
    """Reads the model `m` from files given by their paths below its version folder."""

    def read(files, **config):
        version = tmp_path / "m" / "1"
        version.mkdir(parents=True, exist_ok=True)
        for name, source in files.items():
            (version / name).parent.mkdir(parents=True, exist_ok=True)
            (version / name).write_bytes(source if isinstance(source, bytes) else dedent(source).encode())
        return read_model_code(PythonModel("m", version.parent, version / "model.py", **config), SourceFiles())

    return read


@pytest.fixture
def read(read_files):
    """Reads a model from the bodies of its methods. `call(name)` and `build(name)` are at hand in each."""

    def block(source, depth):
        return indent(dedent(source).strip("\n"), "    " * depth) + "\n"

    def read(execute="pass", initialize="pass", top="", methods="", files=None, is_async=False, **config):
        source = (
            f"{HEADER}{block(top, 0)}"
            "class TritonPythonModel:\n"
            "    def initialize(self, args):\n"
            '        config = json.loads(args["model_config"])\n'
            f"{block(initialize, 2)}{block(methods, 1)}"
            f"    {'async ' * is_async}def execute(self, requests):\n"
            "        request = requests[0]\n"
            "        given = request.inputs()[0].as_numpy()[0]\n"
            f"{block(execute, 2)}"
        )
        return read_files({"model.py": source, **(files or {})}, **config)

    return read
