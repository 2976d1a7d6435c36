"""The consumer counts of one model are exact, for any number of threads, instances and payloads.

The proof keeps its own tally of each queue's *claims*, which the code never sees: a payload adds to it when it is
submitted, and takes from it when it leaves a queue. A queue's *drift* is its count, less its parked threads, plus its
claims. The invariant is that no queue has any. A queue is known by its instance, and the shared one by "no instance".
"""

from functools import partial

import z3

from stallproof.checks.engines.proofs.objects import context_fields, fixed, number_field
from stallproof.checks.engines.proofs.symbolic.execution import Explanation, Lookup, StateTable
from stallproof.checks.engines.proofs.symbolic.logic import Term, Unsupported, all_of, choose, implies
from stallproof.checks.engines.proofs.symbolic.values import (
    ANYTHING,
    Members,
    Ref,
    SymbolicCollection,
    Value,
    identity_of,
    optional,
)
from stallproof.checks.engines.proofs.symbolic.world import LoopInvariant, ModelledField, World
from stallproof.checks.engines.proofs.theorem import Theorem, TheoremStep
from stallproof.impl.context import Context
from stallproof.impl.instance_queue import InstanceQueue, ModelInstance, PayloadQueues
from stallproof.impl.model import LoadedModel
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import LimitedModel
from stallproof.impl.worker import Worker
from stallproof.spec.situations import Situation
from stallproof.spec.triton.behaviour import Behaviour

CLAIMED_ONCE = "A scheduler claims a consumer once for each payload that it pushes."
SERVED_ONCE = "An instance is given to one thread, once."
NONE_BOUND = "No payload is bound to an instance."


def exact_counts(behaviour: Behaviour, bound_payloads: bool = True) -> Theorem:
    queues = "every queue's count" if bound_payloads else "the shared queue's count"
    return Theorem(
        f"{queues} stays exact, for any number of instances and payloads",
        partial(_QueueWorld, behaviour, bound_payloads),
        (
            TheoremStep(Worker, "take", _QueueWorld.any_worker),
            TheoremStep(Worker, "park", _QueueWorld.any_worker),
            TheoremStep(Worker, "serve", _QueueWorld.new_instance),
            TheoremStep(LimitedModel, "claim", _QueueWorld.claimed_payload),
            TheoremStep(LimitedModel, "submit", _QueueWorld.claimed_payload),
            TheoremStep(PayloadQueues, "push", _QueueWorld.pushed_payload),
        ),
        (Situation.MERGE,),
        (CLAIMED_ONCE,),
    )


