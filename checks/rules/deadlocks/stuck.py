"""Asks z3 for a state in which callers wait for ever. Where there is none, no traffic can hang the deployment.

Instances that are alike are counted, not named. In a stuck state every running instance is a caller that waits, and
each call is held by a staged instance, by one that itself waits, or by a model with no instance left to stage.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import z3

from stallproof.checks.rules.deadlocks.slices import rejects_calls
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Instance, Pool, System

SOLVER_TIMEOUT_MS = 30_000
FEW_GROUPS = 8

# A model's name, and one kind of its instances.
Group = tuple[str, Instance]
Counts = Mapping[Group, z3.ArithRef]


class Shape(Enum):
    RING = auto()  # nothing is staged, whatever the resources: callers have used up the instances
    HOLD_AND_WAIT = auto()  # no staged instance fits
    HEAD_OF_LINE = auto()  # the top of the heap does not fit
    LOST_GRANT = auto()  # the top fits, and no attempt is left to come


# No allocator cures these.
INCURABLE = (Shape.RING, Shape.HOLD_AND_WAIT)


class SolverGaveUp(Exception):
    pass


@dataclass(frozen=True)
class StuckState:
    shape: Shape
    blocked: Counter[Group]
    staged: Counter[Group]
    # At the last attempt that failed: who ran, and who was on top.
    holders: Counter[Group] = field(default_factory=Counter)
    top: Counter[Group] = field(default_factory=Counter)

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.blocked + self.holders + self.top + self.staged))


class StuckQuery:
    """For a stuck state of one shape, among the models named."""

    def __init__(self, system: System, names: Sequence[str], behaviour: Behaviour, shape: Shape) -> None:
        self.system = system
        self.behaviour = behaviour
        self.shape = shape
        self.totals = system.totals()
        self.context = z3.Context()  # its own, so that no earlier work changes which state is found
        self.solver = z3.SimpleSolver(ctx=self.context)
        self.solver.set(timeout=SOLVER_TIMEOUT_MS, ctrl_c=False)
        self.sizes = {(name, each): n for name in names for each, n in Counter(system.models[name].instances).items()}
        self.groups: dict[str, list[Group]] = defaultdict(list)
        for group in self.sizes:
            self.groups[group[0]].append(group)
        self.blocked, self.staged = self._counts(), self._counts()
        self.holders: Counts = {}
        self.top: Counts = {}
        self.solver.add([self.blocked[group] + self.staged[group] <= size for group, size in self.sizes.items()])
        self.waiters = self._calls(self.blocked, exactly=True)
        for name, waiters in self.waiters.items():
            self.solver.add(z3.Or(self._saturated(name), waiters <= self._batch(name) * self._occupied(name)))
        if shape is Shape.RING:
            # Some call must wait in a queue: a ring of executions that each wait for the next has no beginning.
            queued = (z3.And(self._saturated(name), waiters > 0) for name, waiters in self.waiters.items())
            self.solver.add(self._sum(self.staged.values()) == 0, z3.Or(*queued, self.context))
            return
        self.solver.add(self._sum(self.blocked.values()) > 0, self._sum(self.staged.values()) > 0)
        used = self._running(self.blocked)
        if shape is Shape.HOLD_AND_WAIT:
            self.solver.add([z3.Implies(n > 0, self._short(group, used)) for group, n in self.staged.items()])
        elif shape is Shape.HEAD_OF_LINE:
            self.holders = self.blocked
            self._choose_top(used)
            self.solver.add([self.top[group] <= self.staged[group] for group in self.sizes])
        else:
            self._count_attempts()

    def states(self) -> Iterator[StuckState]:
        """Small ones, each with another cast."""
        parts = (self.blocked, self.staged, self.holders, self.top)
        counts = [count for part in parts for count in part.values()]
        while (model := self._solve()) is not None:
            if len(self.sizes) <= FEW_GROUPS:
                model = self._earliest_cast(model, [count for part in parts for count in reversed([*part.values()])])
            values = self._smallest_within(model, counts)
            yield StuckState(self.shape, *(+Counter({g: values[n] for g, n in part.items()}) for part in parts))
            self.solver.add(z3.Or([count == 0 if values[count] else count > 0 for count in counts]))

    def _earliest_cast(self, model: z3.ModelRef, counts: list[z3.ArithRef]) -> z3.ModelRef:
        """Zeroes each count that can be, in order, so that a finding does not move with the solver's version."""
        zeroes: list[z3.BoolRef] = []
        for count in counts:
            found = model if model.eval(count, True).as_long() == 0 else self._solve(*zeroes, count == 0)
            if found is not None:
                model = found
                zeroes.append(count == 0)
        return model

    def _smallest_within(self, model: z3.ModelRef, counts: list[z3.ArithRef]) -> dict[z3.ArithRef, int]:
        """Only lowers the counts that it has. To show that no other cast is smaller can take the solver minutes."""
        values = {count: model.eval(count, True).as_long() for count in counts}
        cast = [count for count, value in values.items() if value]
        self.solver.push()
        self.solver.add([count <= value for count, value in values.items()])
        low = 0
        while (high := sum(values[count] for count in cast)) > low:
            middle = (low + high) // 2
            if (smaller := self._solve(self._sum(cast) <= middle)) is not None:
                values |= {count: smaller.eval(count, True).as_long() for count in cast}
            else:
                low = middle + 1
        self.solver.pop()
        return values

    def exists(self) -> bool:
        return self._solve() is not None

    def _solve(self, *extra: z3.BoolRef) -> z3.ModelRef | None:
        answer = self.solver.check(*extra)
        if answer == z3.unknown:
            raise SolverGaveUp(self.solver.reason_unknown())
        return self.solver.model() if answer == z3.sat else None

    def _sum(self, terms: Iterable[z3.ArithRef]) -> z3.ArithRef:
        listed = list(terms) or [z3.IntVal(0, self.context)]
        return listed[0] if len(listed) == 1 else z3.Sum(listed)

    def _natural(self) -> z3.ArithRef:
        value = z3.FreshInt(ctx=self.context)
        self.solver.add(value >= 0)
        return value

    def _counts(self) -> Counts:
        return {group: self._natural() for group in self.sizes}

    def _of(self, counts: Counts, name: str) -> z3.ArithRef:
        return self._sum(counts[group] for group in self.groups[name])

    def _occupied(self, name: str) -> z3.ArithRef:
        return self._of(self.blocked, name) + self._of(self.staged, name)

    def _batch(self, name: str) -> int:
        config = self.system.models[name]
        return max(1, config.max_batch_size) if config.batching else 1

    def _saturated(self, name: str) -> z3.BoolRef:
        """Any number of calls can wait behind a model with no instance to stage, unless they time out there."""
        config = self.system.models[name]
        return z3.And(not rejects_calls(config, self.behaviour), self._occupied(name) == len(config.instances))

    def _running(self, counts: Counts) -> dict[Pool, z3.ArithRef]:
        """Requires that these can run at once, and gives what they use."""
        terms = defaultdict(list)
        for group, count in counts.items():
            for pool, need in group[1].needs.items():
                terms[pool].append(need * count)
        used = {pool: self._sum(each) for pool, each in terms.items()}
        self.solver.add([amount <= self.totals[pool] for pool, amount in used.items()])
        return used

    def _short(self, group: Group, used: dict[Pool, z3.ArithRef]) -> z3.BoolRef:
        return z3.Or(*(used[pool] + need > self.totals[pool] for pool, need in group[1].needs.items()), self.context)

    def _calls(self, callers: Counts, exactly: bool) -> dict[str, z3.ArithRef]:
        """Spreads each model's callers, or only some of them, over its callees, and gives each callee's waiters."""
        waiters = defaultdict(list)
        for name in self.groups:
            shares = {callee: self._natural() for callee in self.system.calls.get(name, ()) if callee in self.groups}
            spread, count = self._sum(shares.values()), self._of(callers, name)
            self.solver.add(spread == count if exactly else spread <= count)
            for callee, share in shares.items():
                waiters[callee].append(share)
        return {callee: self._sum(shares) for callee, shares in waiters.items()}

    def _choose_top(self, used: dict[Pool, z3.ArithRef]) -> None:
        self.top = self._counts()
        self.solver.add(self._sum(self.top.values()) == 1)
        self.solver.add([z3.Implies(count > 0, self._short(group, used)) for group, count in self.top.items()])

    def _count_attempts(self) -> None:
        """After the last attempt that fails, a release grants one, and so does a staging.

        So the running instances grow by one with each staging, and never shrink. To be stuck, all of them must be
        callers that wait: at least as many as ran then, plus the stagings that cannot have come earlier.
        """
        self.holders = self._counts()
        self._choose_top(self._running(self.holders))
        staying, top_stays, restaged = self._counts(), self._counts(), self._counts()
        stagings = []
        for group, size in self.sizes.items():
            self.solver.add(self.holders[group] + self.top[group] <= size)
            self.solver.add(staying[group] <= self.holders[group], top_stays[group] <= self.top[group])
            self.solver.add(staying[group] + top_stays[group] <= self.blocked[group])
            finishing = self.holders[group] - staying[group] + self.top[group] - top_stays[group]
            self.solver.add(restaged[group] >= self.blocked[group] + self.staged[group] - (size - finishing))
            if not any(self.system.models[callee].batching for callee in self.system.calls.get(group[0], ())):
                # The top runs only later, and each call that it gets through stages an instance.
                stagings.append(len(self.system.calls.get(group[0], ())) * (self.top[group] - top_stays[group]))
        early = self._calls(staying, exactly=False)
        for name in self.groups:
            later = self._natural()
            self.solver.add(later >= self._of(restaged, name))
            # A later call stages an instance, unless none is left, or a batcher adds it to a payload that waits.
            if name in self.waiters and not self.system.models[name].batching:
                self.solver.add(z3.Or(self._saturated(name), later >= self.waiters[name] - early[name]))
            stagings.append(later)
        self.solver.add(self._sum(self.blocked.values()) >= self._sum(self.holders.values()) + self._sum(stagings))
