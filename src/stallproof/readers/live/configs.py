"""A model's config in force: fetched as JSON, cleared of what may be secret, and written as `config.pbtxt`."""

import re
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote

from stallproof.spec.errors import InputError

# What the rules read. The rest, such as warm-up data, tags and accelerator options, is never kept.
_KEPT = (
    *("name", "platform", "backend", "runtime", "default_model_filename", "model_transaction_policy", "response_cache"),
    *("max_batch_size", "input", "output", "batch_input", "batch_output", "instance_group"),
    *("dynamic_batching", "sequence_batching", "ensemble_scheduling"),
)
_HARMLESS = re.compile(r"(?i)true|false|yes|no|[0-9]{1,3}")
_ENGINE_PARAMETER = "gpt_model_type"  # its presence shows a TensorRT-LLM engine


def config_path(model: str) -> str:
    """A name stays one segment of the path, whatever it holds."""
    segment = quote(model, safe="")
    return f"/v2/models/{segment if segment.strip('.') else segment.replace('.', '%2E')}/config"


def without_secrets(config: object, models: Collection[str], source: str) -> dict[str, Any]:
    """Parameters often hold tokens. Those that name loaded models, or are switches, can decide a call, and stay."""
    if not isinstance(config, dict):
        raise InputError("this is not a model's config", source)

    def harmless(name: str, parameter: object) -> bool:
        value = parameter.get("string_value") if isinstance(parameter, dict) else None
        if not isinstance(value, str):
            return False
        words = re.findall(r"""[^\s,;\[\]"']+""", value)
        return name == _ENGINE_PARAMETER or bool(_HARMLESS.fullmatch(value)) or all(word in models for word in words)

    parameters = config.get("parameters")
    given = parameters.items() if isinstance(parameters, dict) else ()
    kept = {name: config[name] for name in _KEPT if name in config}
    return kept | {"parameters": {name: parameter for name, parameter in given if harmless(name, parameter)}}


def as_pbtxt(config: Mapping[str, Any], versions: Collection[int], parameters: Mapping[str, str], source: str) -> str:
    """`parameters` stand in for those that were cleared."""
    from google.protobuf import json_format, text_format

    from stallproof.readers.pbtxt.schema import ConfigMessage

    try:
        message = json_format.ParseDict(dict(config), ConfigMessage(), ignore_unknown_fields=True)
    except (json_format.ParseError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"this is not a model's config: {error}", source) from None
    message.version_policy.specific.versions.extend(versions)
    for name, value in parameters.items():
        if name not in message.parameters:
            message.parameters[name].string_value = value
    return str(text_format.MessageToString(message))
