"""The PromQL of each alert.

Every selector is summed `without (gpu_uuid)` before it meets another. On a GPU, a model that is loaded after start-up
has its counters in series with that label and its pending gauge in one without, and they would never pair up.

No metric counts busy instances. Each request of a batch is charged the whole batch's time, so the compute time for each
success is the time of an execution, and that times the executions a second is the instances at work. It reads high
where batch sizes vary, which errs towards silence.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from stallproof.checks.queries.promql.syntax import Matcher, duration, literal_pattern
from stallproof.checks.rules.live.activity import ALL_BUSY, HANDLING_S_A_REQUEST, HANDLING_S_AN_EXECUTION
from stallproof.commands.alerts.sizing import ModelSizing
from stallproof.spec.inputs.monitoring import EXECUTIONS, FAILURES, PENDING, PREFIX, QUEUE_TIME, SUCCESSES
from stallproof.spec.results.alerts import AlertRule

STALLED, LOST_CAPACITY, OVERLOADED = "TritonModelStalled", "TritonModelLostCapacity", "TritonModelOverloaded"
COMPUTE_TIMES = tuple(f"{PREFIX}compute_{stage}_duration_us" for stage in ("input", "infer", "output"))
MODEL_IN_TEXT = "{{ $labels.model }}"
# Scrapes are few. A bursty model can show a backlog at each of them, but hardly while over a third of it is idle.
IN_USE_AT_MOST = 0.62
_MOST_MODELS_A_RULE = 100


@dataclass(frozen=True)
class WrittenAlert:
    rule: AlertRule
    window_s: int
    example: ModelSizing | None  # one of its models, for its tests; None where their configs are not known


@dataclass(frozen=True)
class _Series:
    """PromQL over some models' metrics."""

    matchers: tuple[Matcher, ...]
    window_s: int

    def over_window(self, function: str, metric: str, *more: Matcher) -> str:
        selector = f"{metric}{{{', '.join(map(_as_text, (*self.matchers, *more)))}}}[{duration(1000 * self.window_s)}]"
        labels = "gpu_uuid, reason" if metric == FAILURES else "gpu_uuid"
        return f"sum without ({labels}) ({function}({selector}))"

    def rate(self, metric: str) -> str:
        return self.over_window("rate", metric)

    def failures(self, reasons: str) -> str:
        return self.over_window("rate", FAILURES, Matcher("reason", "=~", reasons))

    @property
    def fewest_pending(self) -> str:
        return self.over_window("min_over_time", PENDING)

    def busy_at_most(self, threads: int) -> str:
        """Allows for the handling between executions, and for those that had not ended when the window did."""
        compute = "\n    + ".join(map(self.rate, COMPUTE_TIMES))
        return (
            f"(\n  (\n    {compute}\n  ) / {self.rate(SUCCESSES)} / 1e6 + {HANDLING_S_AN_EXECUTION}\n"
            f") * ({self.rate(EXECUTIONS)} + {threads} / {self.window_s})\n"
            f"+ {HANDLING_S_A_REQUEST} * {self.rate(SUCCESSES)}"
        )


def _as_text(matcher: Matcher) -> str:
    """Escapes what Helm, Grafana or a shell would take for a placeholder, so that a name stays a name everywhere."""
    label, operator = matcher.label, matcher.op
    value = str(matcher).removeprefix(label + operator)
    return label + operator + re.sub(r"[{}$<>`]|[^ -~]", lambda found: _escaped(found[0]), value)


def _escaped(character: str) -> str:
    return f"\\u{ord(character):04x}" if ord(character) < 0x10000 else f"\\U{ord(character):08x}"


def write_alerts(
    models: Sequence[ModelSizing], unread: Sequence[str], scope: Sequence[Matcher], window_s: int
) -> list[WrittenAlert]:
    """Models with the same figures share a rule."""

    def series(names: Sequence[str], seconds: int = window_s) -> _Series:
        one, pattern = len(names) == 1, "|".join(map(literal_pattern, names))
        return _Series((*scope, Matcher("model", "=", names[0]) if one else Matcher("model", "=~", pattern)), seconds)

    def stall_window_s(model: ModelSizing) -> int:
        return max(
            window_s, 60 * math.ceil(2 * model.longest_hold_s / 60) if 2 * model.longest_hold_s > window_s else 0
        )

    written = []
    for first, names in _alike(models, stall_window_s):
        seconds = stall_window_s(first)
        written.append(WrittenAlert(_stalled(names, series(names, seconds)), seconds, first))
    if unread:
        written.append(WrittenAlert(_stalled(unread, series(unread)), window_s, None))
    measurable = [model for model in models if not model.hides_idle_time]
    for first, names in _alike(measurable, lambda model: (model.threads, model.backlog, model.overdue_us)):
        written.append(WrittenAlert(_lost_capacity(names, series(names), first), window_s, first))
    for first, names in _alike(models, lambda m: (m.threads, m.a_round, m.queue_cap, m.shows_its_work)):
        written.append(WrittenAlert(_overloaded(names, series(names), first), window_s, first))
    return _told_apart(written)


