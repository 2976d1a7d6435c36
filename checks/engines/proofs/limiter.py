"""The real rate limiter, holding any number of instances that need any amounts of any resources."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import z3

from stallproof.checks.engines.proofs.symbolic import Path, Symbol, Term, term
from stallproof.impl.allocators import allocator_for
from stallproof.impl.context import Context
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.payload import Payload
from stallproof.impl.rate_limiter import RateLimiter
from stallproof.impl.resources import ResourcePools
from stallproof.spec.properties import Situation
from stallproof.spec.properties._pools import within_capacity
from stallproof.spec.triton.allocator import StagedInstance
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Instance

# A z3 function of one argument, or a Python function that builds a term from one.
Map = Callable[[Term], Term]


class _Amounts:
    """A dict from each resource to a number."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.of: Map = path.function("resource", "int")

    def __getitem__(self, resource: Term) -> Symbol:
        return Symbol(self.path, self.of(resource))

    def __setitem__(self, resource: Term, amount: object) -> None:
        before = self.of
        self.of = lambda each: z3.If(each == resource, term(amount), before(each))


class _Pools(ResourcePools):
    """Gives each of the real loops over an instance's needs its invariant."""

    def __init__(self, limiter: "SymbolicLimiter") -> None:
        super().__init__(limiter.context)
        self.limiter = limiter
        self.path = limiter.path
        self.used: Any = _Amounts(self.path)
        self.totals: Any = _Amounts(self.path)

    def fits(self, needs: Any) -> bool:
        used, limiter = self.used.of, self.limiter
        return super().fits(
            self._each(
                needs,
                lambda r, seen: z3.And(self.used.of(r) == used(r), z3.Implies(seen, limiter.room(needs, r, used))),
            )
        )

    def take(self, needs: Any) -> None:
        super().take(self._changing(needs, +1))

    def give_back(self, needs: Any) -> None:
        super().give_back(self._changing(needs, -1))

    def _changing(self, instance: Term, sign: int) -> Any:
        used, need = self.used.of, self.limiter.need
        return self._each(
            instance, lambda r, seen: self.used.of(r) == used(r) + z3.If(seen, sign * need(instance, r), 0)
        )

    def _each(self, instance: Term, holds: Callable[[Term, Term], Term]) -> Any:
        def forget() -> None:
            self.used = _Amounts(self.path)

        def invariant(visited: Map) -> Term:
            return self.path.every("resource", lambda each: holds(each, visited(each)))

        for resource in self.path.loop("resource", lambda each: self.limiter.lists(instance, each), invariant, forget):
            yield resource, Symbol(self.path, self.limiter.need(instance, resource))


class _Staged(list[Any]):
    """The heap, as the allocator sees it: best first."""

    def __init__(self, limiter: "SymbolicLimiter") -> None:
        super().__init__()
        self.limiter = limiter

    def __bool__(self) -> bool:
        limiter = self.limiter
        return limiter.path.branch(z3.Not(limiter.path.every("instance", lambda x: z3.Not(limiter.is_staged(x)))))

    def __len__(self) -> int:
        raise TypeError("the number of staged instances is not known")

    def __getitem__(self, index: Any) -> Any:
        if index != 0:
            raise TypeError("only the first staged instance can be indexed")
        limiter, top = self.limiter, self.limiter.top
        limiter.path.know(limiter.at_attempt(top))
        limiter.comes_next(top, lambda _: z3.BoolVal(False, top.ctx))
        return limiter.instance(top)

    def __iter__(self) -> Iterator[Any]:
        limiter = self.limiter
        members = limiter.path.loop(
            "instance", limiter.at_attempt, limiter.invariant, limiter.forget, limiter.comes_next
        )
        return map(limiter.instance, members)


class _Allocated:
    """Keeps the sum of what the allocated instances need, which the code's own tally must follow."""

    def __init__(self, limiter: "SymbolicLimiter") -> None:
        self.limiter = limiter

    def __setitem__(self, instance: Any, _: None) -> None:
        self._add(instance.needs, +1)

    def __delitem__(self, instance: Any) -> None:
        self._add(instance.needs, -1)

    def _add(self, instance: Term, sign: int) -> None:
        limiter, before = self.limiter, self.limiter.held
        limiter.held = lambda r: before(r) + z3.If(limiter.lists(instance, r), sign * limiter.need(instance, r), 0)


