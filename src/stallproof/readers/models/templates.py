"""Placeholders: fills those that have a value, and picks values that cover how the others can behave."""

import re
from collections.abc import Callable, Iterator, Sequence

from stallproof.readers.pbtxt.schema import Message
from stallproof.readers.pbtxt.statements import Placeholder
from stallproof.spec.triton.config import DEFAULT_IDLE_US

PLACEHOLDER = re.compile(r"\$\{([^{}\n:]++)(?::[^{}\n]*+)?\}|(?<!\$)\$([A-Za-z_]\w*)", re.ASCII)
# The top-level fields that bear on scheduling. "" is the top level itself.
_SCHEDULING = ("", "max_batch_size", "instance_group", "dynamic_batching", "sequence_batching", "ensemble_scheduling")
_USUAL_DELAY_US = 1_000
_HOUR_US = 3_600_000_000


def fill(text: str, value_of: Callable[[str], str | None]) -> str:
    """Replaces `${NAME}` and `$NAME`, and keeps each line's number."""

    def replacement(match: re.Match[str]) -> str:
        value = value_of(_name(match))
        return match[0] if value is None else " ".join(value.splitlines())

    return PLACEHOLDER.sub(replacement, text)


def _name(match: re.Match[str]) -> str:
    return (match[1] or match[2]).strip()


def names_in(text: str) -> list[str]:
    return [_name(match) for match in PLACEHOLDER.finditer(text)]


def bears_on_scheduling(hole: Placeholder) -> bool:
    return hole.path.partition(".")[0] in _SCHEDULING and not re.search(r"control_input|\.state\.|put_map", hole.path)


def candidates(holes: Sequence[Placeholder], config: Message) -> dict[str, list[str]]:
    """For each placeholder that a rule can depend on, values on both sides of every threshold, lowest first."""
    values: dict[str, list[int | str]] = {}
    input_holes = 0
    for hole in holes:
        if hole.field is None:
            continue
        shapes = hole.path.startswith("input.") and hole.field.name in ("dims", "allow_ragged_batch")
        input_holes += shapes
        cached = hole.field.name in ("decoupled", "enable") and hole.path.startswith(("model_trans", "response_cache"))
        # One input is enough to show that shapes can differ.
        if bears_on_scheduling(hole) or (shapes and input_holes == 1) or (cached and config.HasField("response_cache")):
            values.setdefault(hole.text, []).extend(_values(hole, config))
    ordered = {text: sorted(set(each), key=_order) for text, each in values.items() if each}
    return {text: [str(value) for value in each] for text, each in ordered.items()}


def _order(value: int | str) -> tuple[int, str]:
    return (value, "") if isinstance(value, int) else (0, value)


def _values(hole: Placeholder, config: Message) -> Iterator[int | str]:
    batching = config.dynamic_batching
    policies = (batching.default_queue_policy, *batching.priority_queue_policy.values())
    longest_timeout = max(policy.default_timeout_microseconds for policy in policies)
    # A stand-in reads as 1.
    delay = batching.max_queue_delay_microseconds if batching.max_queue_delay_microseconds > 1 else _USUAL_DELAY_US
    preferred = (*batching.preferred_batch_size, *config.sequence_batching.oldest.preferred_batch_size)
    assert hole.field is not None
    match hole.field.name:
        case "max_batch_size":
            yield from (0, 1, 2, max((64, *preferred)))
        case "preferred_batch_size":
            yield from (1, max(config.max_batch_size, 2))
        case "max_queue_delay_microseconds" if hole.path.startswith("sequence_batching"):
            idle = max(config.sequence_batching.max_sequence_idle_microseconds, DEFAULT_IDLE_US)
            yield from (0, _USUAL_DELAY_US, min(2 * idle, 2**63))
        case "max_candidate_sequences":
            yield from (1, max((1_024, *preferred)))
        case "minimum_slot_utilization":
            yield from (0, 1)
        case "max_queue_delay_microseconds":
            yield from (0, _USUAL_DELAY_US, min(max(100_000, 2 * longest_timeout), 2**63))
        case "default_timeout_microseconds":
            yield from (0, max(delay // 2, 1), min(max(1_000_000, 10 * delay), 2**63))
        case "max_queue_size":
            yield from (0, 64)
        case "priority_levels":
            yield from (0, max(2, batching.default_priority_level, *batching.priority_queue_policy))
        case "count" if "resources" in hole.path:
            yield from (1, 1_000)
        case "count":
            limited = config.instance_group[int(hole.path.split(".")[1])].rate_limiter.resources
            yield from (1, 4, 128) if limited else (1, 4)
        case "priority":
            yield from (0, 2)
        case "kind":
            yield from ("KIND_CPU", "KIND_GPU")
        case "gpus":
            yield from (0, "[]")  # an empty list is every GPU
        case "timeout_action":
            yield from ("DELAY", "REJECT")
        case "max_sequence_idle_microseconds":
            yield from (0, _HOUR_US)
        case "dims":
            yield from (-1, 1)
        case _ if hole.field.cpp_type == hole.field.CPPTYPE_BOOL:
            yield from ("false", "true")
