"""A running model that gets more traffic than it can serve."""

from collections.abc import Iterator

from stallproof.checks.rules.definitions._live_examples import watched
from stallproof.checks.rules.live.activity import Activity
from stallproof.checks.rules.live.server import LiveServer, live
from stallproof.checks.rules.live.silence import SilenceVerdict, silence_of
from stallproof.checks.rules.live.words import instances, pending_requests
from stallproof.checks.rules.rule import Rule
from stallproof.checks.rules.words import counted
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Finding, Level

ENTRY = Entry(
    id="overloaded",
    level=Level.WARNING,
    summary="On a running server, every instance is busy and the queue grows, or requests are refused",
    cause="More requests arrive than the model's instances, or a sequence model's slots, can take. The scheduler is "
    "not at fault. A queue that is long and does not grow, as under a fixed number of clients, is no finding.",
    symptom="Waits grow for as long as the traffic lasts, or requests are refused or time out in the queue.",
    cure="Add replicas or instances, let batches grow, or send less. `stallproof forecast` shows which settings would "
    "serve the load.",
    example=watched(faulty=(2, (10, 21, 29, 40, 52, 61, 70)), cured=(2, (0, 1, 0, 0, 1, 0, 0))),
)
_MORE = "Add replicas or instances, let batches grow, or send less. `stallproof forecast` compares such settings."


def _find(server: LiveServer) -> Iterator[Finding]:
    for activity in server.activities:
        if silence_of(activity, server).verdict in (SilenceVerdict.NONE, SilenceVerdict.EXPLAINED):
            yield from _of_model(activity, server)


def _of_model(activity: Activity, server: LiveServer) -> Iterator[Finding]:
    def finding(message: str, fix: str, cause: str | None = None) -> Finding:
        model = activity.model
        found = RULE.finding([model.name], model.file, model.line_of("instance_group"), message, fix)
        return live(found, [activity], cause if cause and server.latent_finding(cause, model.name) else None)

    whole, config = activity.whole, activity.config
    signs = list(_signs(activity))
    if signs:
        figures = f"It answers {whole.growth.successes / whole.seconds:,.1f} requests a second"
        if activity.shows_its_work:
            figures += f", with {whole.busy:.1f} of its {instances(activity)} busy"
        too_soon = not activity.all_busy and server.latent_finding("timeout-below-delay", activity.key.name)
        fix = "Apply the fix of timeout-below-delay, below." if too_soon else _MORE
        message = f"{activity.name} cannot serve its traffic: {', and '.join(signs)}.\n{figures}."
        yield finding(message, fix, "timeout-below-delay" if too_soon else None)
    elif config.sequences and not config.delay_us and min(activity.pending) and _is_mostly_idle(activity):
        slots = counted(config.slots_per_instance * len(config.instances), "slot")
        message = (
            f"{activity.name} has no free slot: {pending_requests(activity)} waited beside idle instances.\n"
            f"A sequence keeps one of its {slots} until it ends or times out, and new sequences wait for one."
        )
        fix = "Give it more slots, with more instances or a larger batch, or have clients end their sequences."
        yield finding(message, fix, "sequence-slot-held")


def _is_mostly_idle(activity: Activity) -> bool:
    return activity.shows_its_work and activity.busy_at_most < activity.threads / 2


def _signs(activity: Activity) -> Iterator[str]:
    first, middle, last = activity.pending_by_thirds
    a_round = activity.threads * max(activity.config.preferred_sizes, default=1) if activity.config.batching else 0
    grows = first < middle < last and last - first >= max(4, a_round, first / 10)
    at_work = activity.all_busy or not activity.shows_its_work
    if grows and at_work and all(activity.backlogs[len(activity.backlogs) // 3 :]):
        yield f"its queue grew from {activity.pending[0]:,} to {counted(activity.pending[-1], 'request')}"
    if activity.is_at_its_cap:
        yield f"its queue is full at {activity.queue_cap:,}, so requests are refused"
    if activity.rejected:
        yield f"{counted(activity.rejected, 'request')} timed out in its queue"


RULE = Rule(ENTRY, LiveServer, _find)
