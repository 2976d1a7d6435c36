"""Triton's `/v2/models/stats`."""

from collections.abc import Iterator

from stallproof.spec.errors import MAX_MODELS, InputError, LimitError
from stallproof.spec.inputs.live import Executions, ModelKey, ModelStats, Totals

STATS_PATH = "/v2/models/stats"
_STAGES = ("compute_input", "compute_infer", "compute_output")


def parse_stats(document: object, source: str) -> dict[ModelKey, ModelStats]:
    try:
        stats = dict(_entries(document))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(f"this is not a reply of Triton's {STATS_PATH}", source) from None
    if len(stats) > MAX_MODELS:
        raise LimitError(f"past the limit of {MAX_MODELS:,} models", source)
    return stats


def _entries(document: object) -> Iterator[tuple[ModelKey, ModelStats]]:
    if not isinstance(document, dict) or not isinstance(document["model_stats"], list):
        raise TypeError
    for entry in document["model_stats"]:
        by_size = {
            whole(batch["batch_size"]): Executions(number, sum(_figure(batch, stage, "ns") for stage in _STAGES))
            for batch in entry.get("batch_stats", ())
            if (number := _figure(batch, "compute_infer", "count"))
        }
        requests = entry["inference_stats"]
        totals = Totals(
            successes=_figure(requests, "success", "count"),
            failures=_figure(requests, "fail", "count"),
            queue_ns=_figure(requests, "queue", "ns"),
            compute_ns=sum(_figure(requests, stage, "ns") for stage in _STAGES),
            executions=sum(each.number for each in by_size.values()),
            items=sum(size * each.number for size, each in by_size.items()),
            busy_ns=sum(each.ns for each in by_size.values()),
        )
        key = ModelKey(name_of(entry["name"]), name_of(entry.get("version", "1")))
        yield key, ModelStats(totals, _figure(requests, "success", "ns"), by_size)


def _figure(holder: dict[str, dict[str, object]], name: str, part: str) -> int:
    """The gRPC client's JSON, which users also save, leaves out a zero and writes a large number as a string."""
    return whole(holder.get(name, {}).get(part, 0))


def whole(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int | str) or not 0 <= int(value) < 2**96:
        raise ValueError
    return int(value)


def name_of(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value.encode(errors="replace").decode()
