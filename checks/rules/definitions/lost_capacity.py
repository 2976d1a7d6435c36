"""A running model whose requests wait beside idle instances. `live/activity.py` defines the figures."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from stallproof.checks.rules.definitions._live_examples import watched
from stallproof.checks.rules.live.activity import Activity
from stallproof.checks.rules.live.server import LiveServer, live
from stallproof.checks.rules.live.silence import SilenceVerdict, silence_of
from stallproof.checks.rules.live.words import instances, pending_requests
from stallproof.checks.rules.rule import Rule
from stallproof.checks.rules.words import some
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Finding, Level

ENTRY = Entry(
    id="lost-capacity",
    level=Level.ERROR,
    summary="On a running server, a batch's worth of requests waits while instances sit idle",
    cause="The batcher has lost count of its idle instances (consumer-drift), it sleeps beside one (lost-wakeup), or "
    "instances are stuck in executions that do not end. It is only a warning where the rate limiter holds instances "
    "back, as it is meant to, or where the time may go to handling requests, which Triton's statistics leave out.",
    symptom="Throughput is below what the instances could give, on hardware that is not busy. Readiness still answers "
    "200.",
    cure="Unload the model and load it again, or restart the server. Then apply the fix of the rule that is named as "
    "the cause.",
    example=watched(faulty=(1, (30, 33, 32, 34, 33, 32, 33)), cured=(2, (0, 1, 0, 0, 1, 0, 0))),
)
_AFRESH = "Unload the model and load it again, or restart the server. A reload without the unload does not help."
_BATCHER_SLEEP_S = 0.5


@dataclass(frozen=True)
class _Explanation:
    cause: str | None
    words: str
    fix: str
    level: Level


def _find(server: LiveServer) -> Iterator[Finding]:
    for activity in server.activities:
        silence = silence_of(activity, server).verdict
        if silence is SilenceVerdict.STARVED or (silence is SilenceVerdict.NONE and _has_idle_instances(activity)):
            yield _finding(activity, server)


def _has_idle_instances(activity: Activity) -> bool:
    """A sequence waits for a slot, and not for an instance, so idle instances say nothing there."""
    if activity.config.sequences or not activity.shows_its_work or not activity.whole.growth.executions:
        return False
    threads = activity.threads
    idle = threads * activity.backlog_share_at_least - activity.busy_at_most
    return activity.backlog_share >= 0.75 and idle >= max(0.2 if threads == 1 else 0.5, 0.12 * threads)


def _finding(activity: Activity, server: LiveServer) -> Finding:
    why = _by_the_limiter(activity, server) or _by_the_batcher(activity, server) or _unknown(activity)
    message = (
        f"{activity.name} uses {activity.whole.busy:.1f} of its {instances(activity)}, while "
        f"{pending_requests(activity)} wait.\n{why.words}"
    )
    latent = server.latent_finding(why.cause, activity.key.name) if why.cause else None
    model = activity.model
    file, line = model.file, latent.line if latent and latent.file == model.file else model.line_of("instance_group")
    fix = f"{why.fix} So that it does not come back, apply the fix of {why.cause}, below." if latent else why.fix
    finding = RULE.finding([activity.key.name], file, line, message, fix, level=why.level)
    return live(finding, [activity], why.cause)


def _by_the_limiter(activity: Activity, server: LiveServer) -> _Explanation | None:
    if not server.holders:
        return None
    limiter = "The rate limiter" if server.flags_known else "The rate limiter, if it is on,"
    fix = "Raise the resource's total with --rate-limit-resource, if the hardware has room. That takes a restart."
    admitted, resources = server.admitted(activity), some(sorted(activity.resources) or [""])
    if admitted < activity.threads and abs(activity.whole.busy - admitted) <= 0.25 * admitted:
        words = f"{limiter} lets {admitted} run at a time, since each needs {resources}."
        if not server.flags_known:
            words += " If it is off, instances have been lost: pass the server's flags with --server-args."
        return _Explanation("idle-instances", words, fix, Level.WARNING)
    if rivals := [
        each.name for each in server.holders if each is not activity and (each.whole.busy or any(each.pending))
    ]:
        words = f"{limiter} keeps all models in one line, and there it takes turns with {some(rivals)}."
        return _Explanation(None, words, fix, Level.WARNING)
    if admitted < activity.threads:
        return _Explanation(None, f"{limiter} holds instances back for {resources}.", fix, Level.WARNING)
    return None


def _by_the_batcher(activity: Activity, server: LiveServer) -> _Explanation | None:
    name, halved = activity.key.name, activity.busy_at_most <= 0.6 * activity.threads
    if server.latent_finding("consumer-drift", name) and (halved or _whole_instances_are_missing(activity)):
        words = "Its config allows consumer-drift: bursts make the batcher lose count of its idle instances, for good."
        return _Explanation("consumer-drift", words, _AFRESH, Level.ERROR)
    if server.latent_finding("lost-wakeup", name) and _may_oversleep(activity):
        words = "Its config allows lost-wakeup: the batcher misses that an instance is free, and sleeps for 500 ms."
        if activity.is_at_its_cap:
            words += " An arrival would wake it, but the queue is full, and a refused request does not."
        fix = "Send it less, so that its queue is not full, or load it with another instance or a larger queue."
        return _Explanation("lost-wakeup", words, fix, Level.ERROR)
    return None


def _whole_instances_are_missing(activity: Activity) -> bool:
    """Whether the rest work without a break. Slow handling would take a part of each instance's time."""
    busy = activity.whole.busy
    in_use = math.ceil(busy / 1.03)
    return 1 <= in_use < activity.threads and (busy + activity.busy_at_most) / 2 >= 0.95 * in_use


def _may_oversleep(activity: Activity) -> bool:
    """Where executions are short and samples close, the sleep must show as a gap in which nothing ended."""
    if activity.threads > 1 and not activity.is_at_its_cap:
        return False
    gaps = list(pairwise(activity.samples))
    close = activity.whole.seconds / len(gaps) < 0.6 * _BATCHER_SLEEP_S
    if not close or (activity.usual_execution_s or 0) > _BATCHER_SLEEP_S / 5:
        return True
    return any(before.totals.executions == after.totals.executions for before, after in gaps)


def _unknown(activity: Activity) -> _Explanation:
    if _whole_instances_are_missing(activity):
        words = (
            "Nothing in its config explains that. The others may be in executions that have not ended, such as a call "
            "or a download that hangs."
        )
        return _Explanation(None, words, "Restart the server, and look at what the model waits for.", Level.ERROR)
    words = (
        "Nothing in its config explains that. The time may go to what the statistics leave out: sending large answers, "
        "or waiting for a CPU."
    )
    return _Explanation(
        None, words, "Look at the server's CPU use and throttling, and at its answers' size.", Level.WARNING
    )


RULE = Rule(ENTRY, LiveServer, _find)
