"""Makes an experiment from a user's repository, or says what is missing for one."""

from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from stallproof.checks.forecast.experiment import Experiment
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.deployment import Gap, Model, Repository, Unknown
from stallproof.spec.inputs.load import ExecutionTimes, Load, MeasuredTime, RunTimes
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import ModelConfig, System

MOST_VISITS = 100  # calls and steps for one request
SHORTEST_RUN_MS = 0.001


class PathUnknown(Exception):
    """The files leave open something that the forecast depends on."""

    def __init__(self, *unknowns: Unknown) -> None:
        self.unknowns = unknowns


class PathBroken(InputError):
    """The path cannot run at all, which `check` reports under a rule of its own."""


def system_on_path(repository: Repository, name: str, gpus: int) -> System:
    models: dict[str, ModelConfig] = {}
    calls: dict[str, tuple[str, ...]] = {}
    reaches: dict[str, tuple[str, ...]] = {}
    waiting = [name]
    for each in waiting:
        model = repository.models[each]
        models[each] = _one_config(model, gpus)
        if awaited := _awaited_callees(model):
            calls[each] = awaited
        reaches[each] = (*awaited, *(step.model for step in model.steps or ()))
        for other in reaches[each]:
            if other not in repository.models:
                cause = (
                    f"{each} sends requests to {other}, which is not beside it. Put their folders in one repository."
                )
                raise PathUnknown(Unknown(Gap.SEARCH, each, model.file, detail=cause))
            if other not in waiting:
                waiting.append(other)
    try:
        TopologicalSorter(reaches).prepare()
    except CycleError as error:
        ring = " -> ".join(reversed(error.args[1]))
        raise PathBroken(
            f"its calls form a ring, {ring}, so a request never ends", repository.models[name].file
        ) from None
    return System(models, calls, repository.server)


def _one_config(model: Model, gpus: int) -> ModelConfig:
    if model.opaque:
        raise PathUnknown(*model.opaque)
    loadable = model.loadable(gpus)
    if model.refusals or not loadable:
        refusal = (model.refusals or model.variants[gpus][0].refusals)[0]
        line = refusal.line or model.line_of(refusal.setting)
        raise PathBroken(f"Triton would not load {model.name}: {refusal.cause}. {refusal.fix}", model.file, line)
    config = loadable[0].config
    if any(variant.config != config for variant in loadable):
        raise PathUnknown(*loadable[0].values)
    if model.unresolved and (model.unresolved_may_hold or model.steps is not None):
        raise PathUnknown(*model.unresolved)
    if not (config.instances or config.ensemble):
        raise PathBroken(f"every instance of {model.name} is passive, so it serves nothing", model.file)
    return config


def _awaited_callees(model: Model) -> tuple[str, ...]:
    """Of the newest version, which is the one that a client gets unless it names another."""
    calls = model.calls.get(model.versions[0], ()) if model.versions else ()
    return tuple(call.callee for call in calls if call.callee and call.holds is not False)


def experiment_on(system: System, behaviour: Behaviour, name: str, load: Load, times: ExecutionTimes) -> Experiment:
    experiment = Experiment(system, behaviour, name, load, {})
    if (visits := experiment.visits.total()) > MOST_VISITS:
        raise InputError(f"a request to {name} makes {visits:,} calls and steps, past the limit of {MOST_VISITS}")
    if system.takes_sequences(name) != (load.sequence_length is not None):
        if load.sequence_length is None:
            raise InputError(
                f"{name} takes sequences: say how many requests one has, with --sequence-length N "
                "(in an objective, sequence_length)"
            )
        raise InputError(f"{name} takes no sequences: leave out the sequence length")
    if load.shapes > 1 and not any(config.variable_shape for config in experiment.executing.values()):
        raise InputError(f"{name} has no batched input of a variable size: leave out the number of shapes")
    given = _by_model(times.given, experiment)
    return replace(
        experiment,
        run_times={each: given.get(each) or _own_times(each, experiment, times) for each in experiment.executing},
    )


def _by_model(given: Mapping[str, RunTimes], experiment: Experiment) -> dict[str, RunTimes]:
    """Times with no name are those of the model asked about."""
    named = {name or experiment.model: times for name, times in given.items()}
    for name in named:
        if name not in experiment.executing:
            raise InputError(
                f"there are run times for {name}, which executes nothing on this path. "
                f"Give them as MODEL=BATCH:MS,... for each of: {', '.join(experiment.executing)}"
            )
    return named


def _own_times(name: str, experiment: Experiment, times: ExecutionTimes) -> RunTimes:
    """A server counts the wait for a call as part of the caller's execution, so that wait is taken out."""
    callees = experiment.sends_to(name)
    prefix = f"{name}=" if len(experiment.path) > 1 else ""
    by_hand = f"--run-ms {prefix}1:8,16:22 (batch size:milliseconds; in an objective, run_ms)"
    if not times.source:
        raise InputError(f"there are no execution times for {name}. Pass {by_hand}, or --stats with a server's URL")
    for each in (name, *callees):
        if each not in times.answer_ms:
            others = ", ".join(sorted(times.answer_ms)[:10]) or "no model"
            cause = (
                f"it has no statistics of {each}, only of {others}. Pass those of a server that runs it, or {by_hand}"
            )
            raise InputError(cause, times.source)
    if name not in times.measured:
        cause = f"it shows no execution of {name}. Send the model some requests and read it again, or pass {by_hand}"
        raise InputError(cause, times.source)
    in_calls_ms = sum(times.answer_ms[callee] for callee in callees)
    return RunTimes(
        tuple(
            MeasuredTime(size, max(SHORTEST_RUN_MS, ms - size * in_calls_ms), executions)
            for size, ms, executions in times.measured[name].measured
        )
    )
