"""Triton's own schema of a model's config."""

import importlib.util
import runpy
from pathlib import Path
from typing import Any, TypeAlias

from stallproof.spec.triton.behaviour import ENSEMBLE_INFLIGHT_CAP_SINCE, Release

# The generated classes have no type information.
Message: TypeAlias = Any


def _load() -> dict[str, Any]:
    """Runs the generated module alone, since importing its package would bring in grpc and numpy."""
    package = importlib.util.find_spec("tritonclient")
    if package is None or not package.submodule_search_locations:
        raise ModuleNotFoundError("No module named 'tritonclient'", name="tritonclient")
    return runpy.run_path(str(Path(package.submodule_search_locations[0], "grpc", "model_config_pb2.py")))


_SCHEMA = _load()
ConfigMessage: Message = _SCHEMA["ModelConfig"]
DataType: Message = _SCHEMA["DataType"]
InstanceGroup: Message = _SCHEMA["ModelInstanceGroup"]

# Fields that older releases refuse as unknown.
FIELD_SINCE = {
    "max_inflight_requests": ENSEMBLE_INFLIGHT_CAP_SINCE,
    "model_metrics": Release(24, 11),
    "is_non_linear_format_io": Release(24, 8),
    "runtime": Release(24, 1),
    "iterative_sequence": Release(23, 11),
    "use_growable_memory": Release(23, 11),
    "use_same_buffer_for_input_output": Release(23, 11),
}
