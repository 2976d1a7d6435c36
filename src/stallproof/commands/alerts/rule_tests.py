"""Tests for `promtool test rules`: each alert fires in its own state, and is silent in the healthy ones beside it."""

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
    for alert in alerts:
        for load in _loads(alert):
            for on_gpu in (False, True):
                yield _test(alert, load, {"version": "1", **labels, "model": alert.rule.models[0]}, on_gpu)


def _loads(alert: WrittenAlert) -> list[_Load]:
    model = alert.example
    threads, backlog = (model.threads, model.backlog) if model else (1, 1)
    idle, saturated = _Load("is idle", 0, 0), _Load("is fully used, with a steady queue", threads, backlog)
    if alert.rule.name == STALLED:
        return [_Load("answers nothing while requests wait", 0, 3, fires=True), idle, saturated]
    if alert.rule.name == LOST_CAPACITY:
        lost = _Load("has a backlog beside idle instances", threads / 4, backlog, fires=True)
        in_passing = replace(lost, about="has requests that wait for a moment", wait_s=0.001, fires=False)
        return [lost, in_passing, saturated]
    growth = model.a_round if model else 1
    growing = replace(saturated, about="is fully used, with a growing queue", growth=growth, fires=True)
    return [growing, idle, replace(saturated, about="is fully used, with no queue", pending=0)]


def _test(alert: WrittenAlert, load: _Load, labels: Mapping[str, str], on_gpu: bool) -> Mapping[str, object]:
    rule, scrape_s = alert.rule, max(1, alert.window_s // _SCRAPES_A_WINDOW)
    scrapes = 2 * _SCRAPES_A_WINDOW + 360 // scrape_s
    answers = round(load.busy / _EXECUTION_S * scrape_s)
    steps = {
        SUCCESSES: answers,
        EXECUTIONS: answers,
        QUEUE_TIME: round(answers * load.wait_s * 1e6),
        **dict.fromkeys(COMPUTE_TIMES, round(answers * _EXECUTION_S * 1e6 / len(COMPUTE_TIMES))),
    }
    # As for a model that was loaded after start-up, only the counters have the GPU's label.
    counters = {**labels, "gpu_uuid": "GPU-0"} if on_gpu else labels
    series = [_series(PENDING, labels, f"{load.pending}+{load.growth}x{scrapes}")]
    series += (_series(metric, counters, f"{100 * step}+{step}x{scrapes}") for metric, step in steps.items())
    expected = {
        "exp_labels": {name: value for name, value in {**labels, **rule.labels}.items() if value},
        "exp_annotations": {
            name: text.replace(MODEL_IN_TEXT, labels["model"]) for name, text in rule.annotations.items()
        },
    }
    outcome = "fires" if load.fires else "is silent"
    return {
        "name": f"{rule.name} {outcome} when {labels['model']} {load.about}{', on a GPU' if on_gpu else ''}",
        "interval": duration(1000 * scrape_s),
        "input_series": series,
        "alert_rule_test": [
            {
                "eval_time": duration(1000 * scrape_s * scrapes),
                "alertname": rule.name,
                "exp_alerts": [expected] if load.fires else [],
            }
        ],
    }


def _series(metric: str, labels: Mapping[str, str], values: str) -> dict[str, str]:
    matchers = tuple(Matcher(name, "=", value) for name, value in labels.items() if value)
    return {"series": str(Selector(metric, matchers)), "values": values}
