"""The inputs, outputs, states, warm-ups and metrics for which Triton refuses a model."""

from collections.abc import Callable, Iterator, Sequence
from math import prod

from stallproof.readers.pbtxt.schema import DataType, Message
from stallproof.spec.inputs.deployment import Refusal

# Whether a placeholder stands in the field at this path, or below it.
IsOpen = Callable[[str], bool]


def tensor_refusals(config: Message, is_open: IsOpen, completed: bool, may_batch: bool) -> Iterator[Refusal]:
    """`completed` says that the backend may fill in what the config leaves out."""
    for side in ("input", "output"):
        for index, tensor in enumerate(getattr(config, side)):
            path = f"{side}.{index}"
            if not is_open(path):
                for field, cause, fix in _tensor_faults(tensor, config.backend, completed, may_batch):
                    yield Refusal(f"{path}.{field}", f"the {side} {tensor.name or index + 1} {cause}", fix)
    for side in ("batch_input", "batch_output"):
        for index, tensor in enumerate(getattr(config, side)):
            if not is_open(f"{side}.{index}"):
                yield from _batch_tensor(config, tensor, f"{side}.{index}", completed or is_open("input"))


def extra_refusals(config: Message, is_open: IsOpen) -> Iterator[Refusal]:
    for index, state in enumerate(config.sequence_batching.state):
        path = f"sequence_batching.state.{index}"
        if state.initial_state and not is_open(path) and not _starts_well(state):
            fix = "Give it one initial_state, with a name, the state's data_type, and fixed dims that fit the state's."
            yield Refusal(f"{path}.initial_state.0", f"the state {state.input_name} has an unusable initial_state", fix)
    for index, warmup in enumerate(config.model_warmup):
        path = f"model_warmup.{index}"
        for name, sample in sorted(warmup.inputs.items()) if warmup.batch_size and not is_open(path) else ():
            if -1 in sample.dims or not sample.WhichOneof("input_data_type"):
                fix = "Give it fixed dims, and one of zero_data, random_data and input_data_file."
                yield Refusal(path, f"the warm-up input {name} has a variable size or no data", fix)
    for index, control in enumerate(config.model_metrics.metric_control):
        if not ((control.metric_identifier.family and control.histogram_options.buckets) or is_open("model_metrics")):
            fix = "Give it metric_identifier.family and histogram_options.buckets."
            yield Refusal(f"model_metrics.metric_control.{index}", "a metric control is incomplete", fix)


def _starts_well(state: Message) -> bool:
    first, *more = state.initial_state
    if more or not first.name or first.data_type != state.data_type or len(first.dims) != len(state.dims):
        return False
    return all(size != -1 and wanted in (size, -1) for size, wanted in zip(first.dims, state.dims, strict=True))


def _tensor_faults(tensor: Message, backend: str, completed: bool, may_batch: bool) -> Iterator[tuple[str, str, str]]:
    for field in ("name", "data_type", "dims"):
        if not getattr(tensor, field) and not completed:
            yield field, f"has no {field}", f"Add {field}." + " A scalar has dims: [1]." * (field == "dims")
    shape = tensor.reshape.shape
    if any(size < 1 and size != -1 for size in (*tensor.dims, *shape)):
        yield "dims", "has a dimension below 1", "Write 1 or more, or -1 for a variable size."
    elif tensor.HasField("reshape") and not shape and not may_batch:
        yield "reshape", "is reshaped to a scalar in a model that does not batch", "Remove reshape."
    elif tensor.HasField("reshape") and tensor.dims and _runs(tensor.dims) != _runs(shape):
        yield "reshape", "has dims and a reshape of different sizes", "Give both the same number of elements."
    if getattr(tensor, "format", 0) and tensor.dims and len(tensor.dims) != 3:
        yield "format", "has an image format, which needs 3 dims", "Remove format, or give 3 dims."
    for field in ("is_shape_tensor", "is_non_linear_format_io"):
        if getattr(tensor, field) and backend and backend != "tensorrt" and "$" not in backend:
            yield field, f"sets {field}, which only TensorRT supports", f"Remove {field}."
    if tensor.is_non_linear_format_io and tensor.dims and len(tensor.dims) != 3:
        yield "dims", "has a non-linear format, which needs 3 dims", "Give 3 dims."


def _runs(dims: Sequence[int]) -> list[int]:
    """The number of elements in each stretch between variable dimensions."""
    runs: list[list[int]] = [[]]
    for size in dims:
        if size == -1:
            runs.append([])
        else:
            runs[-1].append(size)
    return [prod(run) for run in runs]


def _batch_tensor(config: Message, tensor: Message, path: str, completed: bool) -> Iterator[Refusal]:
    side = path.partition(".")[0]
    if len(tensor.source_input) != 1:
        yield Refusal(path, f"a {side} has {len(tensor.source_input)} source inputs", "Name exactly one.")
    elif not completed and tensor.source_input[0] not in (each.name for each in config.input):
        yield Refusal(f"{path}.source_input", f"there is no input {tensor.source_input[0]}", "Name one of the inputs.")
    if side == "batch_input":
        if tensor.data_type not in (DataType.Value("TYPE_INT32"), DataType.Value("TYPE_FP32")):
            yield Refusal(f"{path}.data_type", "a batch_input has another type", "Use TYPE_INT32 or TYPE_FP32.")
    elif len(set(tensor.target_name)) < len(tensor.target_name):
        yield Refusal(f"{path}.target_name", "a batch_output names a target twice", "Name it once.")
    elif not completed and (missing := set(tensor.target_name) - {each.name for each in config.output}):
        yield Refusal(f"{path}.target_name", f"there is no output {min(missing)}", "Name one of the outputs.")