def _alike(
    models: Sequence[ModelSizing], figures: Callable[[ModelSizing], Hashable]
) -> Iterator[tuple[ModelSizing, list[str]]]:
    groups: defaultdict[Hashable, list[ModelSizing]] = defaultdict(list)
    for model in models:
        groups[figures(model)].append(model)
    for group in groups.values():
        for start in range(0, len(group), _MOST_MODELS_A_RULE):
            yield group[start], [model.name for model in group[start : start + _MOST_MODELS_A_RULE]]


def _told_apart(written: Sequence[WrittenAlert]) -> list[WrittenAlert]:
    """promtool takes two rules of one name and the same labels for a slip."""
    told = []
    for name in (STALLED, LOST_CAPACITY, OVERLOADED):
        alike = [each for each in written if each.rule.name == name]
        for number, each in enumerate(alike, 1):
            labels = {**each.rule.labels, "variant": str(number)} if len(alike) > 1 else each.rule.labels
            told.append(replace(each, rule=replace(each.rule, labels=labels)))
    return told


def _alert(name: str, models: Sequence[str], expr: str, for_s: int, severity: str, summary: str) -> AlertRule:
    annotations = {
        "summary": f"{MODEL_IN_TEXT} {summary}",
        "description": "`stallproof diagnose URL MODEL_REPOSITORY`, with this pod's HTTP address, looks for the cause.",
    }
    return AlertRule(name, tuple(models), expr, duration(1000 * for_s), {"severity": severity}, annotations)


def _stalled(models: Sequence[str], series: _Series) -> AlertRule:
    # A queue with a timeout empties itself. One timeout stays in the window for a while, and is no stall.
    timing_out = series.over_window("changes", FAILURES, Matcher("reason", "=", "REJECTED"))
    expr = f"(\n  {series.fewest_pending} > 0\n  or\n  {timing_out} >= 3\n)\nunless\n{series.rate(SUCCESSES)} > 0"
    return _alert(STALLED, models, expr, 60, "critical", "has requests waiting, and answers none.")


def _lost_capacity(models: Sequence[str], series: _Series, model: ModelSizing) -> AlertRule:
    expr = (
        f"{series.fewest_pending} >= {model.backlog}\n"
        f"and\n{series.rate(QUEUE_TIME)}\n/ {series.rate(SUCCESSES)} > {model.overdue_us}\n"
        f"and\n{series.busy_at_most(model.threads)}\n< {IN_USE_AT_MOST} * {model.threads}\n"
        # A failed execution's time is in no counter.
        f"unless\n{series.failures('BACKEND|OTHER')}\n> 0.1 * {series.rate(SUCCESSES)}"
    )
    summary = f"has a backlog, and leaves over a third of its {model.threads} instance(s) idle."
    return _alert(LOST_CAPACITY, models, expr, 180, "critical", summary)


def _overloaded(models: Sequence[str], series: _Series, model: ModelSizing) -> AlertRule:
    growing = f"{series.over_window('deriv', PENDING)} * {series.window_s} >= {model.a_round}"
    if model.shows_its_work:
        growing += f"\nand\n{series.busy_at_most(model.threads)}\n>= {ALL_BUSY} * {model.threads}"
    else:
        growing += f"\nand\n{series.rate(SUCCESSES)} > 0"
    signs = [growing, f"{series.failures('REJECTED')} > 0"]
    if model.queue_cap:  # Triton counts no request that a full queue refuses
        signs.append(f"{series.over_window('max_over_time', PENDING)} >= {model.queue_cap}")
    summary = "cannot serve its traffic: its queue grows, or requests are refused."
    return _alert(OVERLOADED, models, "\nor\n".join(signs), 180, "warning", summary)
