"""The model whose source is read, with what its config says that bears on its code."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class PythonModel:
    name: str
    folder: Path
    entry: Path  # the served version's model.py
    parameters: Mapping[str, str] = field(default_factory=dict)
    rendered: bool = False  # what looks like a placeholder in a parameter is the text that the model gets
    decoupled: bool | None = None  # None where a placeholder leaves it open
    has_batcher: bool = False
    has_warm_up: bool = False
    auto_complete: bool = True  # the server calls `auto_complete_config`
