"""Plausible scheduler bugs. Each is one edit to the source of one function, made only for the length of a test."""

import inspect
import linecache
import sys
import textwrap
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest import mock

from stallproof.impl import allocators
from stallproof.impl.instance_queue import ModelInstance, PayloadQueues
from stallproof.impl.model import LoadedModel
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import LimitedModel, RateLimiter
from stallproof.impl.resources import ResourcePools
from stallproof.impl.schedulers.dynamic.batch_choice import BatchRules
from stallproof.impl.schedulers.dynamic.batcher import Batcher
from stallproof.impl.schedulers.dynamic.request_queue import PriorityLevel, RequestQueue
from stallproof.impl.schedulers.ensemble.carriers import Carriers
from stallproof.impl.schedulers.sequence.direct import DirectBatcher
from stallproof.impl.schedulers.sequence.slots import SlotTable
from stallproof.impl.worker import Worker
from stallproof.spec.triton.behaviour import ALL_PATCHES, RELEASED, Behaviour


@dataclass(frozen=True)
class Mutant:
    name: str
    breaks: str
    owner: object
    function: str
    old: str
    new: str
    behaviour: Behaviour = ALL_PATCHES
    bench: str = ""  # part of the title of one that shows it; "" where none does
    sampled: bool = True  # whether the tests also hold Hypothesis to finding it
    also: tuple = ()  # further edits, each (owner, function, old, new)

    @contextmanager
    def applied(self):
        edits = ((self.owner, self.function, self.old, self.new), *self.also)
        with ExitStack() as stack:
            for index, (owner, function, old, new) in enumerate(edits):
                edited = _edited(getattr(owner, function), old, new, f"<{self.name} {index}>")
                stack.enter_context(mock.patch.object(owner, function, edited))
            yield


def _edited(original, old, new, file):
    source = textwrap.dedent(inspect.getsource(original))
    assert source.count(old) == 1, f"{file} no longer matches {original.__name__}"
    source = source.replace(old, new)
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    made = {}
    exec(compile(source, file, "exec"), vars(sys.modules[original.__module__]), made)
    return made[original.__name__]


def breaking(property_id, *edits, **options):
    return [Mutant(name, property_id, *edit, **options) for name, *edit in edits]


def on(bench, property_id, *edits, **options):
    return breaking(property_id, *edits, bench=bench, **options)


CREDIT = " queue.adjust_count(+1)"
GRANT = "resources.grant(instance)"
GIVE_BACK = "self.pools.give_back(instance.needs)"
FAILED_MERGE = "not payload.merge(following):"

CONSUMERS, WAKE_UPS, BOUND, REJECTING = "cap of 1 and a delay", "cap of 1 and no delay", "bound to any", "that rejects"
ONE_THREAD, LEVELS, SHAPES, SIZES = "on one thread", "priority levels", "prefetches", "sizes of 2 and 4"
STALE, CALLERS, UNEQUAL, TWO_POOLS = "sizes of 1 and 3", "2 callers", "both units", "and its callee's"
RANKS, BEHIND_LIMITER, IN_TURN = "priorities of 1, 2 and 3", "bound to one of them", "in turn"
SHRINKS, GROWS, SHRINKS_LIMITED = "batcher whose model is reloaded from 2", "reloaded from 1", "and back"

