"""The rate limiter, holding any number of instances that need any amounts of any pools.

The proof keeps its own tally of what is *held*, which the code never sees. It grows by an instance's configured need
when a payload enters that instance's queue, from where it can run, and shrinks when the instance's thread releases it.
"""

from functools import partial

import z3

from stallproof.checks.engines.proofs.limiter_collections import (
    AmountsByInstance,
    GrantedPayloads,
    ModelsByName,
    PoolAmounts,
    PoolDict,
    StagedHeap,
)
from stallproof.checks.engines.proofs.objects import context_fields, fixed, number_field
from stallproof.checks.engines.proofs.symbolic.execution import Explanation, Lookup, StateTable
from stallproof.checks.engines.proofs.symbolic.logic import Term, Unsupported, all_of, implies
from stallproof.checks.engines.proofs.symbolic.values import (
    ANYTHING,
    Ref,
    SymbolicCollection,
    Value,
    identity_of,
    optional,
)
from stallproof.checks.engines.proofs.symbolic.world import ModelledField, World
from stallproof.checks.engines.proofs.theorem import TheoremStep
from stallproof.impl.context import Context
from stallproof.impl.instance_queue import InstanceQueue, ModelInstance, PayloadQueues
from stallproof.impl.model import LoadedModel
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import LimitedModel, RateLimiter
from stallproof.impl.resources import ResourcePools
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.worker import Worker
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Instance, ServerConfig, System

NATURAL_NEEDS = "No need is negative."
RELEASED_ONCE = "A thread releases its instance once, after its execution has ended, and then makes one attempt."
GRANT = "a grant"


