"""The scheduling settings for which Triton refuses a model that it has parsed."""

import re
from collections.abc import Iterator

from stallproof.readers.pbtxt.schema import DataType, InstanceGroup, Message
from stallproof.spec.inputs.deployment import Refusal

_CORRELATION_TYPES = ("TYPE_UINT64", "TYPE_INT64", "TYPE_UINT32", "TYPE_INT32", "TYPE_STRING")


def scheduler_refusals(config: Message) -> Iterator[Refusal]:
    if config.max_batch_size < 0:
        yield Refusal("max_batch_size", "max_batch_size is negative", "Set it to 0 or more.")
    if config.HasField("dynamic_batching"):
        yield from _preferred_sizes(config.dynamic_batching, "dynamic_batching", config.max_batch_size)
        yield from _priorities(config.dynamic_batching)
        yield from _ordering(config.dynamic_batching)
    if config.HasField("sequence_batching"):
        yield from _sequences(config)
    decoupled = config.model_transaction_policy.decoupled
    if config.response_cache.enable and (decoupled or config.HasField("sequence_batching")):
        kind = "a decoupled model" if decoupled else "a sequence batcher"
        cause = f"the response cache cannot serve {kind}"
        yield Refusal("response_cache.enable", cause, "Remove response_cache.", edit=("response_cache", None))


def _preferred_sizes(batcher: Message, path: str, largest: int) -> Iterator[Refusal]:
    fitting = [size for size in batcher.preferred_batch_size if 1 <= size <= largest]
    edit = (f"{path}.preferred_batch_size", str(fitting) if fitting else None)
    for index, size in enumerate(batcher.preferred_batch_size):
        setting = f"{path}.preferred_batch_size.{index}"
        if size < 1:
            yield Refusal(setting, f"the preferred batch size {size} is below 1", "Remove that size.", edit=edit)
        elif size > largest:
            cause = f"the preferred batch size {size} is above max_batch_size, {largest}"
            yield Refusal(setting, cause, f"Remove that size, or set max_batch_size to {size} or more.", edit=edit)


def _priorities(batching: Message) -> Iterator[Refusal]:
    levels = batching.priority_levels
    if levels and not 1 <= batching.default_priority_level <= levels:
        field = "default_priority_level" if batching.default_priority_level else "priority_levels"
        cause = f"default_priority_level is {batching.default_priority_level or 'not set'}, with {levels} levels"
        fix = f"Set default_priority_level to one of 1 to {levels}; {levels} is served last."
        yield Refusal(f"dynamic_batching.{field}", cause, fix, edit=("dynamic_batching.default_priority_level", levels))
    for level in sorted(batching.priority_queue_policy) if levels else ():
        if not 1 <= level <= levels:
            cause = f"priority_queue_policy names level {level}, outside 1 to {levels}"
            yield Refusal("dynamic_batching.priority_queue_policy", cause, "Change its key, or add levels.")


def _ordering(batching: Message) -> Iterator[Refusal]:
    if not batching.preserve_ordering:
        return
    setting = "dynamic_batching.preserve_ordering"
    remove = "Remove preserve_ordering; answers can then overtake each other."
    if batching.priority_levels > 1:
        cause = "preserve_ordering allows one priority level at most"
        yield Refusal(setting, cause, f"{remove} Or remove the priority levels.", edit=(setting, None))
    policies = (batching.default_queue_policy, *batching.priority_queue_policy.values())
    if any(policy.default_timeout_microseconds and policy.timeout_action == policy.DELAY for policy in policies):
        cause = "preserve_ordering conflicts with a timeout whose action is DELAY"
        yield Refusal(setting, cause, f"{remove} Or use timeout_action: REJECT.", edit=(setting, None))


def _sequences(config: Message) -> Iterator[Refusal]:
    batcher = config.sequence_batching
    yield from _preferred_sizes(batcher.oldest, "sequence_batching.oldest", config.max_batch_size)
    if batcher.direct.minimum_slot_utilization < 0 or batcher.direct.minimum_slot_utilization > 1:
        setting = "sequence_batching.direct.minimum_slot_utilization"
        yield Refusal(setting, "minimum_slot_utilization is outside 0 to 1", "Write it as a fraction.")
    names: set[str] = set()
    kinds: set[int] = set()
    for index, tensor in enumerate(batcher.control_input):
        setting = f"sequence_batching.control_input.{index}"
        if not tensor.name or tensor.name in names:
            yield Refusal(setting, "a control input has no name of its own", "Give each one a different name.")
        names.add(tensor.name)
        for control in tensor.control:
            if control.kind in kinds:
                yield Refusal(setting, "two controls are of the same kind", "Keep one control of each kind.")
            kinds.add(control.kind)
            yield from _control(control, setting)


def _control(control: Message, setting: str) -> Iterator[Refusal]:
    pairs = [len(each) for each in (control.int32_false_true, control.fp32_false_true, control.bool_false_true) if each]
    if control.kind == control.CONTROL_SEQUENCE_CORRID:
        if pairs or control.data_type not in map(DataType.Value, _CORRELATION_TYPES):
            fix = f"Give it only a data_type, one of {', '.join(_CORRELATION_TYPES)}."
            yield Refusal(setting, "the correlation id's control has false/true values or an unusable type", fix)
    elif control.kind in control.Kind.values() and pairs != [2]:
        fix = "Set exactly one of int32_false_true, fp32_false_true and bool_false_true, with two entries."
        yield Refusal(setting, "a control does not have one pair of false and true values", fix)


def group_refusals(config: Message, gpus: int | None) -> Iterator[Refusal]:
    """With `gpus` None, every GPU that is named exists."""
    for index, group in enumerate(config.instance_group):
        path = f"instance_group.{index}"
        missing = [gpu for gpu in group.gpus if gpu < 0 or (gpus is not None and gpu >= gpus)]
        if group.kind not in InstanceGroup.Kind.values():
            yield Refusal(f"{path}.kind", f"{group.kind} is no kind of instance", "Write KIND_GPU or KIND_CPU.")
        elif group.gpus and group.kind in (InstanceGroup.KIND_CPU, InstanceGroup.KIND_MODEL):
            cause = f"a {InstanceGroup.Kind.Name(group.kind)} group lists gpus"
            yield Refusal(f"{path}.gpus", cause, "Remove gpus, or use KIND_GPU.", edit=(f"{path}.gpus", None))
        elif missing:
            cause = f"an instance group names GPU {missing[0]}, which the server does not have"
            yield Refusal(f"{path}.gpus", cause, "List only GPUs that exist, counting from 0, or remove gpus.")
        elif gpus == 0 and group.kind == InstanceGroup.KIND_GPU:
            yield Refusal(f"{path}.kind", "a KIND_GPU group needs a GPU, and the server has none", "Use KIND_CPU.")
        if group.profile and config.backend and config.backend != "tensorrt" and "$" not in config.backend:
            setting = f"{path}.profile"
            yield Refusal(setting, "only a TensorRT model has profiles", "Remove profile.", edit=(setting, None))
        elif not all(re.match(r"\s*(\+?[0-9]|\$)", profile) for profile in group.profile):
            yield Refusal(f"{path}.profile", "a profile is not an index", 'Write its number, such as "0".')
