"""Reads a scenario or a saved counterexample: the inverse of `Scenario.to_json`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from stallproof.readers.files import shown
from stallproof.readers.models.refusals.resources import Uses, note_uses, resource_refusal
from stallproof.readers.models.refusals.scheduler import group_refusals, scheduler_refusals
from stallproof.readers.models.scheduling import instances_of, model_config
from stallproof.readers.pbtxt.parse import parse_config
from stallproof.readers.pbtxt.tokens import Refused
from stallproof.readers.server_args import parse_server_args
from stallproof.readers.strict_json import Fields, read_json
from stallproof.spec.errors import MAX_MODELS, MAX_REQUESTS, InputError, LimitError
from stallproof.spec.inputs.scenario import (
    FORMAT_VERSION,
    Action,
    Observation,
    Outcome,
    Reload,
    Request,
    Scenario,
    ScheduledStep,
)
from stallproof.spec.triton.behaviour import Behaviour, parse_patches
from stallproof.spec.triton.config import ModelConfig, ServerConfig, System
from stallproof.spec.triton.releases import DEFAULT_RELEASE, parse_release

_FIELDS = (
    *("format_version", "about", "server_args", "models", "calls", "requests", "until_ms", "observed"),
    *("device_blocking", "triton_version", "patches", "reloads", "schedule", "loop_from"),
)
_REQUEST_FIELDS = ("id", "at_ms", "model", "batch", "run_ms", "priority", "timeout_us", "shape", "instance")


def read_scenario(path: Path) -> Scenario:
    return scenario_from_json(read_json(path), shown(path))


def scenario_from_json(document: object, file: str) -> Scenario:
    top = Fields(document, file)
    if (version := top.whole("format_version", FORMAT_VERSION, least=1)) > FORMAT_VERSION:
        top.fail(f"format_version {version} is newer than this stallproof reads ({FORMAT_VERSION}): upgrade it")
    top.allow_only(_FIELDS)
    server, behaviour = _server(top)
    models = _models(top)
    reloads = tuple(_reload(each, models) for each in top.items("reloads", ("at_ms", "model", "config"), []))
    ever = {name: list(model.instances) for name, model in models.items()}
    most = {name: len(instances) for name, instances in ever.items()}
    for reload in reloads:
        ever[reload.model] += reload.instances
        most[reload.model] = max(most[reload.model], len(reload.instances))
    uses: Uses = {}
    for name, instances in ever.items():
        if refusal := resource_refusal(name, instances, server, uses):
            top.fail(f"Triton would refuse {name!r}: {refusal.cause}. {refusal.fix}")
        note_uses(name, instances, uses)
    schedule = _schedule(top)
    loop_from = top.whole("loop_from") if top.has("loop_from") else None
    if loop_from is not None and loop_from >= len(schedule):
        top.fail(f"loop_from is {loop_from}, past the schedule's {len(schedule)} steps")
    return Scenario(
        system=System(models, _calls(top, models), server),
        requests=_requests(top, models, most),
        until_ms=top.time("until_ms"),
        about=top.text("about", ""),
        behaviour=behaviour,
        reloads=reloads,
        schedule=schedule,
        loop_from=loop_from,
        observed=_observed(top),
    )


def _server(top: Fields) -> tuple[ServerConfig, Behaviour]:
    args = top.text("server_args") if isinstance(top.values.get("server_args"), str) else top.texts("server_args")
    patches, version = top.texts("patches"), top.text("triton_version", str(DEFAULT_RELEASE))
    try:
        flags = parse_server_args(args)
        behaviour = Behaviour(parse_patches(patches), parse_release(version))
    except InputError as error:
        top.fail(error.cause)
    for warning in flags.warnings:
        top.fail(warning)
    return flags.server, behaviour


def _known(name: str, models: Mapping[str, object], place: Fields) -> str:
    if name not in models:
        listed = ", ".join(islice(models, 10)) + (", ..." if len(models) > 10 else "")
        place.fail(f"unknown model {name!r}: the scenario's models are {listed}")
    return name


def _models(top: Fields) -> dict[str, ModelConfig]:
    texts = top.child("models")
    if len(texts.values) > MAX_MODELS:
        raise LimitError(f"past the limit of {MAX_MODELS:,} models", top.file)
    if not texts.values:
        top.fail("models is empty: a scenario needs at least one")
    models = {name: _config(texts.text(name), name, texts) for name in texts.names()}
    for name in top.texts("device_blocking"):
        models[name] = replace(models[_known(name, models, top)], device_blocking=True)
    return models


def _config(text: str, name: str, place: Fields) -> ModelConfig:
    try:
        config = parse_config(text, place.file).message
    except Refused as refused:
        place.fail(
            f"Triton would refuse {name!r}, at line {refused.line} of its config: {refused.cause}. {refused.fix}"
        )
    for scheduler in ("sequence_batching", "ensemble_scheduling"):
        if config.HasField(scheduler):
            place.fail(f"{name!r} has {scheduler}, which is not modelled: use dynamic_batching or no scheduler")
    for refusal in chain(scheduler_refusals(config), group_refusals(config, None)):
        place.fail(f"Triton would refuse {name!r}: {refusal.cause}. {refusal.fix}")
    for group in config.instance_group:
        if group.gpus:
            group.kind = group.KIND_GPU
    active = instances_of(config, 0, place.file)
    if not active:
        place.fail(f"every instance of {name!r} is passive, so its first request would crash Triton")
    return model_config(config, active)


def _calls(top: Fields, models: Mapping[str, ModelConfig]) -> dict[str, tuple[str, ...]]:
    calls = top.child("calls", {})
    return {
        _known(caller, models, calls): tuple(_known(callee, models, calls) for callee in calls.texts(caller))
        for caller in calls.names()
    }


def _reload(entry: Fields, models: Mapping[str, ModelConfig]) -> Reload:
    name = _known(entry.text("model"), models, entry)
    old, new = models[name], _config(entry.text("config"), name, entry)
    if replace(new, instances=old.instances, device_blocking=old.device_blocking) != old:
        entry.fail(f"an in-place reload may change only instance_group, and this one changes more of {name!r}")
    return Reload(entry.time("at_ms"), name, new.instances)


def _requests(top: Fields, models: Mapping[str, ModelConfig], instances: Mapping[str, int]) -> tuple[Request, ...]:
    entries = top.items("requests", _REQUEST_FIELDS)
    if len(top.values["requests"]) > MAX_REQUESTS:
        raise LimitError(f"past the limit of {MAX_REQUESTS:,} requests a scenario", top.file)
    requests: dict[str, Request] = {}
    for entry in entries:
        request = Request(
            id=entry.text("id"),
            at_ms=entry.time("at_ms"),
            model=_known(entry.text("model"), models, entry),
            batch=entry.whole("batch", 1, least=1),
            run_ms=entry.time("run_ms", 0),
            priority=entry.whole("priority", 0),
            timeout_us=entry.whole("timeout_us", 0),
            shape=entry.whole("shape", 0),
            instance=entry.whole("instance") if entry.has("instance") else None,
        )
        largest = models[request.model].max_batch_size
        if request.batch > max(largest, 1):
            entry.fail(f"batch {request.batch} is above the max_batch_size of {request.model!r}, {largest}")
        if request.instance is not None and request.instance >= instances[request.model]:
            entry.fail(f"{request.model!r} has no instance {request.instance}: they count from 0")
        if requests.setdefault(request.id, request) is not request:
            entry.fail(f"the id {request.id!r} is used twice: give each request its own")
    return tuple(requests.values())


def _schedule(top: Fields) -> tuple[ScheduledStep, ...]:
    steps = []
    for entry in top.items("schedule", ("at_ms", "thread", "step", "grants"), []):
        thread, step = entry.text("thread"), entry.text("step")
        if step not in tuple(Action):
            entry.fail(f"unknown step {step!r}: choose from {', '.join(Action)}")
        grants = tuple(entry.texts("grants")) if entry.has("grants") else None
        steps.append(ScheduledStep(entry.time("at_ms"), thread, Action(step), grants))
    return tuple(steps)


def _observed(top: Fields) -> dict[str, Observation]:
    """What a server did is no input to a simulation, so an entry that makes no sense is left out."""
    entries = top.values.get("observed")
    observed = {}
    for name, value in entries.items() if isinstance(entries, dict) else ():
        with suppress(InputError, ValueError):
            entry = Fields(value, top.file)
            start, end = (entry.time(key) if entry.has(key) else None for key in ("start_ms", "end_ms"))
            size = entry.whole("batch_size") if entry.has("batch_size") else None
            observed[name] = Observation(Outcome(entry.text("outcome")), start, end, size)
    return observed
