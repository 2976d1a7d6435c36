"""Reads from a Python model's source which models it calls, and what its `auto_complete_config` sets."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from stallproof.readers.calls.sources import SENDING_WORDS, SourceFiles, mentions, python_files
from stallproof.readers.files import absolute
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.calls import ModelCode

_TELLING_WORDS = (*SENDING_WORDS, b"InferenceRequest", b"auto_complete_config")


def read_model_code(
    entry: Path,
    model_dir: Path,
    model_name: str,
    parameters: Mapping[str, str],
    decoupled: bool | None,
    sources: SourceFiles,
) -> ModelCode:
    """`entry` is the served version's model.py. Where `decoupled` is None, it is told from the source."""
    entry, model_dir = absolute(entry), absolute(model_dir)
    files = chain([entry], (file for file in python_files(model_dir, entry.parent) if file != entry))
    if any(mentions(file, *_TELLING_WORDS) for file in files) or not mentions(entry, b"def execute"):
        from stallproof.readers.calls.summary import follow_model

        return follow_model(entry, model_dir, model_name, parameters, decoupled, sources)
    try:
        sources.parse(entry)
    except InputError as error:
        return ModelCode(problems=(str(error),))
    return ModelCode()
