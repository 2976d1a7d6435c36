"""The file that `diagnose --record` writes. docs/reference/diagnose.md describes format 1."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from stallproof.readers.live.stats import name_of, whole
from stallproof.spec.errors import MAX_MODELS, InputError, LimitError
from stallproof.spec.inputs.live import (
    Executions,
    ModelKey,
    ModelMetrics,
    ModelStats,
    ServerSample,
    ServerWatch,
    Totals,
)

FORMAT_VERSION = 1
KIND = "stallproof-recording"
_MOST_SAMPLES = 1000
Row = TypeVar("Row", Totals, ModelMetrics)


def is_recording(document: object) -> bool:
    return isinstance(document, dict) and document.get("kind") == KIND


def recording_text(watch: ServerWatch) -> str:
    """One line a model and a sample. A sample holds only the rows that differ from the sample before it."""
    keys = list(dict.fromkeys(key for sample in watch.samples for key in sample.totals))
    head = {
        "format_version": FORMAT_VERSION,
        "kind": KIND,
        "url": watch.url,
        "version": watch.version,
        "started": watch.started,
        "reconfigured": watch.reconfigured,
        "unread_configs": watch.unread_configs,
        "metrics_problem": watch.metrics_problem,
        "interruption": watch.interruption,
    }
    earlier = (ServerSample(0, {}, {}), *watch.samples)
    lists: dict[str, list[Any]] = {
        "configs": [{"name": name, "config": config} for name, config in watch.configs.items()],
        "models": [_model_fields(key, watch.last_stats.get(key)) for key in keys],
        "samples": [
            {
                "at_s": sample.at_s,
                "totals": _changes(keys, before.totals, sample.totals),
                "metrics": _changes(keys, before.metrics, sample.metrics),
            }
            for before, sample in zip(earlier, watch.samples, strict=False)
        ],
    }
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in head.items()]
    for name, rows in lists.items():
        lines.append(f'"{name}": [\n' + ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows) + "\n]")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _model_fields(key: ModelKey, stats: ModelStats | None) -> dict[str, object]:
    by_size = [[size, *executions] for size, executions in stats.by_batch_size.items()] if stats else []
    return {**key._asdict(), "success_ns": stats.success_ns if stats else 0, "executions": by_size}


def _changes(
    keys: list[ModelKey], before: Mapping[ModelKey, Row], now: Mapping[ModelKey, Row]
) -> dict[int, Row | None]:
    return {index: now.get(key) for index, key in enumerate(keys) if now.get(key) != before.get(key)}


def parse_recording(document: Any, file: str) -> ServerWatch:
    if not is_recording(document):
        raise InputError("this is not a recording of `stallproof diagnose --record`. Give one, or a server's URL", file)
    if document.get("format_version") != FORMAT_VERSION:
        given = json.dumps(document.get("format_version"))[:20]
        raise InputError(f"its format_version is {given}, and this stallproof reads {FORMAT_VERSION}: upgrade it", file)
    try:
        if len(document["models"]) > MAX_MODELS or len(document["samples"]) > _MOST_SAMPLES:
            raise LimitError(f"past the limit of {MAX_MODELS:,} models or {_MOST_SAMPLES:,} samples", file)
        return _watch(document)
    except KeyError as error:
        raise InputError(f"the recording is damaged: {error} is missing. Record again", file) from None
    except (TypeError, ValueError, AttributeError, IndexError):
        raise InputError("the recording is damaged: a value is not of its field's kind. Record again", file) from None


def _watch(document: dict[str, Any]) -> ServerWatch:
    keys = [ModelKey(name_of(model["name"]), name_of(model["version"])) for model in document["models"]]
    samples = tuple(_samples(document["samples"], keys))
    last_stats = {
        key: ModelStats(
            samples[-1].totals[key],
            whole(model["success_ns"]),
            {whole(size): Executions(whole(n), whole(ns)) for size, n, ns in model["executions"] if whole(n)},
        )
        for key, model in zip(keys, document["models"], strict=True)
        if key in samples[-1].totals
    }
    metrics_problem, interruption = (document.get(name) for name in ("metrics_problem", "interruption"))
    return ServerWatch(
        url=name_of(document["url"]),
        version=name_of(document["version"]),
        started=name_of(document["started"]),
        samples=samples,
        last_stats=last_stats,
        configs={name_of(entry["name"]): dict(entry["config"].items()) for entry in document["configs"]},
        reconfigured=tuple(map(name_of, document.get("reconfigured", ()))),
        unread_configs={name_of(name): name_of(why) for name, why in document.get("unread_configs", {}).items()},
        metrics_problem=None if metrics_problem is None else name_of(metrics_problem),
        interruption=None if interruption is None else name_of(interruption),
    )


def _samples(entries: list[dict[str, Any]], keys: list[ModelKey]) -> Iterator[ServerSample]:
    def changed(before: Mapping[ModelKey, Row], changes: Any, row: Callable[..., Row]) -> dict[ModelKey, Row]:
        now = dict(before)
        for index, values in changes.items():
            if values is None:
                now.pop(keys[whole(index)], None)
            else:
                now[keys[whole(index)]] = row(*map(whole, values))
        return now

    sample = ServerSample(-1, {}, {})
    for entry in entries:
        if not max(sample.at_s, 0) <= entry["at_s"] < 1e9:
            raise ValueError
        totals = changed(sample.totals, entry["totals"], Totals)
        sample = ServerSample(entry["at_s"], totals, changed(sample.metrics, entry["metrics"], ModelMetrics))
        yield sample
    if not entries:
        raise ValueError
