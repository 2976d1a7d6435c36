"""A running model whose requests wait while nothing ends. `live/silence.py` says how long is too long."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from stallproof.checks.rules.definitions._live_examples import watched
from stallproof.checks.rules.live.activity import Activity
from stallproof.checks.rules.live.server import LiveServer, live
from stallproof.checks.rules.live.silence import SHORTEST_STALL_S, SilenceVerdict, silence_of
from stallproof.checks.rules.live.words import pending_requests, seconds
from stallproof.checks.rules.rule import Rule
from stallproof.checks.rules.words import some
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Finding, Level
from stallproof.spec.triton.releases import ReleaseTrait

if TYPE_CHECKING:
    from stallproof.checks.rules.live.cycle import Cycle

ENTRY = Entry(
    id="stalled",
    level=Level.ERROR,
    summary="On a running server, requests wait and nothing ends",
    cause="The model's instances wait for calls that can never be answered, the rate limiter or the batcher never "
    "starts them, or the model's own code hangs. `diagnose` reports it once the silence is three times as long as the "
    "model's history explains. Given the model repository, it names a deadlock that fits the pending requests.",
    symptom="Clients time out, the pending requests stay or grow, and the counters stand still. Readiness and liveness "
    "still answer 200.",
    cure="Restart the server: a deadlock does not clear, and unloading a stalled model can hang too. Then apply the "
    "fix of the rule that is named as the cause.",
    example=watched(faulty=(0, (3, 4, 4, 6, 7, 9, 9)), cured=(1, (0, 0, 1, 0, 0, 0, 0))),
)
_RESTART = "Restart the server, by force if it does not exit. Unloading a stalled model can hang too."


def _find(server: LiveServer) -> Iterator[Finding]:
    verdicts = {activity: silence_of(activity, server).verdict for activity in server.activities}
    # A deadlock that fits the gauges settles a silence that history alone leaves open.
    silent = [
        activity
        for activity, verdict in verdicts.items()
        if verdict in (SilenceVerdict.STALLED, SilenceVerdict.UNDECIDED) and activity.silence_s >= SHORTEST_STALL_S
    ]
    while silent and server.system.calls and (cycle := _cycle(server, silent)):
        yield _in_a_cycle(cycle, [each for each in silent if each.key.name in cycle.waiting], server)
        silent = [each for each in silent if each.key.name not in cycle.waiting]
    yield from (_unexplained(each, server) for each in silent if verdicts[each] is SilenceVerdict.STALLED)


def _cycle(server: LiveServer, silent: Sequence[Activity]) -> "Cycle | None":
    from stallproof.checks.rules.live.cycle import cycle_that_fits

    cycle = cycle_that_fits(server, silent)
    return cycle if cycle and cycle.waiting else None


def _in_a_cycle(cycle: "Cycle", waiting: Sequence[Activity], server: LiveServer) -> Finding:
    callers = [each for name in cycle.callers for each in server.activities if each.key.name == name]
    stuck = list(dict.fromkeys((*callers, *waiting)))
    names = [each.name for each in stuck]
    pending = ", ".join(f"{each.name} {each.pending[-1]:,}" for each in waiting[:8])
    silent = seconds(min(each.silence_s for each in waiting))
    message = (
        f"{some(names)} {'is' if len(names) == 1 else 'are'} deadlocked: {cycle.words()}.\n"
        f"Nothing has ended for {silent}. The pending requests ({pending}) fit this {cycle.rule}."
    )
    if not server.flags_known and cycle.rule != "call-cycle":
        message += " That takes the rate limiter, so it is taken to be on."
    latent = next(filter(None, (server.latent_finding(cycle.rule, caller) for caller in cycle.callers)), None)
    lasting = f"apply the fix of {cycle.rule}, below" if latent else f"see `stallproof explain {cycle.rule}`"
    file, line = (latent.file, latent.line) if latent else (stuck[0].model.file, 1)
    models = list(dict.fromkeys(each.key.name for each in stuck))
    fix = f"{_RESTART} So that it does not come back, {lasting}."
    return live(RULE.finding(models, file, line, message, fix, counterexample=cycle.run), stuck, cycle.rule)


def _unexplained(activity: Activity, server: LiveServer) -> Finding:
    usual, name = activity.usual_execution_s, activity.key.name
    history = "It has never answered." if usual is None else f"Its executions usually take {seconds(usual)} at most."
    if server.without_code:
        why = "Add the model repository's path to the command, so that a deadlock among its calls can be named."
    else:
        why = "No deadlock of the scheduler fits the pending requests, so look at the model's own code, or its GPU."
    batching = activity.config.batching
    leaks = ReleaseTrait.CONSUMER_LEAK.is_in(server.behaviour.release)
    if leaks and batching and batching.delay_us and batching.prefetch_blockers:
        why += " If it was reloaded with fewer instances, consumer-drift from before the reload would also do this."
    message = (
        f"{activity.name} is stalled: {pending_requests(activity)} waited, and nothing has ended for "
        f"{seconds(activity.silence_s)}.\n{history} {why}"
    )
    return live(RULE.finding([name], activity.model.file, 1, message, _RESTART), [activity])


RULE = Rule(ENTRY, LiveServer, _find)
