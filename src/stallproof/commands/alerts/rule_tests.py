"""Tests for `promtool test rules`: each alert fires in its own state, and is silent in the healthy ones beside it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from stallproof.checks.queries.expand.label_values import values_for
from stallproof.checks.queries.promql.syntax import Matcher, Selector, duration
from stallproof.commands.alerts.rules import COMPUTE_TIMES, LOST_CAPACITY, MODEL_IN_TEXT, STALLED, WrittenAlert
from stallproof.spec.inputs.monitoring import EXECUTIONS, PENDING, QUEUE_TIME, SUCCESSES

_SCRAPES_A_WINDOW = 8
_EXECUTION_S = 0.1


@dataclass(frozen=True)
class _Load:
    """Steady traffic in batches of one."""

    about: str
    busy: float
    pending: int
    fires: bool = False
    growth: int = 0  # of the pending requests, each scrape
    wait_s: float = 1


def rule_tests(alerts: Sequence[WrittenAlert], scope: Sequence[Matcher]) -> Iterator[Mapping[str, object]]:
    labels = {matcher.label: values_for(matcher.label, scope)[0] for matcher in scope}
    return (_test(alert, {"version": "1", **labels, "model": alert.rule.models[0]}) for alert in alerts)


def _loads(alert: WrittenAlert) -> list[_Load]:
    model = alert.example
    threads, backlog = (model.threads, model.backlog) if model else (1, 1)
    idle, saturated = _Load("idle", 0, 0), _Load("fully used, with a steady queue", threads, backlog)
    if alert.rule.name == STALLED:
        return [_Load("requests wait, and none is answered", 0, 3, fires=True), idle, saturated]
    if alert.rule.name == LOST_CAPACITY:
        lost = _Load("a backlog beside idle instances", threads / 4, backlog, fires=True)
        in_passing = replace(lost, about="requests wait for a moment", wait_s=0.001, fires=False)
        return [lost, in_passing, saturated]
    growth = model.a_round if model else 1
    growing = replace(saturated, about="fully used, with a growing queue", growth=growth, fires=True)
    return [growing, idle, replace(saturated, about="fully used, with no queue", pending=0)]


def _test(alert: WrittenAlert, labels: Mapping[str, str]) -> Mapping[str, object]:
    """promtool evaluates every rule for each test, so one test holds all the loads, told apart by the label `load`."""
    rule, scrape_s = alert.rule, min(60, max(1, alert.window_s // _SCRAPES_A_WINDOW))
    # A stall needs no rate, and so no full window.
    minutes = 3 if rule.name == STALLED else math.ceil(alert.window_s / 60) + 4
    annotations = {name: text.replace(MODEL_IN_TEXT, labels["model"]) for name, text in rule.annotations.items()}
    series: list[dict[str, str]] = []
    expected = []
    for load in _loads(alert):
        for on_gpu in (False, True):
            own = {**labels, "load": f"{load.about}, on a GPU" if on_gpu else load.about}
            series += _series_under(load, own, on_gpu, scrape_s, math.ceil(60 * minutes / scrape_s))
            if load.fires:
                present = {name: value for name, value in {**own, **rule.labels}.items() if value}
                expected.append({"exp_labels": present, "exp_annotations": annotations})
    return {
        "name": f"{rule.name} for {labels['model']}",
        "interval": duration(1000 * scrape_s),
        "input_series": series,
        "alert_rule_test": [{"eval_time": f"{minutes}m", "alertname": rule.name, "exp_alerts": expected}],
    }


def _series_under(
    load: _Load, labels: Mapping[str, str], on_gpu: bool, scrape_s: int, scrapes: int
) -> Iterator[dict[str, str]]:
    answers = max(1, round(load.busy / _EXECUTION_S * scrape_s)) if load.busy else 0
    steps = {
        SUCCESSES: answers,
        EXECUTIONS: answers,
        QUEUE_TIME: round(answers * load.wait_s * 1e6),
        **dict.fromkeys(COMPUTE_TIMES, round(answers * _EXECUTION_S * 1e6 / len(COMPUTE_TIMES))),
    }
    yield _series(PENDING, labels, f"{load.pending}+{load.growth}x{scrapes}")
    # As for a model that was loaded after start-up, only the counters have the GPU's label.
    counters = {**labels, "gpu_uuid": "GPU-0"} if on_gpu else labels
    yield from (_series(metric, counters, f"{100 * step}+{step}x{scrapes}") for metric, step in steps.items())


def _series(metric: str, labels: Mapping[str, str], values: str) -> dict[str, str]:
    matchers = tuple(Matcher(name, "=", value) for name, value in labels.items() if value)
    return {"series": str(Selector(metric, matchers)), "values": values}