class _QueueWorld(World):
    claim = "every count is exact"
    state = dict.fromkeys(("consumer_count", "payloads", "parked", "served"), ())
    containers = ("payloads", "parked")
    not_entered = ("LimitedModel.push",)

    def __init__(self, behaviour: Behaviour, bound_payloads: bool) -> None:
        super().__init__()
        execution = self.execution
        self.bound_payloads = bound_payloads
        self.shared = execution.none("instance")
        self.count = StateTable(execution, "count", "instance", "int")
        self.claims = StateTable(execution, "claims", "instance", "int")
        self.length = StateTable(execution, "length", "instance", "int")
        # Whether an instance's queue starts with a payload that the limiter sent. All its others are bound to it.
        self.starts_unbound = StateTable(execution, "starts_unbound", "instance", "bool")
        self.server = StateTable(execution, "server", "instance", "thread")
        self.is_parked = StateTable(execution, "is_parked", "thread", "bool")
        self.parked_threads = StateTable(execution, "parked_threads", "int")
        self.taken = StateTable(execution, "taken", "int")  # payloads, by this step
        self.taken_at_start = self.taken()
        self.bound_to = execution.function("bound_to", "payload", "instance")
        queues, context = fixed(Ref(PayloadQueues)), fixed(Ref(Context))
        self.fields = {
            Context: context_fields(behaviour),
            Worker: {
                "context": context,
                "model": fixed(Ref(LoadedModel)),
                "served": ModelledField(partial(_Served, self), self._set_served),
            },
            LoadedModel: {"queues": queues},
            LimitedModel: {"queues": queues},
            PayloadQueues: {
                "context": context,
                "shared": fixed(self._queue(self.shared)),
                "parked": fixed(_Parked(self)),
            },
            ModelInstance: {"queue": ModelledField(self._queue)},
            InstanceQueue: {
                "consumer_count": number_field(self.count),
                "payloads": ModelledField(partial(_Payloads, self)),
            },
            Payload: {"bound_to": ModelledField(lambda payload: self.instance(self.bound_to(payload)))},
        }
        execution.explain = self._explain

    def invariant(self) -> Term:
        return self._drifts_by(lambda _: 0)

    def loop_invariant(self, members: Members | None) -> LoopInvariant:
        """However many payloads a thread absorbs, no queue's drift changes."""
        before, taken, starts_unbound = self._drift(), self.taken(), self.starts_unbound.now()

        def holds(visited: Lookup) -> Term:
            heads = self.execution.every("instance", lambda x: implies(self.starts_unbound(x), starts_unbound(x)))
            return all_of(self._drifts_by(before), heads, self.taken() >= taken)

        return holds

    def instance(self, identity: Term) -> Ref:
        return optional(self.execution, ModelInstance, "instance", identity)

    def add_claim(self, payload: Term, change: int) -> None:
        """Every payload claims from the shared queue, and a bound one from its instance's queue too."""
        self.claims.define(
            lambda queue: (
                self.claims(queue) + z3.If(z3.Or(queue == self.shared, queue == self.bound_to(payload)), change, 0)
            )
        )

    # The arguments of the steps.

    def any_worker(self) -> list[Value]:
        thread = self.execution.arbitrary("thread")
        self.execution.know(thread != self.execution.none("thread"))
        return [Ref(Worker, "thread", thread)]

    def new_instance(self) -> list[Value]:
        instance = self.execution.arbitrary("instance")
        self.execution.know(instance != self.shared)
        self.execution.suppose(SERVED_ONCE, self.server(instance) == self.execution.none("thread"))
        return [*self.any_worker(), self.instance(instance)]

    def claimed_payload(self) -> list[Value]:
        payload = self._any_payload()
        self.add_claim(payload.identity, +1)
        return [Ref(LimitedModel), payload]

    def pushed_payload(self) -> list[Value]:
        return [Ref(PayloadQueues), self._any_payload(), self.instance(self.execution.arbitrary("instance"))]

    def _any_payload(self) -> Ref:
        payload = self.execution.arbitrary("payload")
        if not self.bound_payloads:
            self.execution.suppose(NONE_BOUND, self.bound_to(payload) == self.shared)
        return Ref(Payload, "payload", payload)

    def _queue(self, instance: Term) -> Ref:
        return Ref(InstanceQueue, "instance", instance)

    def _parked(self) -> Lookup:
        total, is_parked, server = self.parked_threads(), self.is_parked.now(), self.server.now()
        return lambda queue: z3.If(queue == self.shared, total, z3.If(is_parked(server(queue)), 1, 0))

    def _drift(self) -> Lookup:
        count, claims, parked = self.count.now(), self.claims.now(), self._parked()
        return lambda queue: count(queue) - parked(queue) + claims(queue)

    def _drifts_by(self, expected: Lookup) -> Term:
        drift, self.expected_drift = self._drift(), expected  # a failure is explained against it
        return all_of(self._well_formed(), self.execution.every("instance", lambda x: drift(x) == expected(x)))

    def _well_formed(self) -> Term:
        def of_queue(queue: Term) -> Term:
            holds_bound = z3.And(queue != self.shared, self.length(queue) > z3.If(self.starts_unbound(queue), 1, 0))
            return all_of(
                self.length(queue) >= z3.If(self.starts_unbound(queue), 1, 0),
                self.bound_payloads or z3.Not(holds_bound),
            )

        no_thread = self.execution.none("thread")
        return all_of(
            z3.Not(self.is_parked(no_thread)),
            self.server(self.shared) == no_thread,
            self.execution.every("instance", of_queue),
        )

    def _set_served(self, thread: Term, served: Value) -> None:
        if not isinstance(served, _Served) or served.added is None:
            raise Unsupported("a change to `served` that does not add one instance")
        self.execution.require("a thread adds to its own instances", served.thread == thread)
        self.server.put(served.added, thread)

    def _explain(self) -> Explanation:
        count, claims, parked, drift = self.count.now(), self.claims.now(), self._parked(), self._drift()
        expected = self.expected_drift

        def words(value: Lookup) -> str:
            for queue in [self.shared, *value("instance")]:
                if off := value(drift(queue) - expected(queue)):
                    name = "the shared queue" if value(queue == self.shared) else "an instance's own queue"
                    figures = f"it is {value(count(queue))}, and should be {value(count(queue)) - off}"
                    return f"the count of {name} ends {abs(off)} too {'high' if off > 0 else 'low'} ({figures})"
            return ""

        def small() -> Term:
            return self.execution.every(
                "instance", lambda x: z3.And(*(z3.And(n >= 0, n <= 2) for n in (claims(x), parked(x), count(x) + 1)))
            )

        return Explanation(words, small)


