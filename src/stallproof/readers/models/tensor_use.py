"""What a model does with its tensors, as far as an edit to them must know so as to break nothing.

Only a Python model gets each request's inputs apart and by name. Other backends refuse an input that the weights do not
have, and hand a ragged one over in another shape.
"""

import re
from math import prod

from stallproof.readers.files import read_bytes
from stallproof.readers.models.draft import ModelDraft
from stallproof.readers.pbtxt.schema import DataType, Message
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.deployment import Tensor

_EVERY_INPUT = re.compile(rb"""\.inputs\(\)|[\[(]["']input["']""")
_JOINS_REQUESTS = re.compile(rb"stack\(|concat|\.cat\(|\.array\(")


def smallest_output(ensemble: ModelDraft, step: Message, model: ModelDraft | None) -> Tensor | None:
    if not (model and ensemble.names_known and model.names_known) or model.is_decoupled:
        return None
    if model.completed_batch_sizes or model.is_open("max_batch_size"):
        return None
    batched = model.config.max_batch_size > 0
    known = (
        Tensor(step.output_map[each.name], DataType.Name(each.data_type), tuple(each.dims), batched)
        for index, each in enumerate(model.config.output)
        if each.name in step.output_map and each.dims and each.data_type in DataType.values()[1:]
        if not model.is_open(f"output.{index}")
    )
    return min(known, key=lambda tensor: (tensor.dims.count(-1), abs(prod(tensor.dims))), default=None)


def ignores_extra_inputs(model: ModelDraft) -> bool:
    return model.names_known and _is_python_without(_EVERY_INPUT, model)


def takes_unlike_shapes(model: ModelDraft) -> bool:
    return bool(model.entries) and _is_python_without(_JOINS_REQUESTS, model)


def _is_python_without(sign: re.Pattern[bytes], model: ModelDraft) -> bool:
    if model.config.backend != "python":
        return False
    try:
        return not any(sign.search(read_bytes(path)) for path in model.entries.values())
    except InputError:
        return False
