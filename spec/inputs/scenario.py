"""A scenario: a system, timed traffic, and optionally the order of the threads' steps."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from stallproof.spec.triton.behaviour import RELEASED, Behaviour
from stallproof.spec.triton.config import Ensemble, Instance, System
from stallproof.spec.triton.config_text import config_text

FORMAT_VERSION = 1
CLIENT = "client"


class Action(StrEnum):
    """The names of the threads' steps. Saved files hold them, so they never change."""

    # `client`
    SEND = "send"
    RELOAD = "reload"
    # `MODEL/batcher` and `MODEL/batcher-N`. `MODEL/reaper` has only `time-out`.
    CHECK_GATE = "check-gate"
    SLEEP = "sleep"
    TIME_OUT = "time-out"
    CHOOSE = "choose"
    PUSH = "push"
    # `MODEL/N`, the thread of the model's instance N
    TAKE = "take"
    WAKE_BATCHER = "wake-batcher"
    CALL = "call"
    FINISH = "finish"
    RELEASE = "release"
    ALLOCATE = "allocate"
    PARK = "park"
    # `ENSEMBLE/offers`, which also has `time-out`
    OFFER = "offer"


class Outcome(StrEnum):
    OK = "ok"
    TIMEOUT = "timeout"
    QUEUE_FULL = "queue_full"
    PENDING = "pending"
    REFUSED = "refused"  # by a sequence batcher
    FAILED = "failed"  # any error from an ensemble
    CRASHED = "crashed"  # the server died first


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    at_ms: float
    model: str
    batch: int = 1
    run_ms: float = 0
    priority: int = 0
    timeout_us: int = 0
    shape: int = 0  # where the model has a variable shape, only equal values share a batch
    instance: int | None = None  # makes it a payload bound to that instance, past the batcher
    sequence: int = 0
    start: bool = False
    end: bool = False
    step_run_ms: tuple[tuple[str, float], ...] = ()  # to an ensemble, by model; `run_ms` is for those not named
    after: str | None = None  # it is sent at `at_ms`, or once the request with this id has its answer if that is later


@dataclass(frozen=True)
class Reload:
    """An in-place reload, which can change only a model's instances."""

    at_ms: float
    model: str
    instances: tuple[Instance, ...]


@dataclass(frozen=True, slots=True)
class ScheduledStep:
    """One step of one thread. `send` takes the next request in time order, and `reload` the next reload."""

    at_ms: float
    thread: str
    action: Action
    grants: tuple[str, ...] | None = None  # what a user's allocator granted in this step, so that it need not be loaded

    def to_json(self) -> dict[str, Any]:
        step = {"at_ms": self.at_ms, "thread": self.thread, "step": self.action.value}
        return step if self.grants is None else step | {"grants": list(self.grants)}


@dataclass(frozen=True, slots=True)
class StepObservation:
    """One step of an ensemble: its execution, or the steps of a nested ensemble."""

    start_ms: float | None = None
    batch_size: int | None = None
    steps: tuple["StepObservation", ...] = ()

    def to_json(self) -> dict[str, Any]:
        if self.steps:
            return {"steps": [step.to_json() for step in self.steps]}
        return {"start_ms": self.start_ms, "batch_size": self.batch_size}


@dataclass(frozen=True, slots=True)
class Observation:
    outcome: Outcome
    start_ms: float | None = None
    end_ms: float | None = None
    batch_size: int | None = None
    steps: tuple[StepObservation, ...] = ()  # of an ensemble that answered well

    def to_json(self) -> dict[str, Any]:
        if self.outcome is Outcome.OK and not self.steps:
            return {"outcome": "ok", "start_ms": self.start_ms, "end_ms": self.end_ms, "batch_size": self.batch_size}
        if self.steps or self.outcome is Outcome.FAILED:
            steps = {"steps": [step.to_json() for step in self.steps]} if self.steps else {}
            return {"outcome": self.outcome.value, "end_ms": self.end_ms, **steps}
        return {"outcome": self.outcome.value}


@dataclass(frozen=True)
class Scenario:
    system: System
    requests: tuple[Request, ...]
    until_ms: float
    about: str = ""
    behaviour: Behaviour = RELEASED
    reloads: tuple[Reload, ...] = ()
    schedule: tuple[ScheduledStep, ...] = ()
    loop_from: int | None = None  # a lasso: the schedule repeats for ever from this index
    observed: Mapping[str, Observation] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        models = {name: model for name, model in self.system.models.items() if not model.ensemble}
        ensembles = {name: model.ensemble for name, model in self.system.models.items() if model.ensemble}
        caps = {name: ensemble.max_inflight for name, ensemble in ensembles.items() if ensemble.max_inflight}
        optional = {
            "max_inflight_requests": caps,
            "answers_in_order": caps
            and [name for name, each in models.items() if each.preserve_ordering or each.decoupled],
            "device_blocking": [name for name, model in models.items() if model.device_blocking],
            "triton_version": str(self.behaviour.release),
            "patches": list(self.behaviour.patch_names),
            "reloads": [{"at_ms": r.at_ms, "model": r.model, "config": self._reloaded_text(r)} for r in self.reloads],
            "schedule": [step.to_json() for step in self.schedule],
            "observed": {name: seen.to_json() for name, seen in self.observed.items()},
        }
        return {
            "format_version": FORMAT_VERSION,
            "about": self.about,
            "server_args": list(self.system.server.args),
            "models": {name: config_text(model) for name, model in models.items()},
            **({"ensembles": {name: _steps_json(each) for name, each in ensembles.items()}} if ensembles else {}),
            "calls": {caller: list(callees) for caller, callees in self.system.calls.items() if callees},
            "requests": [_request_json(request, self.system) for request in self.requests],
            "until_ms": self.until_ms,
            **{name: value for name, value in optional.items() if value},
            **({} if self.loop_from is None else {"loop_from": self.loop_from}),
        }

    def _reloaded_text(self, reload: Reload) -> str:
        return config_text(replace(self.system.models[reload.model], instances=reload.instances))


def _steps_json(ensemble: Ensemble) -> list[dict[str, Any]]:
    return [{"model": step.model, "after": list(step.after)} for step in ensemble.steps]


def _run_ms_json(request: Request, system: System) -> float | dict[str, float]:
    if not system.models[request.model].ensemble:
        return request.run_ms
    others = dict.fromkeys(system.step_models(request.model), request.run_ms) if request.run_ms else {}
    return others | dict(request.step_run_ms)


def _request_json(request: Request, system: System) -> dict[str, Any]:
    optional: dict[str, object] = {
        "priority": request.priority,
        "timeout_us": request.timeout_us,
        "shape": request.shape,
    }
    optional |= {"sequence": request.sequence, "start": request.start, "end": request.end, "after": request.after}
    return {
        "id": request.id,
        "at_ms": request.at_ms,
        "model": request.model,
        "batch": request.batch,
        "run_ms": _run_ms_json(request, system),
        **{name: value for name, value in optional.items() if value},
        **({} if request.instance is None else {"instance": request.instance}),
    }