class _Served(Members):
    """The tuple of a thread's instances, perhaps with one more at its end."""

    def __init__(self, world: _QueueWorld, thread: Term, added: Term = None) -> None:
        server = world.server.now()

        def has(each: Term) -> Term:
            return server(each) == thread if added is None else z3.Or(server(each) == thread, each == added)

        super().__init__(world.execution, "instance", has, world.instance, mutable=False)
        self.world, self.thread, self.added = world, thread, added

    def on_plus(self, more: Value) -> Value:
        if type(more) is not tuple or len(more) != 1 or self.added is not None:
            return ANYTHING
        added = identity_of(self.execution, more[0], "instance")
        self.execution.require("no instance is served twice", z3.Not(self.has(added)))
        return _Served(self.world, self.thread, added)


class _Parked(SymbolicCollection):
    def __init__(self, world: _QueueWorld) -> None:
        super().__init__(world.execution)
        self.world = world

    def contains(self, item: Value) -> Value:
        return self.world.is_parked(identity_of(self.execution, item, "thread"))

    def on_len(self) -> Value:
        return self.world.parked_threads()

    def on_setitem(self, key: Value, value: Value) -> None:
        self._set(key, True)

    def on_delitem(self, key: Value) -> None:
        self.execution.know(self.contains(key))  # or it raises
        self._set(key, False)

    def _set(self, key: Value, parked: bool) -> None:
        world, thread = self.world, identity_of(self.execution, key, "thread")
        change = z3.If(world.is_parked(thread) == parked, 0, 1 if parked else -1)
        world.parked_threads.define(lambda: world.parked_threads() + change)
        world.is_parked.put(thread, parked)


class _Payloads(SymbolicCollection):
    """One queue's deque. A payload's kind, size, age and requests are not modelled, so they are anything."""

    def __init__(self, world: _QueueWorld, queue: Term) -> None:
        super().__init__(world.execution)
        self.world, self.queue = world, queue

    def truth(self) -> Term:
        return self.on_len() > 0

    def on_len(self) -> Value:
        return self.world.length(self.queue)

    def get(self, key: Value) -> Value:
        return self._first() if type(key) is int and key == 0 else ANYTHING

    def on_popleft(self) -> Value:
        world, payload = self.world, self._first()
        self.execution.reach(Situation.MERGE, world.taken() > world.taken_at_start)
        world.taken.define(lambda: world.taken() + 1)
        world.add_claim(payload.identity, -1)
        world.length.put(self.queue, self.on_len() - 1)
        world.starts_unbound.put(self.queue, False)
        return payload

    def on_append(self, payload: Value) -> None:
        world = self.world
        bound_to = world.bound_to(identity_of(self.execution, payload, "payload"))
        from_limiter = z3.And(bound_to == world.shared, self.queue != world.shared, self.on_len() == 0)
        self.execution.require(
            "a payload joins the queue that it is bound to", z3.Or(bound_to == self.queue, from_limiter)
        )
        world.starts_unbound.put(self.queue, z3.Or(world.starts_unbound(self.queue), from_limiter))
        world.length.put(self.queue, self.on_len() + 1)

    def _first(self) -> Ref:
        world, payload = self.world, self.execution.arbitrary("payload")
        bound_to = choose(world.starts_unbound(self.queue), world.shared, self.queue)
        self.execution.know(self.truth(), world.bound_to(payload) == bound_to)  # on an empty queue it raises
        return Ref(Payload, "payload", payload)