# fmt: off
MUTANTS = [
    *on(CONSUMERS, "consumer-count",
        ("no credit", PayloadQueues, "absorb_next", CREDIT, " pass"),
        ("credit twice", PayloadQueues, "absorb_next", CREDIT, " queue.adjust_count(+2)"),
        ("credit each merged request", PayloadQueues, "absorb_next",
         CREDIT, " queue.adjust_count(sum(1 for _ in following.requests))"),
        ("push without a claim", Batcher, "choose", "self.model.claim(payload)", "payload.submitted = True")),
    *on(BOUND, "consumer-count",
        ("credit the wrong queue", PayloadQueues, "absorb_next", CREDIT, " self.shared.adjust_count(+1)"),
        ("credit a merge that fails", PayloadQueues, "absorb_next",
         FAILED_MERGE, f"{FAILED_MERGE}\n           {CREDIT}"),
        ("lower a bound count twice", PayloadQueues, "take", "instance is not payload.bound_to", "True"),
        ("park one instance of a thread", PayloadQueues, "park", "e.queue.adjust_count(+1)",
         "e.queue.adjust_count(+1); break")),
    *on(ONE_THREAD, "consumer-count",
        ("park a thread's first and last instance", PayloadQueues, "park",
         "instance in served:", "instance in dict.fromkeys((served[0], served[-1])):")),
    *on(SHRINKS, "consumer-count",
        ("no claim for an exit payload", PayloadQueues, "claim",
         "    if payload.bound_to:", "    if payload.kind.name == 'EXIT':\n        return\n    if payload.bound_to:")),
    *on(UNEQUAL, "no-stalled-instance",
        ("stop after one grant", allocators, "greedy", GRANT, f"{GRANT}\n            break"),
        ("stop at the first misfit", allocators, "greedy", GRANT, f"{GRANT}\n        else:\n            break"),
        ("refuse an exact fit", ResourcePools, "fits", "count > self.totals[pool]", "count >= self.totals[pool] > 1"),
        ("no attempt after a release", RateLimiter, "attempt_after_release", "self.attempt()", "pass")),
    *on("", "no-stalled-instance",
        ("see only four staged instances", RateLimiter, "best_first",
         "sorted(self.staged)", "sorted(self.staged)[:4]")),
    *on(CALLERS, "deadlock-freedom",
        ("forget a release", RateLimiter, "release", GIVE_BACK, "pass"),
        ("never stage again", RateLimiter, "release", "if model.waiting or instance.waiting", "if instance.waiting")),
    *on(UNEQUAL, "resource-safety",
        ("grant past capacity", ResourcePools, "fits", "self.used[pool] + count >", "self.used[pool] >"),
        ("give back twice", ResourcePools, "give_back", "-= count", "-= 2 * count")),
    *on(TWO_POOLS, "resource-safety",
        ("need only the first resource", ModelInstance, "__init__",
         "config.needs.items())", "config.needs.items())[:1]")),
    *on(RANKS, "resource-safety",
        ("let priority 1 skip the fit", allocators, "greedy",
         "if resources.fits", "if instance.config.priority == 1 or resources.fits")),
    *on(BEHIND_LIMITER, "resource-safety",
        ("let a bound payload pass the limiter", LimitedModel, "push",
         "self.limiter is None:", "self.limiter is None or payload.bound_to:")),
    *on(TWO_POOLS, "resource-count",
        ("give back only the first resource", ResourcePools, "give_back", "-= count", "-= count; break")),
    *on(SHRINKS_LIMITED, "resource-count",
        ("keep the resources on leaving", RateLimiter, "release", GIVE_BACK, f"leaving or {GIVE_BACK}")),
    *on(RANKS, "grant-order",
        ("grant the worst first", RateLimiter, "best_first",
         "sorted(self.staged)", "sorted(self.staged, reverse=True)"),
        ("ignore priorities", RateLimiter, "release", "max(1, instance.config.priority)", "1")),
    *on(UNEQUAL, "grant-order",
        ("put a tie on top", ModelInstance, "__lt__", "self.rank <", "self.rank <=")),
    *on(WAKE_UPS, "no-lost-wakeup",
        ("park without waking", Worker, "park", "self.model.scheduler.instance_parked()", "pass"),
        ("forget an early wake-up", Batcher, "wake", "self.wake_kept = True", "pass"),
        ("finish without waking", Worker, "finish", "payload.batcher.wake()", "pass")),
    *on(WAKE_UPS, "no-lost-wakeup",
        ("a spin guard that is never reset", Batcher, "sleep_at_gate",
         "if self.wake_kept:", "if self.wake_kept and self.spins < 5:\n        self.spins += 1"),
        sampled=False,
        also=((Batcher, "__init__", "self.wake_kept = False", "self.wake_kept = False; self.spins = 0"),)),
    *on(CONSUMERS, "request-conservation",
        ("drop a merged request", Payload, "merge", "self.add(other.requests)", "self.add(other.requests[1:])"),
        ("drop what a third merge brings", Payload, "merge",
         "self.add(other.requests)", "self.add(other.requests[: max(0, 3 - len(self.requests))])"),
        ("copy instead of merging", PayloadQueues, "absorb_next", "queue.payloads.popleft()", "return False"),
        ("answer only two requests", Worker, "finish", "enumerate(unanswered, 1)", "enumerate(unanswered[:2], 1)")),
    *on(REJECTING, "request-conservation",
        ("drop an expired request", RequestQueue, "_expire", "self.rejected.append(request)", "pass"),
        ("drop live requests in a sweep", RequestQueue, "sweep", "level.fresh.append((request, deadline))", "pass")),
    *on(REJECTING, "batch-bounds",
        ("overfill a batch", BatchRules, "scan",
         "scan.total + request.batch > self.max_size", "scan.total > self.max_size"),
        ("merge past the maximum", PayloadQueues, "absorb_next",
         "payload.size + following.size >", "following.size >")),
    *on(LEVELS, "queue-order",
        ("serve the newest first", RequestQueue, "add", "level.fresh.append(", "level.fresh.appendleft("),
        ("serve the worst level first", RequestQueue, "add",
         "self.levels.items())", "self.levels.items(), reverse=True)")),
    *on(REJECTING, "queue-bound",
        ("ignore the cap", RequestQueue, "add", "0 < level.policy.max_size <= len(level)", "False")),
    *on(REJECTING, "timeouts-honoured",
        ("never time out", PriorityLevel, "deadline",
         "request.arrived + timeout_us * US if timeout_us else inf", "inf"),
        ("time out at half the time", PriorityLevel, "deadline", "timeout_us * US", "timeout_us * US // 2")),
    *on(SIZES, "batch-policy",
        ("leave before the delay", BatchRules, "decide", "if overdue or self.delay == 0:", "if True:"),
        ("never close a payload", Batcher, "choose", "self.closed |= choice.close", "pass"),
        ("prefetch three payloads", Batcher, "gate_is_open", "< 2 *", "< 3 *")),
    *on(SHAPES, "merge-policy",
        ("merge before the delay", PayloadQueues, "absorb_next", "oldest_arrival <= self.delay", "oldest_arrival < 0")),
    *on(SHAPES, "uniform-batches",
        ("merge unlike shapes", Payload, "merge", "self.requests[0].shape != other.requests[0].shape", "False")),
    *on(STALE, "uniform-batches",
        ("keep the scan for a new payload", Batcher, "_start_payload", "self.standing_scan = None", "pass"),
        sampled=False),
    *on(IN_TURN, "calls-awaited",
        ("call the first callee twice", Worker, "call", "callees[self.calls_made]", "callees[0]"),
        sampled=False),
    *on(IN_TURN, "calls-awaited",
        ("go on without the answer", Worker, "offer", "self.blocked_in_call", "False")),
    *on(ONE_THREAD, "instances-as-configured",
        ("serve only two instances of a thread", PayloadQueues, "source",
         "instance in served:", "instance in served[:2]:")),
    *on(SHRINKS, "instances-as-configured",
        ("keep an unwanted instance", LoadedModel, "reload", "missing[config] -= 1", "pass")),
    *on("2 slots and a delay until", "sequence-integrity",
        ("no room for a null request", DirectBatcher, "_batch_of", "payload.size += 1", "pass"),
        sampled=False),
    *on("2 slots and a delay until", "slot-policy",
        ("leave a null request out", DirectBatcher, "_batch_of", "payload.null_requests += 1", "pass"),
        sampled=False),
    *on("Direct sequence batcher with 1 slot", "slot-policy",
        ("free a slot past the backlog", SlotTable, "release", "not self.backlog", "True"),
        sampled=False),
    *on("parallel steps", "ensemble-steps",
        ("offer steps in reverse", Carriers, "do_next", "reversed(chores)", "chores"),
        sampled=False),
    *on(LEVELS, "no-crash",
        ("pop past the delayed requests", RequestQueue, "pop", "(level.fresh or level.delayed)", "level.fresh")),
    *on(UNEQUAL, "no-crash",
        ("unstage the top instead", RateLimiter, "unstage", "instance is self.staged[0]", "self.staged")),
    *on(GROWS, "no-crash",
        ("a slip in a reload's first line", LoadedModel, "reload", "Counter(configs)", "Counter(config_list)")),
    *on(BEHIND_LIMITER, "no-crash",
        ("a staging loop that spins", LimitedModel, "stage_available",
         "heappush(self.available, instance)", "heappush(rest, instance)")),
    *on(LEVELS, "lock-order",
        ("lock the payload first", Batcher, "choose", "with self.lock, payload.lock", "with payload.lock, self.lock")),
    *on(REJECTING, "lock-order",
        ("lock the queues on a refusal", Batcher, "enqueue",
         "return False", "with self.payload.lock, self.model.queues.lock:\n                return False")),
    *on(TWO_POOLS, "lock-order",
        ("lock the totals first", ResourcePools, "resize",
         "self.needs_lock, self.totals_lock", "self.totals_lock, self.needs_lock")),
    *on("unlimited traffic, 1 request a", "no-starvation",
        ("try only the worst", RateLimiter, "best_first", "sorted(self.staged)", "sorted(self.staged, reverse=True)"),
        behaviour=RELEASED),
]
# fmt: on
BY_NAME = {mutant.name: mutant for mutant in MUTANTS}
