"""Theorems about allocation, for any number of instances and pools."""

from functools import partial

import z3

from stallproof.checks.engines.proofs.limiter import GRANT, RELEASED_ONCE, STEPS, LimiterWorld
from stallproof.checks.engines.proofs.symbolic.execution import Lookup, StateTable
from stallproof.checks.engines.proofs.symbolic.logic import Term, all_of, implies, negated
from stallproof.checks.engines.proofs.symbolic.values import Members
from stallproof.checks.engines.proofs.symbolic.world import LoopInvariant
from stallproof.checks.engines.proofs.theorem import Theorem
from stallproof.spec.situations import Situation
from stallproof.spec.triton.behaviour import Behaviour

GROWTH_PROMPTS_ATTEMPT = "A total grows only when a reload adds an instance, whose staging makes an attempt."
FIXED_TOTALS = "For the headroom, no total shrinks and no need changes."


def resource_safety(behaviour: Behaviour) -> Theorem:
    return _theorem("nothing runs without a grant, and no grant passes a total", _SafetyWorld, behaviour)


def no_stalled_instance(behaviour: Behaviour) -> Theorem:
    return _theorem("an attempt leaves no staged instance that fits", _NoStallWorld, behaviour)


def keeps_priority(behaviour: Behaviour) -> Theorem:
    return _theorem(
        "an attempt grants every staged instance that fits, and none before one of a better rank",
        _PriorityWorld,
        behaviour,
    )


def headroom_stays_free(behaviour: Behaviour) -> Theorem:
    return _theorem("of the instances that run, the one granted last has its headroom free", _HeadroomWorld, behaviour)


def _theorem(about: str, world: type[LimiterWorld], behaviour: Behaviour) -> Theorem:
    situations = (GRANT, Situation.CONTENTION)
    about = f"{about}, for any number of instances and resources"
    return Theorem(about, partial(world, behaviour), STEPS, situations, (RELEASED_ONCE,))


class _SafetyWorld(LimiterWorld):
    claim = "the limiter counts exactly what is held, against the configured totals"

    def on_grant(self, instance: Term) -> None:
        self.execution.require("what is granted fits", self.would_fit(instance))
        super().on_grant(instance)


class _NoStallWorld(LimiterWorld):
    """A grant frees nothing. So in one pass over the staged instances, none that has been visited can run later."""

    claim = "no staged instance fits unless an attempt is still to come"

    def __init__(self, behaviour: Behaviour) -> None:
        super().__init__(behaviour)
        self.attempts_to_come = StateTable(self.execution, "attempts_to_come", "int")

    def cannot_run(self, instance: Term) -> Term:
        return negated(all_of(self.is_staged(instance), self.would_fit(instance)))

    def loop_invariant(self, members: Members | None) -> LoopInvariant:
        staged_at_start = self.is_staged.now()

        def holds(visited: Lookup) -> Term:
            def of_instance(each: Term) -> Term:
                in_pass = members is not None and members.sort == "instance"
                passed_over = implies(visited(each), self.cannot_run(each)) if in_pass else True
                return all_of(passed_over, implies(self.is_staged(each), staged_at_start(each)))

            return all_of(LimiterWorld.invariant(self), self.execution.every("instance", of_instance))

        return holds

    def invariant(self) -> Term:
        at_rest = implies(self.attempts_to_come() == 0, self.execution.every("instance", self.cannot_run))
        return all_of(super().invariant(), self.attempts_to_come() >= 0, at_rest)

    def on_release(self, instance: Term) -> None:
        super().on_release(instance)
        self.attempts_to_come.define(lambda: self.attempts_to_come() + 1)

    def on_attempt_after_release(self) -> None:
        self.execution.suppose(RELEASED_ONCE, self.attempts_to_come() > 0)
        self.attempts_to_come.define(lambda: self.attempts_to_come() - 1)

    def on_resize(self, total: Lookup) -> None:
        none_grows = self.execution.every("pool", lambda pool: total(pool) <= self.total(pool))
        self.execution.suppose(GROWTH_PROMPTS_ATTEMPT, none_grows)


class _PriorityWorld(_NoStallWorld):
    def on_grant(self, instance: Term) -> None:
        def no_better(other: Term) -> Term:
            return implies(self.rank(other) < self.rank(instance), self.cannot_run(other))

        self.execution.require(
            "no better instance fits when one is granted", self.execution.every("instance", no_better)
        )
        super().on_grant(instance)


class _HeadroomWorld(LimiterWorld):
    """For each running instance, `later` is what is held by those that were granted after it.

    The invariant is that its headroom would be free but for them. For the instance granted last there are none.
    """

    claim = "each running instance has its headroom free, but for later grants"

    def __init__(self, behaviour: Behaviour) -> None:
        super().__init__(behaviour)
        self.runs = StateTable(self.execution, "runs", "instance", "bool")
        self.granted_after = StateTable(self.execution, "granted_after", "instance", "instance", "bool")
        self.later = StateTable(self.execution, "later", "instance", "pool", "int")

    def invariant(self) -> Term:
        def has_room(instance: Term, pool: Term) -> Term:
            room = self.held(pool) - self.later(instance, pool) + self.headroom(instance, pool) <= self.total(pool)
            return implies(z3.And(self.runs(instance), self.headroom.lists(instance, pool)), room)

        every = self.execution.every
        return all_of(super().invariant(), every("instance", lambda x: every("pool", partial(has_room, x))))

    def on_grant(self, instance: Term) -> None:
        super().on_grant(instance)
        self.later.define(lambda x, pool: z3.If(x == instance, 0, self.later(x, pool) + self.need(instance, pool)))
        self.granted_after.define(lambda x, y: z3.And(y != instance, z3.Or(x == instance, self.granted_after(x, y))))
        self.runs.put(instance, True)

    def on_release(self, instance: Term) -> None:
        super().on_release(instance)
        self.later.define(
            lambda x, pool: self.later(x, pool) - z3.If(self.granted_after(instance, x), self.need(instance, pool), 0)
        )
        self.runs.put(instance, False)

    def on_resize(self, total: Lookup) -> None:
        self.execution.suppose(FIXED_TOTALS, self.execution.every("pool", lambda pool: total(pool) >= self.total(pool)))
