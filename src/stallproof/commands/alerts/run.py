"""`stallproof alerts`: from paths to rules, their tests, and what they cannot show."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from stallproof.checks.queries.expand.label_values import values_for
from stallproof.checks.queries.promql.parsing import parse
from stallproof.checks.queries.promql.syntax import Matcher, Selector, UnsupportedError, duration
from stallproof.checks.rules.run import apply_rules
from stallproof.checks.rules.words import some
from stallproof.commands.alerts.rule_tests import rule_tests
from stallproof.commands.alerts.rules import write_alerts
from stallproof.commands.alerts.sizing import ModelSizing, sizings
from stallproof.readers.deployments import read_repositories
from stallproof.readers.files import shown
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.deployment import Repository
from stallproof.spec.inputs.monitoring import PENDING
from stallproof.spec.inputs.settings import Settings
from stallproof.spec.results.alerts import AlertsReport, BlindSpot
from stallproof.spec.triton.behaviour import parse_patches
from stallproof.spec.triton.releases import ReleaseTrait

DEFAULT_WINDOW_S = 120
_OUR_LABELS = ("model", "gpu_uuid", "reason", "__name__")
# Faults of a running server that leave no request pending, or no metric to read.
_SHOWN_BY_NO_METRIC = {
    "ensemble-queue-hang": "an ensemble that never answers has no request pending on any model",
    "unanswered-request": "a request that its model took and never answered is no longer pending",
    "mixed-shapes": "a batch of unlike shapes is counted as any other",
    "ensemble-refusal-crash": "the server dies, so alert on `up` and on its restarts",
    "frontend-freeze": "requests wait in the HTTP frontend, which counts none, so probe it from outside",
    "load-deadlock": "a model that never loads has no series",
}


def run_alerts(paths: Sequence[Path], settings: Settings, window_s: int, selector: str) -> AlertsReport:
    scope = _scope(selector)
    repositories = read_repositories(paths, settings)
    models, unread = sizings(repositories)
    if not models and not unread:
        places = some(shown(path) for path in paths)
        raise InputError(f"no model with a queue in {places}. Give a model repository, or a tree that holds one.")
    alerts = write_alerts(models, unread, scope, window_s)
    return AlertsReport(
        models=tuple(sorted([*(model.name for model in models), *unread])),
        rules=tuple(alert.rule for alert in alerts),
        tests=tuple(rule_tests(alerts, scope)),
        blind_spots=tuple(_blind_spots(repositories, settings, models, unread)),
        notes=tuple(_notes(repositories, models, window_s)),
    )


def _scope(selector: str) -> tuple[Matcher, ...]:
    advice = """write --selector as PromQL's label matchers, such as 'namespace="serving",job="triton"'"""
    try:
        parsed = parse(f"{PENDING}{{{selector.strip().removeprefix('{').removesuffix('}')}}}")
        matchers = parsed.matchers if isinstance(parsed, Selector) else None
        if matchers is None or not all(values_for(matcher.label, matchers) for matcher in matchers):
            raise InputError(advice)
    except UnsupportedError:
        raise InputError(advice) from None
    if taken := [matcher.label for matcher in matchers if matcher.label in _OUR_LABELS]:
        raise InputError(f"--selector may not name {some(taken)}: the rules do. To choose models, give their paths.")
    return matchers


def _notes(repositories: Sequence[Repository], models: Sequence[ModelSizing], window_s: int) -> Iterator[str]:
    yield (
        f"The window is {duration(1000 * window_s)}. It must hold four scrapes and three of the slowest executions; "
        "--window sets it."
    )
    if differing := [model.name for model in models if model.threads_differ]:
        yield (
            f"The instances of {some(differing, 8)} depend on the GPUs or on a placeholder, and the fewest were taken. "
            "A loss among more goes unseen: give --gpus or --set."
        )
    oldest = min(repository.releases[-1] for repository in repositories)
    if not ReleaseTrait.PENDING_METRIC.is_in(oldest):
        since = ReleaseTrait.PENDING_METRIC.since
        yield f"Triton {oldest} has no {PENDING}, which these alerts need: upgrade to {since}."


def _blind_spots(
    repositories: Sequence[Repository], settings: Settings, models: Sequence[ModelSizing], unread: Sequence[str]
) -> Iterator[BlindSpot]:
    """Those that `check` finds in these models come first."""
    found: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for repository in repositories:
        for finding in apply_rules(repository, parse_patches(settings.patches)).findings:
            found[finding.rule] |= dict.fromkeys(finding.models)
    for rule in sorted(_SHOWN_BY_NO_METRIC, key=lambda rule: not found[rule]):
        yield BlindSpot(rule, _SHOWN_BY_NO_METRIC[rule], tuple(found[rule]))
    for reason in dict.fromkeys(model.hides_idle_time for model in models):
        if reason:
            yield BlindSpot("lost-capacity", reason, tuple(m.name for m in models if m.hides_idle_time == reason))
    if unread:
        reason = "their configs cannot be read or would not load, so they have only the alert for a stall"
        yield BlindSpot("lost-capacity", reason, tuple(unread))
