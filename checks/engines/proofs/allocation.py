"""Theorems about allocation, for any number of instances and resources."""

from functools import partial
from typing import Any

import z3

from stallproof.checks.engines.proofs.limiter import Map, SymbolicLimiter
from stallproof.checks.engines.proofs.symbolic import Path, Term
from stallproof.checks.engines.proofs.theorem import Theorem
from stallproof.impl.allocators import allocator_for
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.impl.resources import ResourcePools
from stallproof.spec.properties import Situation
from stallproof.spec.properties._pools import within_capacity
from stallproof.spec.triton.behaviour import Behaviour

NATURAL_NEEDS = "No need is negative."
SAFE_BEFORE = "Before the step, the tally of each resource is what the allocated instances need, and within its total."
BEST_FIRST = "The allocator is handed the staged instances best first."
GRANT = "a grant"
LIMITER_CODE = (
    *(RateLimiter.stage, RateLimiter.release, RateLimiter.attempt_after_release),
    *(RateLimiter.attempt, RateLimiter.fits, RateLimiter.grant),
    *(ResourcePools.fits, ResourcePools.take, ResourcePools.give_back),
)


class _NoStall(SymbolicLimiter):
    def invariant(self, visited: Map) -> Term:
        passed_over = self.path.every("instance", lambda x: z3.Implies(visited(x), self.cannot_run(x)))
        return z3.And(passed_over, self.only_visited_leave(visited))

    def cannot_run(self, instance: Term) -> Term:
        return z3.Not(z3.And(self.is_staged(instance), self.would_fit(instance)))

    def step(self) -> None:
        self.path.suppose(NATURAL_NEEDS, self.needs_are_natural())
        self.stage_or_attempt()
        self.path.require("no staged instance fits after an attempt", self.path.every("instance", self.cannot_run))

    def stage_or_attempt(self) -> None:
        if self.path.choose():
            instance = self.instance(self.path.constant("instance"))
            instance.staged_for = None
            self.stage(instance, Payload(self.context))
        else:
            self.attempt_after_release()


class _KeepsPriority(_NoStall):
    """`place` is an instance's place in the heap's order."""

    def step(self) -> None:
        self.place = self.path.function("instance", "int")
        self.path.suppose(NATURAL_NEEDS, self.needs_are_natural())
        self.attempt()

    def comes_next(self, instance: Term, visited: Map) -> None:
        earlier = self.path.every("instance", lambda x: z3.Implies(self._ahead(x, instance), visited(x)))
        self.path.suppose(BEST_FIRST, earlier)

    def grant(self, instance: Any) -> None:
        none_ahead = self.path.every(
            "instance", lambda x: z3.Implies(self._ahead(x, instance.needs), self.cannot_run(x))
        )
        self.path.require("no better instance fits when one is granted", none_ahead)
        self.path.meet(GRANT)
        super().grant(instance)

    def _ahead(self, instance: Term, other: Term) -> Term:
        return z3.And(self.at_attempt(instance), self.place(instance) < self.place(other))


class _Safety(SymbolicLimiter):
    def invariant(self, visited: Map) -> Term:
        return self.safe()

    def safe(self) -> Term:
        used, total = self.pools.used.of, self.pools.totals.of
        return self.path.every(
            "resource", lambda r: z3.And(used(r) == self.held(r), within_capacity(used(r), total(r)))
        )

    def step(self) -> None:
        self.path.suppose(NATURAL_NEEDS, self.needs_are_natural())
        self.path.suppose(SAFE_BEFORE, self.safe())
        if self.path.choose():
            self.release(self.instance(self.path.constant("instance")), leaving=self.path.choose())
        else:
            self.attempt()
        self.path.require("each tally is exact and within its total after the step", self.safe())


def no_stalled_instance(behaviour: Behaviour) -> Theorem:
    trusted = "Each release is followed by its attempt, and the allocator is handed every staged instance."
    return _theorem(
        "an attempt leaves no staged instance that fits", _NoStall, behaviour, Situation.CONTENTION, trusted
    )


def keeps_priority(behaviour: Behaviour) -> Theorem:
    return _theorem("no instance is granted while a better one fits", _KeepsPriority, behaviour, GRANT)


def resource_safety(behaviour: Behaviour) -> Theorem:
    trusted = "Only an allocated instance is released, and the totals stay as they are."
    return _theorem("grants and releases keep within the totals", _Safety, behaviour, Situation.CONTENTION, trusted)


def _theorem(
    about: str, kind: type[_NoStall | _Safety], behaviour: Behaviour, situation: str, *trusted: str
) -> Theorem:
    return Theorem(
        f"{about}, for any number of instances and resources",
        partial(_one_step, kind, behaviour),
        (allocator_for(behaviour), *LIMITER_CODE),
        (situation,),
        trusted,
    )


def _one_step(kind: type[_NoStall | _Safety], behaviour: Behaviour, path: Path) -> None:
    kind(path, behaviour).step()