class LimiterWorld(World):
    """A theorem is a subclass, which adds to the invariant and to the `on_` methods."""

    state = dict.fromkeys(("used", "totals", "staged", "staged_for", "allocation", "rank"), ()) | {
        "payloads": ("popleft",)
    }
    containers = ("used", "totals", "staged", "payloads")
    configured = ("allocator", "headroom")
    configurers = ("Scheduler.__init__", "Scheduler._size_pools", "allocator_for")
    not_entered = ("LimitedModel.stage_available",)

    def __init__(self, behaviour: Behaviour) -> None:
        super().__init__()
        execution = self.execution
        self.nobody = execution.none("instance")
        self.need = AmountsByInstance(execution, "need")
        self.headroom = AmountsByInstance(execution, "headroom")
        self.used = StateTable(execution, "tally", "pool", "int")
        self.limit = StateTable(execution, "limit", "pool", "int")  # the limiter's own copy of the totals
        self.total = StateTable(execution, "total", "pool", "int")  # as configured
        self.held = StateTable(execution, "held", "pool", "int")
        self.rank = StateTable(execution, "rank", "instance", "int")
        self.is_staged = StateTable(execution, "is_staged", "instance", "bool")
        self.top = StateTable(execution, "top", "instance")  # the first in the heap's list, whichever that is
        self.staged_for = StateTable(execution, "staged_for", "instance", "payload")
        self.allocation = StateTable(execution, "allocation", "payload", "instance")
        self.needs_known = StateTable(execution, "needs_known", "bool")  # false while an instance is being made
        limiter = Scheduler(System({}, server=ServerConfig(limiter_on=True)), behaviour).limiter
        assert limiter
        context, the_limiter = fixed(Ref(Context)), fixed(Ref(RateLimiter))
        self.fields = {
            Context: context_fields(behaviour),
            RateLimiter: {
                "context": context,
                "allocator": fixed(limiter.allocator),
                "pools": fixed(Ref(ResourcePools)),
                "staged": fixed(StagedHeap(self)),
                "models": fixed(ModelsByName(execution)),
            },
            ResourcePools: {
                "used": fixed(PoolAmounts(self.used)),
                "totals": ModelledField(lambda _: PoolAmounts(self.limit), self._set_totals),
            },
            LimitedModel: {"limiter": the_limiter, "queues": fixed(Ref(PayloadQueues))},
            PayloadQueues: {"context": context, "shared": fixed(self._queue(self.nobody))},
            InstanceQueue: {"payloads": ModelledField(partial(GrantedPayloads, self))},
            # A thread, a model and a configuration are known by an instance of theirs.
            Worker: {"context": context, "model": ModelledField(partial(self._part_of, LoadedModel))},
            LoadedModel: {"limiter": the_limiter, "headroom": ModelledField(self.headroom.pairs)},
            Instance: {"needs": ModelledField(lambda instance: self.need.pairs(instance).on_dict())},
            ModelInstance: {
                "needs": ModelledField(self.need.pairs, self._set_needs),
                "thread": ModelledField(partial(self._part_of, Worker)),
                "queue": ModelledField(self._queue),
                "rank": number_field(self.rank),
                "staged_for": self._reference_field(self.staged_for, Payload, "payload"),
            },
            Payload: {
                "allocation": self._reference_field(self.allocation, ModelInstance, "instance"),
                "bound_to": ModelledField(lambda _: self.instance(execution.arbitrary("instance"))),
            },
        }
        execution.explain = self._explain
        execution.suppose(
            NATURAL_NEEDS,
            execution.every("instance", lambda x: execution.every("pool", lambda r: self.need(x, r) >= 0)),
        )

    def invariant(self) -> Term:
        """The limiter's tally and totals are right, and its heap is the instances that have a payload to run."""
        every, no_payload = self.execution.every, self.execution.none("payload")
        return all_of(
            self.needs_known(),
            every(
                "pool", lambda pool: z3.And(self.used(pool) == self.held(pool), self.limit(pool) == self.total(pool))
            ),
            z3.Not(self.is_staged(self.nobody)),
            every("instance", lambda x: self.is_staged(x) == (self.staged_for(x) != no_payload)),
        )

    def on_grant(self, instance: Term) -> None:
        """A payload is about to enter the instance's queue."""
        self.execution.reach(GRANT)
        self.held.define(lambda pool: self.held(pool) + self.need(instance, pool))

    def on_release(self, instance: Term) -> None:
        self.held.define(lambda pool: self.held(pool) - self.need(instance, pool))

    def on_attempt_after_release(self) -> None:
        pass

    def on_resize(self, total: Lookup) -> None:
        pass

    def would_fit(self, instance: Term) -> Term:
        def has_room(pool: Term) -> Term:
            return self.held(pool) + self.need(instance, pool) <= self.total(pool)

        return self.execution.every("pool", lambda pool: implies(self.need.lists(instance, pool), has_room(pool)))

    def instance(self, identity: Term) -> Ref:
        return optional(self.execution, ModelInstance, "instance", identity)

    # The arguments of the steps.

    def any_staging(self) -> list[Value]:
        return [Ref(RateLimiter), self.instance(self._any("instance")), self._any_payload()]

    def any_push(self) -> list[Value]:
        return [Ref(LimitedModel), self._any_payload()]

    def any_release(self) -> list[Value]:
        payload = self._any_payload()
        self.on_release(self.allocation(payload.identity))
        return [self._part_of(Worker, self._any("instance")), payload]

    def any_attempt(self) -> list[Value]:
        self.on_attempt_after_release()
        return [self._part_of(Worker, self._any("instance")), self._any_payload()]

    def any_totals(self) -> list[Value]:
        totals = AmountsByInstance(self.execution, "new_total").pairs(self.nobody).on_dict()
        self.on_resize(totals.amount)
        self.total.define(totals.amount)
        return [Ref(ResourcePools), totals]

    def new_instance(self) -> list[Value]:
        instance = self._any("instance")
        self.execution.know(z3.Not(self.is_staged(instance)))
        self.needs_known.define(lambda: False)
        return [self.instance(instance), Ref(Context), ANYTHING, self._part_of(Instance, instance), ANYTHING]

    def _any(self, sort: str) -> Term:
        identity = self.execution.arbitrary(sort)
        self.execution.know(identity != self.execution.none(sort))
        return identity

    def _any_payload(self) -> Ref:
        return Ref(Payload, "payload", self._any("payload"))

    def _part_of(self, kind: type, instance: Term) -> Ref:
        return Ref(kind, "instance", instance, distinct=False)

    def _queue(self, instance: Term) -> Ref:
        return Ref(InstanceQueue, "instance", instance)

    def _reference_field(self, table: StateTable, kind: type, sort: str) -> ModelledField:
        return ModelledField(
            lambda owner: optional(self.execution, kind, sort, table(owner)),
            lambda owner, value: table.put(owner, identity_of(self.execution, value, sort)),
        )

    def _set_totals(self, _: Term, totals: Value) -> None:
        if not isinstance(totals, PoolDict):
            raise Unsupported("totals that are not the configured ones")
        self.limit.define(totals.amount)

    def _set_needs(self, instance: Term, needs: Value) -> None:
        members = needs.members() if isinstance(needs, SymbolicCollection) else None
        if members is None:
            raise Unsupported("needs that are not the configured ones")

        def as_configured(pool: Term) -> Term:
            listed, amount = self.need.lists(instance, pool), members.value_of(pool)[1]
            return z3.And(members.has(pool) == listed, implies(listed, amount == self.need(instance, pool)))

        self.execution.require(
            "an instance needs all that its config says", self.execution.every("pool", as_configured)
        )
        self.needs_known.define(lambda: True)

    def _explain(self) -> Explanation:
        used, held, total, is_staged, rank = (
            t.now() for t in (self.used, self.held, self.total, self.is_staged, self.rank)
        )

        def words(value: Lookup) -> str:
            pools = {f"pool {number}": pool for number, pool in enumerate(value("pool"), 1)}
            parts = []
            for name, pool in pools.items():
                tally = f", and the limiter counts {value(used(pool))}" if value(used(pool) != held(pool)) else ""
                parts.append(f"{value(held(pool))} of {name}'s {value(total(pool))} is held{tally}")
            for instance in (each for each in value("instance") if value(is_staged(each))):
                needs = [f"{n} of {name}" for name, pool in pools.items() if (n := value(self.need(instance, pool)))]
                parts.append(
                    f"one of rank {value(rank(instance))} is staged and needs {' and '.join(needs) or 'nothing'}"
                )
            return "; ".join(parts)

        def small() -> Term:
            every, pool = self.execution.every, self.execution.arbitrary("pool")
            amounts = z3.And(total(pool) >= 1, total(pool) <= 2, held(pool) >= 0, held(pool) <= total(pool))
            some = [self.nobody, *(self.execution.arbitrary("instance") for _ in range(2))]
            few = every("instance", lambda x: z3.Or([x == each for each in some]))
            instances = every(
                "instance", lambda x: z3.And(self.need(x, pool) <= total(pool), rank(x) >= 0, rank(x) <= 9)
            )
            return z3.And(every("pool", lambda each: each == pool), amounts, few, instances)

        return Explanation(words, small)


STEPS = (
    TheoremStep(RateLimiter, "stage", LimiterWorld.any_staging),
    TheoremStep(Worker, "release", LimiterWorld.any_release),
    TheoremStep(Worker, "allocate", LimiterWorld.any_attempt),
    TheoremStep(RateLimiter, "attempt_for_queued_call", lambda _: [Ref(RateLimiter)]),
    TheoremStep(LimitedModel, "push", LimiterWorld.any_push),
    TheoremStep(ResourcePools, "resize", LimiterWorld.any_totals),
    TheoremStep(ModelInstance, "__init__", LimiterWorld.new_instance),
)
