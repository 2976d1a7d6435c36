"""What a watch leaves undecided, and what no watch can show."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from stallproof.checks.rules.live.activity import Activity
from stallproof.checks.rules.live.server import LiveServer
from stallproof.checks.rules.live.silence import SilenceVerdict, silence_of
from stallproof.checks.rules.live.words import pending_requests, seconds
from stallproof.checks.rules.registry import rules_over
from stallproof.checks.rules.words import some
from stallproof.spec.inputs.live import ModelKey, ServerWatch
from stallproof.spec.inputs.monitoring import PENDING
from stallproof.spec.results.findings import Finding, Level, Undecided
from stallproof.spec.triton.releases import Release, ReleaseTrait

_AGAIN = "Run diagnose again."


def reading_doubts(
    watch: ServerWatch, activities: Mapping[ModelKey, Activity], release: Release
) -> Iterator[Undecided]:
    """Each makes the verdict a partial one."""
    rules = tuple(rule.id for rule in rules_over(LiveServer))

    def doubt(identity: str, reason: str, settle: str, models: Collection[str] = ()) -> Undecided:
        return Undecided(identity, watch.url, reason, settle, rules, Level.ERROR, tuple(sorted(set(models))))

    queued = [each for each in activities.values() if each.config.instances]
    if anothers := [each.key.name for each in queued if each.metrics_are_anothers]:
        reason = "The metrics count other answers than the statistics do, so they come from another server."
        yield doubt("other-server", reason, "Give one pod's own addresses, and not a load balancer's.", anothers)
    if blind := [each.key.name for each in queued if not each.has_gauge and not each.metrics_are_anothers]:
        yield doubt("no-pending-gauge", *_why_no_gauge(watch, release), blind)
    if watch.interruption:
        reason = f"The server stopped answering, so only {seconds(watch.seconds)} were seen. {watch.interruption}"
        yield doubt("interrupted", reason, "See whether it crashed or is restarting, then run diagnose again.")
    cut = {each.key.name for each in activities.values() if len(each.samples) < len(watch.samples)}
    gone = {key.name for sample in watch.samples for key in sample.totals if key not in watch.last_stats}
    if changed := sorted(cut | gone | set(watch.reconfigured)):
        reason = (
            f"During the watch {some(changed)} {'was' if len(changed) == 1 else 'were'} loaded, reloaded or unloaded, "
            "or the server restarted. Only the samples since then count. Behind a load balancer it looks the same."
        )
        yield doubt("reloaded", reason, _AGAIN, changed)
    if unread := {key.name for key in watch.last_stats if key not in activities} - cut:
        first = min(unread)
        why = watch.unread_configs.get(first, "it is not one that stallproof can read")
        reason = f"The config of {some(sorted(unread))} could not be read. For {first}: {why}"
        yield doubt("no-config", reason, "Let GET /v2/models/NAME/config through, then run diagnose again.", unread)


def _why_no_gauge(watch: ServerWatch, release: Release) -> tuple[str, str]:
    blind = "Requests that wait cannot be seen"
    if not ReleaseTrait.PENDING_METRIC.is_in(release):
        since = ReleaseTrait.PENDING_METRIC.since
        return f"{blind}: Triton {release} has no {PENDING}.", f"Upgrade to {since} or later."
    settle = "Give the server's own metrics with --metrics URL. They are off under --allow-metrics=false."
    if watch.metrics_problem:
        return f"{blind}, since the metrics could not be read. {watch.metrics_problem}", settle
    return f"{blind}: the metrics have no {PENDING} for these models.", settle


def silence_doubts(server: LiveServer, explained: Collection[ModelKey]) -> Iterator[Undecided]:
    for activity in server.activities:
        silence = silence_of(activity, server)
        if silence.verdict is not SilenceVerdict.UNDECIDED or activity.key in explained:
            continue
        if silence.without_history:
            why = f"It may just be slow: {some(silence.without_history)} has never answered, so there is no history."
        else:
            why = "That is longer than its history explains, and too short to call a stall."
        silent = seconds(activity.silence_s)
        reason = f"{activity.name} has {pending_requests(activity)} waiting, and nothing has ended for {silent}. {why}"
        settle = f"Watch for longer: --seconds {silence.seconds_to_settle}."
        if server.without_code:
            settle += " Or add the model repository's path, so that a deadlock can be recognised."
        name = activity.key.name
        yield Undecided(f"silent:{name}", activity.model.file, reason, settle, ("stalled",), Level.ERROR, (name,))


def depends_on_the_limiter(findings: Sequence[Finding], url: str) -> Iterator[Undecided]:
    if findings:
        rules = tuple(sorted({finding.rule for finding in findings}))
        models = tuple(dict.fromkeys(name for finding in findings for name in finding.models))
        level = min((finding.level for finding in findings), key=list(Level).index)
        reason = "Models have rate limiter resources, and the server does not show whether its limiter is on."
        settle = 'Pass its flags, as in --server-args "--rate-limit=execution_count", or "--rate-limit=off".'
        yield Undecided("server-args", url, reason, settle, rules, level, models)


def unseen(server: LiveServer, activities: Mapping[ModelKey, Activity]) -> Iterator[str]:
    for activity in server.activities:
        silence = silence_of(activity, server)
        if silence.verdict is SilenceVerdict.EXPLAINED:
            yield (
                f"Whether {activity.name} is at work or hung. Nothing ended for {seconds(activity.silence_s)}, which "
                f"its history and settings explain; --seconds {silence.seconds_to_settle} would tell."
            )
    yield from _unanswered_in_ensembles(activities)
    if not server.flags_known:
        yield "The server's flags. --server-args gives them."
    if server.without_code:
        yield f"Which models {some(sorted(server.without_code))} may call. The model repository's path gives that."
    if hidden := [each.name for each in server.activities if not each.shows_its_work]:
        yield f"How busy {some(hidden)} may be: the work goes on after an execution has ended."
    yield "An execution that has not ended. One that hangs shows only once other requests wait behind it."


def _unanswered_in_ensembles(activities: Mapping[ModelKey, Activity]) -> Iterator[str]:
    """An ensemble that never answers has nothing pending. Only its steps' counts can hint at it."""
    by_name = {key.name: activity for key, activity in activities.items()}
    ensembles = [each for each in activities.values() if each.model.steps]
    for ensemble in ensembles:
        others = {step.model for each in ensembles if each is not ensemble for step in each.model.steps or ()}
        names = [step.model for step in ensemble.model.steps or ()]
        steps = [by_name[name] for name in names if name in by_name and name not in others and names.count(name) == 1]
        ended = ensemble.stats.totals.successes + ensemble.stats.totals.failures
        at_rest = not any(any(step.pending) or step.whole.growth.successes for step in steps)
        first = max(steps, key=lambda step: step.stats.totals.successes, default=None)
        if first and first.shows_its_work and (answered := first.stats.totals.successes) > ended:
            under_way = "" if at_rest else " are under way or"
            yield (
                f"Whether the ensemble {ensemble.name} has hung requests. It has ended {ended:,}, and its step "
                f"{first.name} has answered {answered:,}. Unless others call that step, the rest{under_way} hang."
            )
