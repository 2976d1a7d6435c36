"""The faults of an ensemble that show only beside the models of its steps."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from stallproof.readers.models.draft import ModelDraft
from stallproof.readers.models.refusals.dataflow import STEPS, run_order
from stallproof.readers.pbtxt.schema import DataType, Message
from stallproof.spec.inputs.deployment import Refusal, Unknown


class _Use(NamedTuple):
    """One model's view of a tensor. A type of 0 or no dims is unknown."""

    model: str
    data_type: int
    dims: tuple[int, ...]
    batched: tuple[bool, ...]  # each value that it can have


def step_refusals(ensemble: ModelDraft, models: Sequence[ModelDraft | None]) -> Iterator[Refusal]:
    """`models` has the model of each step, where that is known."""
    config = ensemble.config
    uses: dict[str, _Use] = {}
    for side in ("input", "output"):
        for index, tensor in enumerate(getattr(config, side)):
            dims = tensor.reshape.shape if tensor.HasField("reshape") else tensor.dims
            uses.setdefault(tensor.name, _use(ensemble, f"{side}.{index}", tensor, dims))
    for index, (step, model) in enumerate(zip(config.ensemble_scheduling.step, models, strict=True)):
        path = f"{STEPS}.{index}"
        if not ensemble.is_open(f"{path}.model_version"):
            yield from _version(step, model, path)
        if model is None:
            continue
        largest = model.config.max_batch_size
        if 0 < largest < config.max_batch_size and not any(d.is_open("max_batch_size") for d in (ensemble, model)):
            cause = f"its max_batch_size, {config.max_batch_size}, is above that of its step {model.name}, {largest}"
            fix = f"Lower it to {largest}, or raise the step's."
            yield Refusal("max_batch_size", cause, fix, edit=("max_batch_size", largest))
        if ensemble.names_known and model.names_known:
            yield from _mapping(step, model, path, uses)
    if ensemble.names_known and all(model and not model.is_open("model_transaction_policy") for model in models):
        yield from _streams(config, [bool(model and model.is_decoupled) for model in models])


def batch_unknowns(ensemble: ModelDraft, models: Sequence[ModelDraft | None]) -> Iterator[Unknown]:
    """The placeholders that decide whether each step takes the ensemble's largest batch."""
    own = ensemble.placeholders_in("max_batch_size")
    for model in filter(None, models):
        theirs = model.placeholders_in("max_batch_size")
        matters = (own or ensemble.config.max_batch_size > 1) and (theirs or model.config.max_batch_size > 0)
        if matters and [each.name for each in own] != [each.name for each in theirs]:
            yield from (*own, *theirs)


def _version(step: Message, model: ModelDraft | None, path: str) -> Iterator[Refusal]:
    wanted, present = step.model_version, model.folder.versions if model else ()
    served = model.versions if model else ()
    # A version with no folder may only be missing from the checkout, but hardly anyone has a version 0.
    if wanted != -1 and wanted not in served and (wanted < 1 or wanted in present):
        cause = f"a step asks for version {wanted} of {step.model_name}, which is not served"
        if not wanted:
            cause += " (a missing model_version means 0)"
        setting = f"{path}.model_version"
        yield Refusal(setting, cause, "Set model_version: -1, for the newest.", edit=(setting, -1))


def _use(model: ModelDraft, path: str, tensor: Message, dims: Sequence[int]) -> _Use:
    data_type = 0 if model.is_open(f"{path}.data_type") else tensor.data_type
    shape_open = model.is_open(f"{path}.dims") or model.is_open(f"{path}.reshape")
    batched = (False, True) if model.batch_size_open else (model.config.max_batch_size > 0,)
    return _Use(model.name, data_type, () if shape_open else tuple(dims), batched)


def _mapping(step: Message, model: ModelDraft, path: str, uses: dict[str, _Use]) -> Iterator[Refusal]:
    for side in ("input", "output"):
        mapped: Mapping[str, str] = getattr(step, f"{side}_map")
        tensors = getattr(model.config, side)
        setting = f"{path}.{side}_map.0"
        for name in () if model.completed else sorted(set(mapped) - {tensor.name for tensor in tensors}):
            yield Refusal(setting, f"its step {model.name} has no {side} {name}", f"Correct the key in {side}_map.")
        for index, tensor in enumerate(tensors):
            if tensor.name in mapped:
                use = _use(model, f"{side}.{index}", tensor, tensor.dims)
                if clash := _clash(uses.setdefault(mapped[tensor.name], use), use):
                    yield Refusal(setting, f"the tensor {mapped[tensor.name]} {clash}", "Make the two configs agree.")
            elif side == "input" and not tensor.optional and not model.is_open(f"input.{index}.optional"):
                cause = f"the input {tensor.name} of its step {model.name} is not mapped"
                yield Refusal(setting, cause, "Add it to input_map, or mark the input optional.")


def _clash(first: _Use, second: _Use) -> str | None:
    if first.data_type and second.data_type and first.data_type != second.data_type:
        names = {number: name for name, number in DataType.items()}
        return f"is {names.get(first.data_type)} in {first.model} and {names.get(second.data_type)} in {second.model}"
    pairs = [((-1,) * one + first.dims, (-1,) * two + second.dims) for one in first.batched for two in second.batched]
    if first.dims and second.dims and not any(_fit(*pair) for pair in [(first.dims, second.dims), *pairs]):
        return f"has dims {list(first.dims)} in {first.model} and {list(second.dims)} in {second.model}"
    return None


def _fit(first: Sequence[int], second: Sequence[int]) -> bool:
    return len(first) == len(second) and all(a == b or -1 in (a, b) for a, b in zip(first, second, strict=True))


def _streams(config: Message, decoupled: Sequence[bool]) -> Iterator[Refusal]:
    """Tensors that meet must come from the same decoupled step, or all from none."""
    steps = config.ensemble_scheduling.step
    origin = {tensor.name: -1 for tensor in config.input}
    fix = "Pass every one of them through the decoupled model."
    for index in run_order(config):
        origins = {origin[tensor] for tensor in steps[index].input_map.values()}
        if len(origins) > 1:
            yield Refusal(
                f"{STEPS}.{index}", f"step {index + 1} joins a decoupled model's stream to other tensors", fix
            )
            return
        origin |= dict.fromkeys(steps[index].output_map.values(), index if decoupled[index] else origins.pop())
    if len({origin[tensor.name] for tensor in config.output if tensor.name in origin}) > 1:
        yield Refusal("output", "only some of its outputs come from one decoupled model's stream", fix)
