"""The faults of an ensemble that its own config shows."""

from collections import defaultdict
from collections.abc import Iterator

from stallproof.readers.pbtxt.schema import Message
from stallproof.spec.inputs.deployment import Refusal

STEPS = "ensemble_scheduling.step"


def ensemble_refusals(config: Message, names_known: bool) -> Iterator[Refusal]:
    for field, _ in config.ListFields():
        if field.name in ("instance_group", "optimization", "model_warmup"):
            yield Refusal(field.name, f"an ensemble may not have {field.name}", "Move it to the steps' models.")
    if names_known:
        # One broken link shows at every tensor after it, so only the first is told.
        first = next(_flow_refusals(config), None)
        yield from [first] if first else []


def _flow_refusals(config: Message) -> Iterator[Refusal]:
    steps = config.ensemble_scheduling.step
    if not steps:
        yield Refusal("ensemble_scheduling", "the ensemble has no step", "Add one.")
    writers: dict[str, int] = {}
    readers: dict[str, list[int]] = defaultdict(list)
    for index, step in enumerate(steps):
        for field in ("model_name", "input_map", "output_map"):
            if not getattr(step, field):
                yield Refusal(f"{STEPS}.{index}", f"step {index + 1} has no {field}", "Add it.")
        for tensor in sorted(step.output_map.values()):
            if tensor in writers:
                yield Refusal(f"{STEPS}.{index}", f"the tensor {tensor} is written twice", "Rename one of the two.")
            writers[tensor] = index
        for tensor in sorted(set(step.input_map.values())):
            readers[tensor].append(index)
    for side in ("input", "output"):
        for index, tensor in enumerate(getattr(config, side)):
            if tensor.name not in writers and tensor.name not in readers:
                cause = f"no step uses the ensemble's {side} {tensor.name}"
                yield Refusal(f"{side}.{index}", cause, f"Add it to a step's {side}_map, or remove it.")
    inputs = {tensor.name for tensor in config.input}
    for tensor, indexes in readers.items():
        if tensor not in writers and tensor not in inputs:
            cause = f"step {indexes[0] + 1} reads the tensor {tensor}, which is no input and which no step writes"
            yield Refusal(f"{STEPS}.{indexes[0]}", cause, "Correct the name, or add it to the ensemble's inputs.")
    ready = inputs | {tensor for index in run_order(config) for tensor in steps[index].output_map.values()}
    outputs = {tensor.name for tensor in config.output}
    for tensor, index in writers.items():
        if tensor not in ready:
            cause = f"step {index + 1} can never run: the steps wait for each other's tensors in a ring"
            yield Refusal(f"{STEPS}.{index}", cause, "Make every step's inputs come from earlier steps.")
        elif tensor not in readers and tensor not in outputs:
            cause = f"nothing uses the tensor {tensor}, which step {index + 1} writes"
            yield Refusal(f"{STEPS}.{index}", cause, "Remove it from output_map, or add it to the ensemble's outputs.")


def run_order(config: Message) -> list[int]:
    """The steps that can run, each after those whose tensors it reads."""
    steps = config.ensemble_scheduling.step
    lacking = [set(step.input_map.values()) for step in steps]
    readers: dict[str, list[int]] = defaultdict(list)
    for index, tensors in enumerate(lacking):
        for tensor in tensors:
            readers[tensor].append(index)
    order = []
    ready = [tensor.name for tensor in config.input]
    while ready:
        tensor = ready.pop()
        for index in readers.pop(tensor, ()):
            lacking[index].remove(tensor)
            if not lacking[index]:
                order.append(index)
                ready += sorted(steps[index].output_map.values())
    return order
