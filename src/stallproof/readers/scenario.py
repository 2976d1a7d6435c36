"""Reads a scenario or a saved counterexample: the inverse of `Scenario.to_json`."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import msgspec

from stallproof.readers.files import shown
from stallproof.readers.models.refusals.resources import Uses, note_uses, resource_refusal
from stallproof.readers.models.refusals.scheduler import group_refusals, scheduler_refusals
from stallproof.readers.models.scheduling import instances_of, model_config
from stallproof.readers.pbtxt.parse import parse_config
from stallproof.readers.pbtxt.tokens import Refused
from stallproof.readers.scenario_ensembles import read_ensembles
from stallproof.readers.server_args import parse_server_args
from stallproof.readers.strict_json import LATEST_MS, Fields, read_json
from stallproof.spec.errors import (
    MAX_FILE_BYTES,
    MAX_MODELS,
    MAX_REQUESTS,
    MAX_SCENARIO_BYTES,
    MAX_SLOTS,
    InputError,
    LimitError,
)
from stallproof.spec.inputs.scenario import (
    FORMAT_VERSION,
    Action,
    Observation,
    Outcome,
    Reload,
    Request,
    Scenario,
    ScheduledStep,
    StepObservation,
)
from stallproof.spec.triton.behaviour import Behaviour, parse_patches
from stallproof.spec.triton.config import ModelConfig, ServerConfig, System
from stallproof.spec.triton.config_text import config_text
from stallproof.spec.triton.releases import DEFAULT_RELEASE, parse_release

_FIELDS = (
    *("format_version", "about", "server_args", "models", "calls", "requests", "until_ms", "observed"),
    *("device_blocking", "triton_version", "patches", "reloads", "schedule", "loop_from"),
    *("ensembles", "max_inflight_requests", "answers_in_order"),
)
_REQUEST_FIELDS = (
    *("id", "at_ms", "model", "batch", "run_ms", "priority", "timeout_us", "shape", "instance"),
    *("sequence", "start", "end", "after"),
)
_Time = Annotated[int, msgspec.Meta(ge=0, le=int(LATEST_MS))] | Annotated[float, msgspec.Meta(ge=0, le=LATEST_MS)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


def read_scenario(path: Path) -> Scenario:
    return scenario_from_json(read_json(path, MAX_SCENARIO_BYTES), shown(path))


def scenario_from_json(document: object, file: str) -> Scenario:
    top = Fields(document, file)
    if (version := top.whole("format_version", FORMAT_VERSION, least=1)) > FORMAT_VERSION:
        top.fail(f"format_version {version} is newer than this stallproof reads ({FORMAT_VERSION}): upgrade it")
    top.allow_only(_FIELDS)
    server, behaviour = _server(top)
    models = _models(top)
    models |= read_ensembles(top, models, behaviour.release)
    system = System(models, _calls(top, models), server)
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
        system=system,
        requests=_requests(top, system, most),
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
        if models[name].sequences:
            top.fail(
                f"{name!r} has sequence_batching, so Triton gives each instance a thread: drop it from device_blocking"
            )
    for name in top.texts("answers_in_order"):
        models[name] = replace(models[_known(name, models, top)], preserve_ordering=True)
    return models


def _config(text: str, name: str, place: Fields) -> ModelConfig:
    if len(text) > MAX_FILE_BYTES:
        raise LimitError(
            f"the config of {name!r} is past the file size limit of {MAX_FILE_BYTES // 2**20} MiB", place.file
        )
    try:
        config = parse_config(text, place.file).message
    except Refused as refused:
        place.fail(
            f"Triton would refuse {name!r}, at line {refused.line} of its config: {refused.cause}. {refused.fix}"
        )
    if config.HasField("ensemble_scheduling"):
        place.fail(f"{name!r} has ensemble_scheduling: list its steps under `ensembles` instead")
    if config.sequence_batching.iterative_sequence:
        place.fail(f"{name!r} has iterative_sequence, which is not modelled: leave it out")
    for refusal in chain(scheduler_refusals(config), group_refusals(config, None)):
        place.fail(f"Triton would refuse {name!r}: {refusal.cause}. {refusal.fix}")
    for group in config.instance_group:
        if group.gpus:
            group.kind = group.KIND_GPU
    active = instances_of(config, 0, place.file)
    if not active:
        place.fail(f"every instance of {name!r} is passive, so its first request would crash Triton")
    model = model_config(config, active)
    if model.slots_per_instance * len(active) > MAX_SLOTS:
        raise LimitError(f"{name!r} is past the limit of {MAX_SLOTS:,} sequence slots", place.file)
    return model


def _calls(top: Fields, models: Mapping[str, ModelConfig]) -> dict[str, tuple[str, ...]]:
    calls = top.child("calls", {})
    for caller in calls.names():
        if caller in models and models[caller].ensemble:
            calls.fail(f"{caller!r} is an ensemble, and an ensemble makes no calls: make its callees steps")
    return {
        _known(caller, models, calls): tuple(_known(callee, models, calls) for callee in calls.texts(caller))
        for caller in calls.names()
    }


def _reload(entry: Fields, models: Mapping[str, ModelConfig]) -> Reload:
    name = _known(entry.text("model"), models, entry)
    old, new = models[name], _config(entry.text("config"), name, entry)
    if old.sequences or old.ensemble:
        entry.fail(f"{name!r} is a sequence model or an ensemble, whose reload is not modelled")
    if config_text(replace(old, instances=new.instances)) != config_text(new):
        entry.fail(f"an in-place reload may change only instance_group, and this one changes more of {name!r}")
    return Reload(entry.time("at_ms"), name, new.instances)


class _PlainRequest(msgspec.Struct, forbid_unknown_fields=True):
    """Most requests are of this form, which is read several times faster. `_request` takes, or explains, any other."""

    id: str
    at_ms: _Time
    model: str
    batch: Annotated[int, msgspec.Meta(ge=1)] = 1
    run_ms: _Time = 0
    priority: _Count = 0
    timeout_us: _Count = 0
    shape: _Count = 0


def _requests(top: Fields, system: System, instances: Mapping[str, int]) -> tuple[Request, ...]:
    entries = top.listed("requests")
    if len(entries) > MAX_REQUESTS:
        raise LimitError(f"past the limit of {MAX_REQUESTS:,} requests a scenario", top.file)
    largest = {name: max(model.max_batch_size, 1) for name, model in system.models.items() if model.ensemble is None}
    requests: dict[str, Request] = {}
    read = partial(_request, system, cache(system.takes_sequences), cache(system.step_models), instances)
    for index, value in enumerate(entries):
        request = _plain_request(value, largest)
        if request is None or request.id in requests:
            entry = Fields(value, top.file, f"requests[{index}]", _REQUEST_FIELDS)
            request = read(entry)
            if request.after is not None and request.after not in requests:
                entry.fail(f"after is {request.after!r}, which is not the id of a request listed before this one")
            if request.id in requests:
                entry.fail(f"the id {request.id!r} is used twice: give each request its own")
        requests[request.id] = request
    return tuple(requests.values())


def _plain_request(value: object, largest_batch: Mapping[str, int]) -> Request | None:
    try:
        plain = msgspec.convert(value, _PlainRequest)
    except (msgspec.ValidationError, UnicodeError):
        return None
    if plain.batch > largest_batch.get(plain.model, 0) or not plain.id.isascii():
        return None
    return Request(*msgspec.structs.astuple(plain))


def _request(
    system: System,
    takes_sequences: Callable[[str], bool],
    step_models: Callable[[str], Collection[str]],
    instances: Mapping[str, int],
    entry: Fields,
) -> Request:
    models = system.models
    name = _known(entry.text("model"), models, entry)
    runners = step_models(name)
    is_ensemble = models[name].ensemble is not None
    request = Request(
        id=entry.text("id"),
        at_ms=entry.time("at_ms"),
        model=name,
        batch=entry.whole("batch", 1, least=1),
        run_ms=0 if is_ensemble else entry.time("run_ms", 0),
        priority=entry.whole("priority", 0),
        timeout_us=entry.whole("timeout_us", 0),
        shape=entry.whole("shape", 0),
        instance=entry.whole("instance") if entry.has("instance") else None,
        sequence=entry.whole("sequence", least=1) if entry.has("sequence") else 0,
        start=_flag(entry, "start"),
        end=_flag(entry, "end"),
        step_run_ms=_step_run_ms(entry, name, runners) if is_ensemble else (),
        after=entry.text("after") if entry.has("after") else None,
    )
    for runner in runners:
        if request.batch > max(largest := models[runner].max_batch_size, 1):
            entry.fail(f"batch {request.batch} is above the max_batch_size of {runner!r}, {largest}")
    if (request.sequence or request.start or request.end) and not takes_sequences(name):
        entry.fail(
            f"{name!r} has no sequence_batching, nor has any model that it leads to: "
            "drop sequence, start and end, or add sequence_batching to its config"
        )
    if request.instance is not None and (is_ensemble or models[name].sequences):
        entry.fail(f"a request to {name!r} cannot be bound to an instance: its scheduler chooses")
    if request.instance is not None and request.instance >= instances[request.model]:
        entry.fail(f"{request.model!r} has no instance {request.instance}: they count from 0")
    return request


def _flag(entry: Fields, key: str) -> bool:
    value = entry.values[key] if entry.has(key) else False
    if not isinstance(value, bool):
        entry.fail(f"{key} must be true or false")
    return value


def _step_run_ms(entry: Fields, ensemble: str, runners: Collection[str]) -> tuple[tuple[str, float], ...]:
    if not entry.values.get("run_ms"):
        return ()
    if not isinstance(entry.values["run_ms"], dict):
        entry.fail(f"{ensemble!r} is an ensemble, so run_ms must give each model's time, as in {{MODEL: 100}}")
    times = entry.child("run_ms")
    for name in times.names():
        if name not in runners:
            times.fail(f"{name!r} runs no step of {ensemble!r}: those that do are {', '.join(islice(runners, 10))}")
    return tuple((name, times.time(name)) for name in times.names())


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
            observed[name] = Observation(Outcome(entry.text("outcome")), start, end, size, _observed_steps(entry))
    return observed


def _observed_steps(entry: Fields) -> tuple[StepObservation, ...]:
    return tuple(
        StepObservation(steps=_observed_steps(step))
        if step.has("steps")
        else StepObservation(step.time("start_ms"), step.whole("batch_size"))
        for step in entry.items("steps", ("start_ms", "batch_size", "steps"), [])
    )
