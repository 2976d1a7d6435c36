"""The batcher does not sleep through work that an idle instance could take."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import Enqueuing, InstanceStep
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.properties._definition import EndlessWait, Property, Trait
from stallproof.spec.properties._queues import policy_for, size_of
from stallproof.spec.situations import Situation
from stallproof.spec.snapshot import BatcherView, Snapshot
from stallproof.spec.triton.behaviour import Patch


def _sleeps_on_work(batcher: BatcherView) -> bool:
    return batcher.asleep and batcher.work_due and batcher.idle_instance and not batcher.timer_coming


def _broken(snapshot: Snapshot) -> str | None:
    for batcher in snapshot.batchers:
        if _sleeps_on_work(batcher) and not batcher.wake_up_coming:
            return f"{batcher.name} sleeps with work due and an instance idle, and nothing is about to wake it"
    return None


def _on_arrival(arrival: Enqueuing) -> str | None:
    """Triton saves a wake-up where the batcher waits for a size that the queue has not reached. It goes on waiting for
    that size after the requests that it held back have expired, or have gone into its payload.
    """
    before, config = arrival.before, arrival.config
    if arrival.refused or not arrival.gate_open or arrival.after.next is not Action.TIME_OUT:
        return None
    size = size_of((*(before.payload or ()), *before.queued))
    may_expire = any(policy.timeout_us for _, policy in arrival.batching.level_policies)
    may_expire |= bool(
        policy_for(arrival.request, arrival.batching).timeout_us or arrival.batching.default_policy.timeout_us
    )
    if config.variable_shape or before.payload is None or not config.delay_us:
        due = True
    elif before.queued and not before.at_gate and not (before.payload or may_expire):
        due = any(size < preferred <= size + arrival.request.batch for preferred in config.preferred_sizes)
    else:
        due = not (size or may_expire)
    return f"{arrival.request.id} arrives at an open gate, and should wake {arrival.name}" if due else None


def _on_instance_step(step: InstanceStep) -> str | None:
    if step.batcher_asleep or (step.action is Action.TAKE and step.next is not Action.WAKE_BATCHER):
        return f"{step.thread} does not wake the batcher on `{step.action}`"
    return None


# The wake-up that is on its way must also arrive.
_OVERSLEEPING = EndlessWait(
    waiting=lambda snapshot: tuple(batcher.name for batcher in snapshot.batchers if _sleeps_on_work(batcher)),
    message=lambda batchers: f"{batchers[0]} sleeps with work due and an instance idle, and no wake-up comes",
    fairness="For no-lost-wakeup, no request or timer may be relied on.",
    clients_stop=True,
    timers_stop=True,
)


PROPERTY = Property(
    Entry(
        "no-lost-wakeup",
        None,
        "The batcher never sleeps with work that is due and an idle instance, with no wake-up on its way.",
        cause="An instance that finishes wakes the batcher before it counts itself as idle (parks). A batcher that "
        "looks in between sees no idle instance, and goes back to sleep.",
        symptom="A request waits up to 500 ms beside an idle instance, mostly where cores are contended.",
        cure="`wake-after-idle` has parking wake the batcher, and keeps a wake-up that comes before the sleep.",
    ),
    speaks_of=(Situation.CLOSED_GATE,),
    needs=Trait.BATCHER | Trait.TRUE_WAKE_UPS,
    broken=_broken,
    on={Enqueuing: _on_arrival, InstanceStep: _on_instance_step},
    wait=_OVERSLEEPING,
    cured_by=Patch.WAKE_AFTER_IDLE,
)
