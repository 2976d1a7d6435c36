"""The containers of the rate limiter, as the proofs model them."""

from functools import partial
from typing import TYPE_CHECKING

import z3

from stallproof.checks.engines.proofs.objects import as_number
from stallproof.checks.engines.proofs.symbolic.execution import Lookup, StateTable, SymbolicRun
from stallproof.checks.engines.proofs.symbolic.logic import Term, Unsupported, choose
from stallproof.checks.engines.proofs.symbolic.values import (
    ANYTHING,
    Members,
    Ref,
    SymbolicCollection,
    Value,
    identity_of,
    is_number,
)
from stallproof.impl.rate_limiter import LimitedModel
from stallproof.spec.situations import Situation

if TYPE_CHECKING:
    from stallproof.checks.engines.proofs.limiter import LimiterWorld


class AmountsByInstance:
    """For each instance, a list of pools with an amount of each. A pool that is not listed has 0."""

    def __init__(self, execution: SymbolicRun, name: str) -> None:
        self.execution = execution
        self.lists = execution.function(f"{name}_lists", "instance", "pool", "bool")
        self._amount = execution.function(name, "instance", "pool", "int")

    def __call__(self, instance: Term, pool: Term) -> Term:
        return z3.If(self.lists(instance, pool), self._amount(instance, pool), 0)

    def pairs(self, instance: Term) -> "PoolPairs":
        return PoolPairs(self.execution, partial(self.lists, instance), partial(self, instance))


class PoolPairs(Members):
    """A tuple of (pool, amount)."""

    def __init__(self, execution: SymbolicRun, has: Lookup, amount: Lookup) -> None:
        super().__init__(execution, "pool", has, lambda pool: (pool, amount(pool)), mutable=False)
        self.amount = amount

    def on_tuple(self) -> "PoolPairs":
        return self

    def on_dict(self) -> "PoolDict":
        return PoolDict(self)


class PoolDict(SymbolicCollection):
    def __init__(self, pairs: PoolPairs) -> None:
        super().__init__(pairs.execution)
        self.pairs, self.amount = pairs, pairs.amount

    def on_items(self) -> PoolPairs:
        return self.pairs

    def on_get(self, key: Value, default: Value = None) -> Value:
        pool = identity_of(self.execution, key, "pool")
        return choose(self.pairs.has(pool), self.amount(pool), default) if is_number(default) else ANYTHING


class PoolAmounts(SymbolicCollection):
    """A dict from each pool to a number. A pool that is not in it counts as 0."""

    def __init__(self, table: StateTable) -> None:
        super().__init__(table.execution)
        self.amounts = table

    def get(self, key: Value) -> Value:
        return self.amounts(identity_of(self.execution, key, "pool"))

    def on_setitem(self, key: Value, value: Value) -> None:
        self.amounts.put(identity_of(self.execution, key, "pool"), as_number(self.execution, value))

    def on_setdefault(self, key: Value, value: Value) -> Value:
        if type(value) is not int or value != 0:
            raise Unsupported("a pool that does not start at 0")
        return self.get(key)


class ModelsByName(SymbolicCollection):
    mutable = False  # whatever is put into it is a LimitedModel

    def get(self, key: Value) -> Value:
        return Ref(LimitedModel)


class StagedHeap(SymbolicCollection):
    """The list of staged instances. Nothing is supposed of its order: `heappop` takes whichever is first."""

    def __init__(self, world: "LimiterWorld") -> None:
        super().__init__(world.execution)
        self.world = world

    def members(self) -> Members:
        members = Members(self.execution, "instance", self.world.is_staged.now(), self.world.instance)
        members.table = self.world.is_staged
        return members

    def truth(self) -> Term:
        return self.members().truth()

    def contains(self, item: Value) -> Value:
        return self.world.is_staged(identity_of(self.execution, item, "instance"))

    def get(self, key: Value) -> Value:
        if type(key) is not int or key != 0:
            return self.members().get(key)
        self.execution.know(self.world.is_staged(self.world.top()))  # on an empty list it raises
        return self.world.instance(self.world.top())

    def on_heappush(self, instance: Value) -> None:
        self.execution.require("no instance is in the heap twice", z3.Not(self.contains(instance)))
        self._change(instance, True)

    def on_heappop(self) -> Value:
        self._change(top := self.get(0), False)
        return top

    def on_remove(self, instance: Value) -> None:
        self.execution.know(self.contains(instance))  # or it raises
        self._change(instance, False)

    def on_heapify(self) -> None:
        self.world.top.forget()

    def _change(self, instance: Value, staged: bool) -> None:
        self.world.is_staged.put(identity_of(self.execution, instance, "instance"), staged)
        self.world.top.forget()


class GrantedPayloads(SymbolicCollection):
    """An instance's queue. A payload in it can run at any moment."""

    def __init__(self, world: "LimiterWorld", instance: Term) -> None:
        super().__init__(world.execution)
        self.world, self.instance = world, instance

    def on_append(self, payload: Value) -> None:
        world = self.world
        allocation = world.allocation(identity_of(self.execution, payload, "payload"))
        self.execution.require(
            "a payload runs only on the instance that was granted for it",
            z3.And(self.instance != world.nobody, allocation == self.instance),
        )
        self.execution.reach(Situation.CONTENTION, StagedHeap(world).truth())
        world.on_grant(self.instance)
