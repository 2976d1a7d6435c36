"""`stallproof forecast`: from a model's path, a load and execution times to one report."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from stallproof.checks.forecast.candidates import generous
from stallproof.checks.forecast.estimate import capacity, estimate
from stallproof.checks.forecast.experiment import Experiment
from stallproof.checks.forecast.search import Faults, search
from stallproof.checks.forecast.setup import PathUnknown, experiment_on, system_on_path
from stallproof.checks.rules.rule import OpenQuestion
from stallproof.checks.rules.run import apply_rules
from stallproof.checks.rules.undecided import undecided
from stallproof.commands.forecast.assumptions import assumptions
from stallproof.commands.forecast.reason import batch_reason
from stallproof.jobs.executor import Executor, InProcess
from stallproof.readers.deployments import read_repositories
from stallproof.readers.files import shown
from stallproof.reports.document.words import listed
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.deployment import Gap, Model, Repository
from stallproof.spec.inputs.load import ExecutionTimes, Load, check_load
from stallproof.spec.inputs.settings import Settings
from stallproof.spec.results.findings import Level
from stallproof.spec.results.forecast import Forecast, ForecastReport
from stallproof.spec.triton.behaviour import Behaviour, parse_patches
from stallproof.spec.triton.config import ModelConfig, System

log = logging.getLogger(__name__)

CURVE_SHARES_OF_CAPACITY = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95)
CURVE_MULTIPLES_OF_CLIENTS = (0.25, 0.5, 0.75, 1, 1.5, 2, 3)


def run_forecast(
    path: Path,
    settings: Settings,
    load: Load,
    times: ExecutionTimes,
    p99_ms: float | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> ForecastReport:
    check_load(load, p99_ms, lambda name: "--" + name.removesuffix("_ms").replace("_", "-"))
    executor = executor or InProcess()
    repository, name = _one_model(path, settings)
    gpus, behaviour = repository.gpus[0], Behaviour(parse_patches(settings.patches), repository.releases[-1])
    experiment = experiment_on(_system(repository, name, gpus), behaviour, name, load, times)
    on_every_gpu = frozenset(each for each in experiment.executing if not _lists_gpus(repository.models[each]))
    experiment = replace(experiment, seed=seed, on_every_gpu=on_every_gpu)

    log.info("running %s under the load", name)
    most_served = capacity(experiment)
    forecast = estimate(experiment, most_served)
    limit = forecast.limited_by
    options = None
    if p99_ms is not None:
        options = search(experiment, p99_ms, limit, _check_as_judge(repository, experiment), executor)
    return ForecastReport(
        model=name,
        load=load,
        seed=seed,
        configs=experiment.executing,
        forecast=forecast,
        capacity=most_served,
        curve=_curve(experiment, most_served, executor) if settings.report_format == "html" else (),
        reason=batch_reason(limit, experiment.executing[limit], forecast.models[limit]),
        assumed=tuple(assumptions(experiment, forecast, times, repository)),
        objective_ms=p99_ms,
        search=options,
    )


def _one_model(path: Path, settings: Settings) -> tuple[Repository, str]:
    repositories = read_repositories([path], settings)
    names = sorted({name for repository in repositories for name in repository.checked})
    if len(names) != 1:
        held = f"{len(names)} models, {listed(names, 5)}" if names else "no model"
        raise InputError(f"this holds {held}: give one model's folder, or its config.pbtxt", shown(path))
    return next(each for each in repositories if each.checked), names[0]


def _lists_gpus(model: Model) -> bool:
    return any(re.match(r"instance_group\.[0-9]+\.gpus", setting) for setting in model.lines)


def _system(repository: Repository, name: str, gpus: int) -> System:
    try:
        return system_on_path(repository, name, gpus)
    except PathUnknown as error:
        first = error.unknowns[0]
        if first.gap is Gap.SEARCH:
            raise InputError(first.detail, first.file) from None
        items = undecided([OpenQuestion("", Level.ERROR, (name,), each) for each in error.unknowns], Level.ERROR)
        raise InputError("\n".join(f"{item.reason} {item.settle}" for item in items), first.file, first.line) from None


def _curve(experiment: Experiment, most_served: float, executor: Executor) -> tuple[tuple[float, Forecast], ...]:
    load, points = experiment.load, dict[float, Experiment]()
    if load.concurrency:
        for clients in (max(1, round(load.concurrency * multiple)) for multiple in CURVE_MULTIPLES_OF_CLIENTS):
            points[clients] = replace(experiment, load=replace(load, concurrency=clients))
    elif most_served:
        points = {share * most_served: experiment.at_rate(share * most_served) for share in CURVE_SHARES_OF_CAPACITY}
    job = partial(estimate, most_served=most_served, glance=True)
    results = dict(executor.map(job, points.values(), "Running other loads"))
    return tuple((x, results[index]) for index, x in enumerate(points))


def _check_as_judge(repository: Repository, experiment: Experiment) -> Faults:
    """Any error rules settings out. So does a warning, unless no choice of instances or batching has a part in it."""
    gpus = repository.gpus[0]

    def findings(configs: Mapping[str, ModelConfig]) -> set[tuple[str, Level, tuple[str, ...], str]]:
        models = {
            name: replace(model, variants={gpus: model.variants.get(gpus, ())})
            for name, model in repository.models.items()
        }
        for name, config in configs.items():
            models[name] = replace(
                models[name], variants={gpus: (replace(models[name].loadable(gpus)[0], config=config),)}
            )
        changed = replace(repository, models=models, checked=frozenset(experiment.path), gpus=(gpus,), objectives=())
        found = apply_rules(changed, experiment.behaviour.patches).findings
        return {(each.rule, each.level, each.models, each.subject) for each in found if each.level is not Level.NOTE}

    in_any_case = findings({}) & findings({name: generous(experiment, name) for name in experiment.executing})
    tolerated = {each for each in in_any_case if Level.WARNING in each}
    return lambda configs: {rule for rule, *_ in findings(configs) - tolerated}
