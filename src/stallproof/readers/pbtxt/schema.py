"""Triton's own schema of a model's config."""

import importlib.util
import runpy
from pathlib import Path
from typing import Any, TypeAlias

from stallproof.spec.triton.releases import FIELD_SINCE, Release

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


def first_release_with(field: Message) -> Release | None:
    """None for a field that every release has."""
    return FIELD_SINCE.get(field.name) or FIELD_SINCE.get(f"{field.containing_type.name}.{field.name}")
