"""The batcher does not sleep through work that an idle instance could take."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties._definition import EndlessWait, Property, Trait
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
        cause="An instance wakes the batcher before it parks. A batcher that looks in between finds its gate closed.",
        symptom="A request waits up to 500 ms beside an idle instance, mostly where cores are contended.",
        cure="`wake-after-idle` has parking wake the batcher, and keeps a wake-up that comes before the sleep.",
    ),
    speaks_of=(Situation.CLOSED_GATE,),
    needs=Trait.BATCHER | Trait.TRUE_WAKE_UPS,
    broken=_broken,
    wait=_OVERSLEEPING,
    cured_by=Patch.WAKE_AFTER_IDLE,
)
