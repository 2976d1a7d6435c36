"""Applies `check`'s rules and the live ones to a watched server."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from stallproof.checks.rules.live.activity import Activity
from stallproof.checks.rules.live.doubts import depends_on_the_limiter, reading_doubts, silence_doubts, unseen
from stallproof.checks.rules.live.samples import Stretch, samples_since_loading
from stallproof.checks.rules.live.server import LiveServer
from stallproof.checks.rules.live.silence import SilenceVerdict, silence_of
from stallproof.checks.rules.registry import rules_over
from stallproof.checks.rules.run import RuleResults, apply_rules
from stallproof.checks.rules.undecided import undecided
from stallproof.spec.inputs.deployment import Repository
from stallproof.spec.inputs.live import ModelKey, ServerWatch
from stallproof.spec.results.findings import Finding, Level, NotModelled, Undecided
from stallproof.spec.results.live import LiveFinding, ModelActivity
from stallproof.spec.triton.behaviour import Behaviour, Patch

log = logging.getLogger(__name__)

_DISPROVED_BY_RUNNING = ("load-error", "load-deadlock")
_CAUSES_IN_THE_LIMITER = ("limiter-deadlock", "resource-deadlock", "idle-instances")


@dataclass(frozen=True)
class LiveResults:
    findings: tuple[Finding, ...]  # the live ones first
    undecided: tuple[Undecided, ...]
    not_modelled: tuple[NotModelled, ...]
    activity: tuple[ModelActivity, ...]
    unseen: tuple[str, ...]
    limiter_on: bool  # as stated, or as the watch shows
    partial: bool


def apply_live_rules(
    watch: ServerWatch,
    repository: Repository,
    patches: frozenset[Patch],
    flags_known: bool,
    without_code: frozenset[str],
    fail_on: Level,
) -> LiveResults:
    activities = {key: each for key in watch.last_stats if (each := _activity(watch, key, repository))}
    # Resources do nothing without the limiter, so where a model has some and the flags are not known, it may be on.
    limiter_unknown = not flags_known and any(each.resources for each in activities.values())
    with_limiter = replace(repository, server=replace(repository.server, limiter_on=True))
    possible = [repository, with_limiter] if limiter_unknown else [repository]
    results = [_static_results(each, patches) for each in possible]
    server = LiveServer(
        possible[-1],
        Behaviour(patches, repository.releases[0]),
        flags_known,
        without_code,
        activities=[each for each in activities.values() if _can_be_judged(each, watch)],
        latent=[finding for each in reversed(results) for finding in each.findings],
    )
    live = _one_a_model(finding for rule in rules_over(LiveServer) for finding in rule.find(server))
    if limiter_unknown and any(finding.cause in _CAUSES_IN_THE_LIMITER for finding in live):
        possible, results = possible[-1:], results[-1:]
    latent, in_doubt = _held_under_all(results)
    unread = list(reading_doubts(watch, activities, repository.releases[0]))
    silent = list(silence_doubts(server, explained={key for finding in live for key in finding.about}))
    doubts = [
        *unread,
        *silent,
        *depends_on_the_limiter([each for each in in_doubt if each.level.at_least(fail_on)], watch.url),
        *undecided((question for each in results for question in each.open_questions), fail_on),
    ]
    verdicts = {key: finding.rule for finding in live for key in finding.about}
    return LiveResults(
        findings=(*live, *latent),
        undecided=tuple(doubts),
        not_modelled=results[0].not_modelled,
        activity=tuple(_rows(watch, activities, server, verdicts)),
        unseen=tuple(unseen(server, activities)),
        limiter_on=possible[0].server.limiter_on,
        partial=bool(unread),
    )


def _activity(watch: ServerWatch, key: ModelKey, repository: Repository) -> Activity | None:
    model = repository.models.get(key.name)
    variants = model.variants.get(repository.gpus[0]) if model else None
    if not model or not variants:
        return None
    return Activity(key, model, variants[0].config, samples_since_loading(watch, key), watch.last_stats[key])


def _can_be_judged(activity: Activity, watch: ServerWatch) -> bool:
    has_a_queue = bool(activity.config.instances)
    one_config = activity.key.name not in watch.reconfigured
    return has_a_queue and one_config and activity.has_gauge and activity.whole.seconds > 0


def _static_results(repository: Repository, patches: frozenset[Patch]) -> RuleResults:
    log.info("checking the configs in force, with the limiter %s", "on" if repository.server.limiter_on else "off")
    results = apply_rules(repository, patches)
    return replace(
        results,
        findings=tuple(each for each in results.findings if each.rule not in _DISPROVED_BY_RUNNING),
        open_questions=tuple(each for each in results.open_questions if each.rule not in _DISPROVED_BY_RUNNING),
    )


def _one_a_model(results: Iterable[object]) -> list[LiveFinding]:
    """A model that is stalled or has lost instances also has a growing queue. The gravest finding is its verdict."""
    found = [each for each in results if isinstance(each, LiveFinding)]
    kept: list[LiveFinding] = []
    judged: set[ModelKey] = set()
    for finding in sorted(found, key=lambda each: (list(Level).index(each.level), each.rule != "stalled")):
        if judged.isdisjoint(finding.about):
            kept.append(finding)
            judged.update(finding.about)
    return kept


def _held_under_all(results: Sequence[RuleResults]) -> tuple[list[Finding], list[Finding]]:
    """The findings that hold whether the limiter is on or off, and the rest."""
    identities = [{(each.rule, each.models, each.subject) for each in result.findings} for result in results]
    common = set.intersection(*identities)
    everything = [each for result in results for each in result.findings]
    held = [each for each in results[-1].findings if (each.rule, each.models, each.subject) in common]
    return held, [each for each in everything if (each.rule, each.models, each.subject) not in common]


def _rows(
    watch: ServerWatch, activities: Mapping[ModelKey, Activity], server: LiveServer, verdicts: Mapping[ModelKey, str]
) -> Iterator[ModelActivity]:
    for key in sorted(watch.last_stats):
        samples, activity = samples_since_loading(watch, key), activities.get(key)
        whole, is_ensemble = Stretch(samples[0], samples[-1]), bool(activity and activity.model.steps is not None)
        pending = activity.pending if activity and activity.has_gauge and not is_ensemble else None
        yield ModelActivity(
            *key,
            instances=len(activity.config.instances) if activity and not is_ensemble else None,
            busy=whole.busy if not activity or activity.shows_its_work else None,
            answers=whole.growth.successes,
            mean_batch=None if is_ensemble else whole.mean_batch,
            wait_ms=None if is_ensemble else whole.wait_ms,
            pending=(min(pending), max(pending)) if pending else None,
            verdict=verdicts.get(key) or ("ensemble" if is_ensemble else _without_a_finding(activity, server)),
            points=activity.points() if activity and not is_ensemble else (),
        )


def _without_a_finding(activity: Activity | None, server: LiveServer) -> str:
    if activity is None or activity not in server.activities:
        return "undecided"
    silence = silence_of(activity, server).verdict
    if silence is not SilenceVerdict.NONE:
        return "slow" if silence is SilenceVerdict.EXPLAINED else "undecided"
    growth = activity.whole.growth
    if growth.failures > growth.successes:
        return "failing"
    if not growth.successes and not any(activity.pending):
        return "idle"
    return "saturated" if activity.backlog_share >= 0.75 else "ok"
