"""The scheduler's properties, each defined once."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.snapshot import BatcherView, LimiterView, Snapshot
from stallproof.spec.triton.behaviour import Patch
from stallproof.spec.triton.config import Pool


class Situation(StrEnum):
    """What a run must meet for its pass to mean something."""

    MERGE = "a merge"
    BATCH = "a batch of several requests"
    TIMEOUT = "a timeout"
    FULL_QUEUE = "a full queue"
    CLOSED_GATE = "a sleep at a closed gate"
    CONTENTION = "an instance left staged"
    SKIP = "a skipped instance"
    CALL = "a call"


# These two take numbers or z3 terms alike, so the proofs share them with the other engines.
def count_is_exact(count: Any, parked: Any, claims: Any) -> Any:
    return count == parked - claims


def within_capacity(used: Any, total: Any) -> Any:
    return used <= total


def _consumer_count(snapshot: Snapshot) -> str | None:
    for name, count, parked, claims in snapshot.queues:
        if not count_is_exact(count, parked, claims):
            return (
                f"the count of {name} is {count}, and should be {parked - claims} ({parked:d} parked, {claims} claimed)"
            )
    return None


def _held(limiter: LimiterView) -> Counter[Pool]:
    held: Counter[Pool] = Counter()
    for needs in limiter.allocated:
        for pool, count in needs:
            held[pool] += count
    return held


def _no_stalled_instance(snapshot: Snapshot) -> str | None:
    limiter = snapshot.limiter
    if limiter.staged and limiter.at_rest:
        held = _held(limiter)
        for name, needs in limiter.staged:
            if all(within_capacity(held[pool] + count, limiter.totals[pool]) for pool, count in needs):
                return f"{name} would fit, but stays staged with no attempt to come"
    return None


def _resource_safety(snapshot: Snapshot) -> str | None:
    for pool, used in _held(snapshot.limiter).items():
        if not within_capacity(used, snapshot.limiter.capacity[pool]):
            return f"{used} of {pool[0]} are granted, out of {snapshot.limiter.capacity[pool]}"
    return None


def sleeps_on_work(batcher: BatcherView) -> bool:
    return batcher.asleep and batcher.work_due and batcher.idle_instance and not batcher.timer_coming


def _no_lost_wakeup(snapshot: Snapshot) -> str | None:
    for batcher in snapshot.batchers:
        if sleeps_on_work(batcher) and not batcher.wake_up_coming:
            return f"{batcher.name} sleeps with work due and an instance idle, and nothing is about to wake it"
    return None


def _request_conservation(snapshot: Snapshot) -> str | None:
    unanswered, held, answered_again = snapshot.ledger
    if answered_again:
        return f"{answered_again[0]} was answered twice"
    if sorted(unanswered) == sorted(held):
        return None
    for request in Counter(unanswered) - Counter(held):
        return f"{request} is neither waiting, running nor answered"
    return f"{next(iter(Counter(held) - Counter(unanswered)))} is in two places at once"


def _batch_bounds(snapshot: Snapshot) -> str | None:
    for thread, size, limit in snapshot.executions:
        if size > max(1, limit):
            return f"{thread} runs a batch of {size}, with a max_batch_size of {limit}"
    return None


def never_answered(requests: Sequence[str]) -> str:
    """The violation of `deadlock-freedom`: these are unanswered where no thread can make progress."""
    more = f" and {len(requests) - 6} more" if len(requests) > 6 else ""
    return f"no answer ever comes for {', '.join(requests[:6])}{more}"


def never_granted(instance: str) -> str:
    """The violation of `no-starvation`: it is staged all the way round a fair loop."""
    return f"{instance} stays staged for ever while others take turns"


@dataclass(frozen=True)
class Property:
    entry: Entry
    speaks_of: tuple[Situation, ...]
    reads: str = ""  # the part of a snapshot that `broken` needs
    broken: Callable[[Snapshot], str | None] | None = None  # None where it speaks of whole runs, not of one state
    cured_by: Patch | None = None  # set for the known faults of released Triton

    @property
    def id(self) -> str:
        return self.entry.id


CONSUMER_COUNT = Property(
    Entry(
        "consumer-count",
        None,
        "Each queue's count equals its parked consumers, less the payloads that have claimed one.",
        cause="Each payload lowers the count by one, and each thread raises it by one when it parks. A thread that "
        "absorbs further payloads parks only once, so released Triton loses one for each payload absorbed.",
        symptom="With prefetching off the batcher dispatches only while the count is above 0, so instances sit idle.",
        cure="`credit-merges` makes the count that the batcher reads exact. `credit-both-queues` also keeps the "
        "shared count exact when instance-bound payloads merge.",
    ),
    (Situation.MERGE,),
    "queues",
    _consumer_count,
    Patch.CREDIT_BOTH_QUEUES,
)
NO_STALLED_INSTANCE = Property(
    Entry(
        "no-stalled-instance",
        None,
        "When allocation comes to rest, no staged instance would fit.",
        cause="The released rate limiter looks at the top of its heap alone, and grants at most one instance a time.",
        symptom="A model waits although all that it needs is free.",
        cure="`greedy-allocation` grants every staged instance that fits, best first.",
    ),
    (Situation.CONTENTION, Situation.SKIP),
    "limiter",
    _no_stalled_instance,
    Patch.GREEDY_ALLOCATION,
)
NO_LOST_WAKEUP = Property(
    Entry(
        "no-lost-wakeup",
        None,
        "The batcher never sleeps with work that is due and an idle instance, with no wake-up on its way.",
        cause="An instance wakes the batcher before it parks. A batcher that looks in between finds its gate closed.",
        symptom="A request waits up to 500 ms beside an idle instance, mostly where cores are contended.",
        cure="`wake-after-idle` has parking wake the batcher, and keeps a wake-up that comes before the sleep.",
    ),
    (Situation.CLOSED_GATE,),
    "batchers",
    _no_lost_wakeup,
    Patch.WAKE_AFTER_IDLE,
)
DEADLOCK_FREEDOM = Property(
    Entry(
        "deadlock-freedom",
        None,
        "Every request ends. `verify` checks it where the graph of calls and resources has no cycle.",
        cause="A caller keeps its instance and resources while it waits. If its callee stays staged, nothing is "
        "released, and so no further attempt is made.",
        symptom="Requests never get an answer, while readiness answers 200.",
        cure="`greedy-allocation`, where the graph has no cycle. No allocator cures a cycle.",
    ),
    (Situation.CALL, Situation.CONTENTION, Situation.CLOSED_GATE),
    cured_by=Patch.GREEDY_ALLOCATION,
)
RESOURCE_SAFETY = Property(
    Entry(
        "resource-safety",
        None,
        "No resource is granted past its capacity.",
        cause="An allocator breaks it by granting an instance that does not fit.",
        symptom="Models that were meant to take turns run together, and may exhaust memory.",
        cure="Grant only what fits, and give back exactly what was taken.",
    ),
    (Situation.CONTENTION,),
    "limiter",
    _resource_safety,
)
REQUEST_CONSERVATION = Property(
    Entry(
        "request-conservation",
        None,
        "Each request is waiting, running or answered, exactly once.",
        cause="A merge, a timeout or a refusal breaks it by dropping a request, or by keeping one that has moved on.",
        symptom="A client gets no answer, or a request runs twice.",
        cure="Move a request, never copy it, and answer each that leaves without running.",
    ),
    (Situation.MERGE, Situation.TIMEOUT, Situation.FULL_QUEUE),
    "ledger",
    _request_conservation,
)
BATCH_BOUNDS = Property(
    Entry(
        "batch-bounds",
        None,
        "No execution exceeds `max_batch_size`.",
        cause="The batcher or a merge breaks it by not counting what a payload already holds.",
        symptom="The backend gets a batch that it was not built for.",
        cure="Test the sum before adding a request or absorbing a payload.",
    ),
    (Situation.BATCH, Situation.MERGE),
    "executions",
    _batch_bounds,
)
LOCK_ORDER = Property(
    Entry(
        "lock-order",
        None,
        "The graph of locks taken while others are held has no cycle.",
        cause="Two threads break it by taking the same locks in opposite orders.",
        symptom="The server freezes, rarely and under load.",
        cure="Take locks in one order everywhere.",
    ),
    (Situation.MERGE, Situation.CONTENTION),
)
NO_STARVATION = Property(
    Entry(
        "no-starvation",
        None,
        "A staged instance runs at last, under endless traffic.",
        cause="Greedy allocation lets small needs pass a large one. With a total of 2, two instances that need 1 can "
        "keep out one that needs 2.",
        symptom="One model gets no turn for as long as the others stay busy.",
        cure="None: it is the price of `greedy-allocation`. Give the models of one resource equal needs to avoid it.",
    ),
    (Situation.CONTENTION,),
)

PROPERTIES = {
    each.id: each
    for each in (
        CONSUMER_COUNT,
        NO_STALLED_INSTANCE,
        NO_LOST_WAKEUP,
        DEADLOCK_FREEDOM,
        RESOURCE_SAFETY,
        REQUEST_CONSERVATION,
        BATCH_BOUNDS,
        LOCK_ORDER,
        NO_STARVATION,
    )
}
INVARIANTS = tuple(each for each in PROPERTIES.values() if each.broken)
PROPERTY_ENTRIES = tuple(each.entry for each in PROPERTIES.values())


def broken_invariants(snapshot: Snapshot, properties: Iterable[Property]) -> Iterator[tuple[Property, str]]:
    for each in properties:
        if each.broken and (message := each.broken(snapshot)):
            yield each, message
