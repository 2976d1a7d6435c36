"""Plausible scheduler bugs. Each is one edit to the source of one function, made only for the length of a test."""

import inspect
import linecache
import sys
import textwrap
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest import mock

from stallproof.impl import allocators
from stallproof.impl.instance_queue import PayloadQueues
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.impl.resources import ResourcePools
from stallproof.impl.schedulers.dynamic.batch_choice import BatchRules
from stallproof.impl.schedulers.dynamic.batcher import Batcher
from stallproof.impl.schedulers.dynamic.request_queue import RequestQueue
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
    in_proved_code: bool = True  # False where it breaks only what the proofs take on trust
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


CREDIT = " queue.adjust_count(+1)"
GRANT = "resources.grant(instance)"

MUTANTS = [
    *breaking(
        "consumer-count",
        ("no credit", PayloadQueues, "absorb_next", CREDIT, " pass"),
        ("credit twice", PayloadQueues, "absorb_next", CREDIT, " queue.adjust_count(+2)"),
        ("credit the wrong queue", PayloadQueues, "absorb_next", CREDIT, " self.shared.adjust_count(+1)"),
        (
            "credit a merge that fails",
            PayloadQueues,
            "absorb_next",
            "not payload.merge(following):",
            "not payload.merge(following):\n            queue.adjust_count(+1)",
        ),
        ("lower a bound count twice", PayloadQueues, "take", "instance is not payload.bound_to", "True"),
        (
            "park one instance of a thread",
            PayloadQueues,
            "park",
            "queue.adjust_count(+1)",
            "queue.adjust_count(+1); break",
        ),
    ),
    *breaking(
        "consumer-count",
        ("push without a claim", Batcher, "choose", "self.model.claim(payload)", "payload.submitted = True"),
        in_proved_code=False,
    ),
    *breaking(
        "no-stalled-instance",
        ("stop after one grant", allocators, "greedy", GRANT, f"{GRANT}\n            break"),
        ("stop at the first misfit", allocators, "greedy", GRANT, f"{GRANT}\n        else:\n            break"),
        ("refuse an exact fit", ResourcePools, "fits", "count > self.totals[pool]", "count >= self.totals[pool] > 1"),
        ("no attempt after a release", RateLimiter, "attempt_after_release", "self.attempt()", "pass"),
    ),
    *breaking(
        "deadlock-freedom",
        ("forget a release", RateLimiter, "release", "self.pools.give_back(instance.needs)", "pass"),
        ("never stage again", RateLimiter, "release", "if model.waiting or instance.waiting", "if instance.waiting"),
    ),
    *breaking(
        "resource-safety",
        ("grant past capacity", ResourcePools, "fits", "self.used[pool] + count >", "self.used[pool] >"),
        ("give back twice", ResourcePools, "give_back", "-= count", "-= 2 * count"),
    ),
    *breaking(
        "no-lost-wakeup",
        ("park without waking", Worker, "park", "self.model.scheduler.instance_parked()", "pass"),
        ("forget an early wake-up", Batcher, "wake", "self.wake_kept = True", "pass"),
    ),
    *breaking(
        "request-conservation",
        ("drop a merged request", Payload, "merge", "self.add(other.requests)", "self.add(other.requests[1:])"),
        ("drop an expired request", RequestQueue, "_expire", "self.rejected.append(request)", "pass"),
        ("copy instead of merging", PayloadQueues, "absorb_next", "queue.payloads.popleft()", "return False"),
    ),
    *breaking(
        "batch-bounds",
        (
            "overfill a batch",
            BatchRules,
            "scan",
            "scan.total + request.batch > self.max_size",
            "scan.total > self.max_size",
        ),
        ("merge past the maximum", PayloadQueues, "absorb_next", "payload.size + following.size >", "following.size >"),
    ),
    *breaking(
        "lock-order",
        ("lock the payload first", Batcher, "choose", "with self.lock, payload.lock", "with payload.lock, self.lock"),
        (
            "lock the totals first",
            ResourcePools,
            "resize",
            "self.needs_lock, self.totals_lock",
            "self.totals_lock, self.needs_lock",
        ),
    ),
    *breaking(
        "no-starvation",
        (
            "grant the worst first",
            RateLimiter,
            "best_first",
            "sorted(self.staged)",
            "sorted(self.staged, reverse=True)",
        ),
        behaviour=RELEASED,
    ),
]
BY_NAME = {mutant.name: mutant for mutant in MUTANTS}