class SymbolicLimiter(RateLimiter):
    """`attempt`, `fits`, `grant`, `stage`, `release`, the pools and the allocator are the real code. The heap is not.

    A theorem is a subclass that gives the invariant of the allocator's loop.
    """

    def __init__(self, path: Path, behaviour: Behaviour) -> None:
        super().__init__(Context(behaviour, None), allocator_for(behaviour))
        self.path = path
        self.lists = path.function("instance", "resource", "bool")
        self.need = path.function("instance", "resource", "int")
        self.top = path.constant("instance")
        self.pools: Any = _Pools(self)
        self.staged = _Staged(self)
        self.allocated: Any = _Allocated(self)
        queues = SimpleNamespace(push=lambda payload, instance: None)
        model: Any = SimpleNamespace(queues=queues, make_available=lambda instance: None, waiting=())
        self.attempts_owed, self.context.now = path.number(), path.number()
        self.models = {"any": model}
        self.forget()
        self.at_attempt, self.used_at_attempt = self.is_staged, self.pools.used.of
        path.describe = self._describe

    def invariant(self, visited: Map) -> Term:
        raise NotImplementedError

    def comes_next(self, instance: Term, visited: Map) -> None:
        """What the order of the heap says of the instance that comes after those visited."""

    def forget(self) -> None:
        self.pools.used = _Amounts(self.path)
        self.held: Map = self.path.function("resource", "int")
        self.is_staged: Map = self.path.function("instance", "bool")

    def instance(self, which: Term) -> Any:
        thread: Any = SimpleNamespace(model_name="any")
        instance: Any = ModelInstance(self.context, "any", Instance(), thread)
        instance.needs, instance.staged_for, instance.rank = which, Payload(self.context), self.path.number()
        return instance

    def room(self, instance: Term, resource: Term, used: Map) -> Term:
        return within_capacity(used(resource) + self.need(instance, resource), self.pools.totals.of(resource))

    def would_fit(self, instance: Term) -> Term:
        used = self.pools.used.of
        return self.path.every("resource", lambda r: z3.Implies(self.lists(instance, r), self.room(instance, r, used)))

    def needs_are_natural(self) -> Term:
        return self.path.every("instance", lambda x: self.path.every("resource", lambda r: self.need(x, r) >= 0))

    def only_visited_leave(self, visited: Map) -> Term:
        return self.path.every(
            "instance",
            lambda x: z3.If(
                visited(x), z3.Implies(self.is_staged(x), self.at_attempt(x)), self.is_staged(x) == self.at_attempt(x)
            ),
        )

    def best_first(self) -> list[ModelInstance]:
        return self.staged

    def fits(self, instance: StagedInstance) -> bool:
        if not (fits := super().fits(instance)):
            self.path.meet(Situation.CONTENTION)
        return fits

    def unstage(self, instance: Any) -> None:
        before = self.is_staged
        self.is_staged = lambda each: z3.And(before(each), each != instance.needs)

    def _describe(self, model: Term) -> str:
        """The state as the attempt began."""
        members = self.path.universe.members

        def value(expression: Term) -> Any:
            result = model.eval(expression, True)
            return z3.is_true(result) if z3.is_bool(result) else result.as_long()

        needs = {
            x: [r for r in members["resource"] if value(self.lists(x, r))]
            for x in members["instance"]
            if value(self.at_attempt(x))
        }
        staged = [
            f"{x} is staged and needs {' and '.join(f'{value(self.need(x, r))} of {r}' for r in listed) or 'nothing'}"
            for x, listed in needs.items()
        ]
        wanted = [r for r in members["resource"] if any(r.eq(each) for listed in needs.values() for each in listed)]
        free = [f"{value(self.pools.totals.of(r) - self.used_at_attempt(r))} of {r} is free" for r in wanted]
        left = ", ".join(str(x) for x in needs if value(self.is_staged(x))) or "none"
        return "; ".join((*staged, *free, f"the attempt leaves {left} staged"))
