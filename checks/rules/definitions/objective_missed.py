"""A latency objective of the settings that the model's forecast does not meet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from stallproof.checks.rules.definitions._examples import edited
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.words import counted
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.load import Objective
from stallproof.spec.results.findings import Finding, Level

if TYPE_CHECKING:
    from stallproof.spec.results.forecast import Forecast

ENTRY = Entry(
    id="objective-missed",
    level=Level.ERROR,
    summary="A model misses the latency that an objective in the settings asks of it",
    cause="The settings have an [[objective]] for the model: a load, its execution times and a p99 latency. Run on the "
    "reference scheduler under that load, the model's present config gives a higher p99, rejects more than 1 request "
    "in 100, or cannot keep up at all. The figures are sampled, with a fixed seed.",
    symptom="Under that load a real server answers too slowly, or its queue grows without end.",
    cure="Undo the change to the config, or run `stallproof forecast` with the same load and --p99, which finds the "
    "cheapest settings that meet the objective. If the model itself has become quicker, update the objective's times.",
    example=edited(
        {
            "models/ranker/config.pbtxt": """
                backend: "python"
                max_batch_size: 16
                instance_group { count: 1 kind: KIND_CPU }
                dynamic_batching { max_queue_delay_microseconds: 80000 }
                """,
            "stallproof.toml": """
                [[objective]]
                model = "ranker"
                rate = 100
                p99_ms = 50
                run_ms = "1:8,16:22"
                """,
        },
        ("80000", "2000"),
    ),
)


def _find(deployment: Deployment) -> Iterator[Result]:
    for objective in deployment.repository.objectives:
        if objective.model in deployment.repository.models:
            yield from _judge(objective, deployment)


def _judge(objective: Objective, deployment: Deployment) -> Iterator[Result]:
    from stallproof.checks.forecast.estimate import estimate
    from stallproof.checks.forecast.setup import PathBroken, PathUnknown, experiment_on, system_on_path

    repository, name = deployment.repository, objective.model
    missed: dict[int, Forecast] = {}
    forecasts: dict[str, Forecast] = {}  # most GPU counts give the same system
    for gpus in repository.gpus:
        try:
            system = system_on_path(repository, name, gpus)
            experiment = experiment_on(system, deployment.behaviour_for(system), name, objective.load, objective.times)
        except PathUnknown as error:
            yield from RULE.left_open([name], error.unknowns)
            continue
        except PathBroken:
            continue
        except InputError as error:
            raise InputError(f"the objective of {name}: {error}", objective.file, objective.line) from None
        if (key := repr(system)) not in forecasts:
            forecasts[key] = estimate(experiment)
        if not forecasts[key].meets(objective.p99_ms):
            missed[gpus] = forecasts[key]
    if missed:
        finding = _finding(objective, next(iter(missed.values())), deployment)
        yield finding if len(missed) == len(repository.gpus) else replace(finding, gpus=tuple(missed))


def _finding(objective: Objective, forecast: Forecast, deployment: Deployment) -> Finding:
    name, load = objective.model, objective.load
    traffic = f"{load.rate:,g} requests a second" if load.rate else counted(load.concurrency or 0, "client")
    flag = f"--rate {load.rate:g}" if load.rate else f"--concurrency {load.concurrency}"
    limiting = deployment.repository.models[forecast.limited_by]
    return RULE.finding(
        tuple(dict.fromkeys([name, *forecast.models])),
        limiting.file,
        limiting.line_of("dynamic_batching" if "dynamic_batching" in limiting.lines else "instance_group"),
        f"{name} misses its p99 objective of {objective.p99_ms:g} ms with {traffic}: {_shortfall(forecast)}.\n"
        f"{_figures(forecast)} The objective is at {objective.file}:{objective.line}.",
        f"Run `stallproof forecast` on {name} with {flag} --p99 {objective.p99_ms:g} and the objective's times, "
        "for the cheapest settings that meet it.",
        subject=f"{name} {flag}",
    )


def _shortfall(forecast: Forecast) -> str:
    if forecast.hangs:
        return "it stops answering"
    if forecast.p99_ms is None:
        return f"it can serve only about {forecast.throughput:,.0f} a second"
    if forecast.rejected > 0.01:
        return f"{forecast.rejected:.0%} of its requests are rejected"
    low, high = forecast.intervals["p99_ms"]
    return f"the forecast is {forecast.p99_ms:,.1f} ms (95% interval {low:,.1f} to {high:,.1f})"


def _figures(forecast: Forecast) -> str:
    latencies = (
        f" The p50 is {forecast.p50_ms:,.1f} ms and the p95 {forecast.p95_ms:,.1f} ms." if forecast.p50_ms else ""
    )
    return (
        f"In {forecast.requests:,} simulated requests, {forecast.limited_by} is {forecast.busy:.0%} busy, with a mean "
        f"batch of {forecast.mean_batch:.1f}.{latencies}"
    )


RULE = Rule(ENTRY, Deployment, _find)
