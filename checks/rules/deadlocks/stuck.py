"""Asks z3 for a state in which callers wait for ever. Where there is none, no traffic can hang the deployment.

A *group* is the instances of one model that have the same configuration. They are interchangeable, so the unknowns are
counts: for each group, how many instances are *blocked* (running, and waiting for the answer to a call) and how many
are *staged* (given a request, and waiting for the limiter to let them run). A state is *stuck* if

1. every running instance is blocked;
2. each call waits at an instance of its callee that is blocked or staged, or in the queue of a *saturated* callee, one
   with no idle instance and no timeout that would reject the call;
3. the blocked instances fit in the pools together; and
4. nothing will be granted, for one of the reasons in `Blockage`.

Every hang ends in such a state, so "unsatisfiable" is a proof. The reverse does not hold: the solver may put any
instance on top of the limiter's heap, whereas the real order follows from past executions. `confirm` therefore looks
for traffic that reaches the state. An ensemble stands for its steps: a call to it waits at any one of them.
The *participants* of a state are the counts in it that are not 0.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import z3

from stallproof.checks.harness.solver import new_solver_context
from stallproof.checks.rules.deadlocks.slices import rejects_calls
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Instance, Pool, System

SOLVER_STEPS = 30_000_000  # z3's own count of its work, so that a verdict does not depend on the machine or its load
FEW_GROUPS = 8

# A model's name, and one kind of its instances.
Group = tuple[str, Instance]
Counts = Mapping[Group, z3.ArithRef]


class Blockage(Enum):
    """Why nothing more will be granted."""

    RING = auto()  # nothing is staged, whatever the resources: callers have used up the instances
    HOLD_AND_WAIT = auto()  # no staged instance fits
    HEAD_OF_LINE = auto()  # the top of the heap does not fit
    LOST_GRANT = auto()  # the top fits, and no attempt is left to come


# No allocator cures these.
INCURABLE = (Blockage.RING, Blockage.HOLD_AND_WAIT)


class SolverGaveUp(Exception):
    pass


@dataclass(frozen=True)
class StuckState:
    blockage: Blockage
    blocked: Counter[Group]
    staged: Counter[Group]
    # At the last attempt that failed: who ran, and who was on top.
    holders: Counter[Group] = field(default_factory=Counter)
    top: Counter[Group] = field(default_factory=Counter)

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.blocked + self.holders + self.top + self.staged))


class StuckQuery:
    """The formula for a stuck state with one kind of blockage, among the models named."""

    def __init__(self, system: System, names: Sequence[str], behaviour: Behaviour, blockage: Blockage) -> None:
        self.system = system
        self.behaviour = behaviour
        self.blockage = blockage
        self.totals = system.totals()
        self.context = new_solver_context()
        self.solver = z3.SimpleSolver(ctx=self.context)
        self.solver.set(rlimit=SOLVER_STEPS, ctrl_c=False)
        self.sizes = {(name, each): n for name in names for each, n in Counter(system.models[name].instances).items()}
        self.groups: dict[str, list[Group]] = defaultdict(list)
        for group in self.sizes:
            self.groups[group[0]].append(group)
        self.blocked, self.staged = self._new_counts(), self._new_counts()
        self.holders: Counts = {}
        self.top: Counts = {}
        self.solver.add([self.blocked[group] + self.staged[group] <= size for group, size in self.sizes.items()])
        self.waiters = self._waiters_by_callee(self.blocked, exactly=True)
        for name, waiters in self.waiters.items():
            self.solver.add(
                z3.Or(self._saturated(name), waiters <= self._calls_per_execution(name) * self._occupied(name))
            )
        if blockage is Blockage.RING:
            # Some call must wait in a queue: a ring of executions that each wait for the next has no beginning.
            queued = (z3.And(self._saturated(name), waiters > 0) for name, waiters in self.waiters.items())
            self.solver.add(self._sum(self.staged.values()) == 0, z3.Or(*queued, self.context))
            return
        self.solver.add(self._sum(self.blocked.values()) > 0, self._sum(self.staged.values()) > 0)
        used = self._usage_within_totals(self.blocked)
        if blockage is Blockage.HOLD_AND_WAIT:
            self.solver.add([z3.Implies(n > 0, self._does_not_fit(group, used)) for group, n in self.staged.items()])
        elif blockage is Blockage.HEAD_OF_LINE:
            self.holders = self.blocked
            self._choose_top(used)
            self.solver.add([self.top[group] <= self.staged[group] for group in self.sizes])
        else:
            self._require_lost_grant()

    def keep_to_layers(self) -> None:
        """Leaves only the lost grants that traffic reaches in one pass, with no model in two roles.

        The holders and the top call nothing, and all of them end. Behind them come the callers, and behind those
        every instance of each caller's first callee, so that the calls stage nothing.
        """
        for name in self.groups:
            callees = self.system.calls.get(name, ())
            in_front = self._total_of_model(self.holders, name) + self._total_of_model(self.top, name) > 0
            self.solver.add(z3.Implies(in_front, z3.And(not callees, self._occupied(name) == 0)))
            if callees:
                first = callees[0]
                all_staged = self._total_of_model(self.staged, first) == len(self.system.models[first].instances)
                # Earlier traffic moves a caller down the heap, and must not move the top down with it.
                calls_no_top = [self._total_of_model(self.top, callee) == 0 for callee in callees]
                is_blocked = self._total_of_model(self.blocked, name) > 0
                self.solver.add(z3.Implies(is_blocked, z3.And(all_staged, *calls_no_top)))

    def states(self) -> Iterator[StuckState]:
        """Stuck states with few instances. No two have the same participants."""
        parts = (self.blocked, self.staged, self.holders, self.top)
        counts = [count for part in parts for count in part.values()]
        while (model := self._solve()) is not None:
            if len(self.sizes) <= FEW_GROUPS:
                model = self._canonical_participants(
                    model, [count for part in parts for count in reversed([*part.values()])]
                )
            values = self._smallest_counts(model, counts)
            yield StuckState(self.blockage, *(+Counter({g: values[n] for g, n in part.items()}) for part in parts))
            self.solver.add(z3.Or([count == 0 if values[count] else count > 0 for count in counts]))

    def _canonical_participants(self, model: z3.ModelRef, counts: list[z3.ArithRef]) -> z3.ModelRef:
        """Sets to 0 each count that can be, in a fixed order, so that the solver's version cannot change a finding."""
        zeroes: list[z3.BoolRef] = []
        for count in counts:
            found = model if model.eval(count, True).as_long() == 0 else self._solve(*zeroes, count == 0)
            if found is not None:
                model = found
                zeroes.append(count == 0)
        return model

    def _smallest_counts(self, model: z3.ModelRef, counts: list[z3.ArithRef]) -> dict[z3.ArithRef, int]:
        """Lowers the participants' sum by bisection. To try other participants too can take the solver minutes."""
        values = {count: model.eval(count, True).as_long() for count in counts}
        participants = [count for count, value in values.items() if value]
        self.solver.push()
        self.solver.add([count <= value for count, value in values.items()])
        low = 0
        while (high := sum(values[count] for count in participants)) > low:
            middle = (low + high) // 2
            if (smaller := self._solve(self._sum(participants) <= middle)) is not None:
                values |= {count: smaller.eval(count, True).as_long() for count in participants}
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

    def _new_count(self) -> z3.ArithRef:
        value = z3.FreshInt(ctx=self.context)
        self.solver.add(value >= 0)
        return value

    def _new_counts(self) -> Counts:
        return {group: self._new_count() for group in self.sizes}

    def _total_of_model(self, counts: Counts, name: str) -> z3.ArithRef:
        return self._sum(counts[group] for group in self.groups[name])

    def _occupied(self, name: str) -> z3.ArithRef:
        return self._total_of_model(self.blocked, name) + self._total_of_model(self.staged, name)

    def _calls_per_execution(self, name: str) -> int:
        config = self.system.models[name]
        return max(1, config.max_batch_size) if config.batching else 1

    def _may_stage_nothing(self, name: str) -> bool:
        """Whether a call can find an idle instance and still stage none, by joining a batch or a slot's queue."""
        config = self.system.models[name]
        return bool(config.batching or config.sequences)

    def _saturated(self, name: str) -> z3.BoolRef:
        """Any number of calls can wait behind a model with no instance to stage, unless they time out there."""
        config = self.system.models[name]
        if config.sequences:
            return self._occupied(name) > 0  # a call waits for the instance of its own slot, though others are idle
        return z3.And(not rejects_calls(config, self.behaviour), self._occupied(name) == len(config.instances))

    def _usage_within_totals(self, counts: Counts) -> dict[Pool, z3.ArithRef]:
        """Requires that these can run at once, and gives what they use."""
        terms = defaultdict(list)
        for group, count in counts.items():
            for pool, need in group[1].needs.items():
                terms[pool].append(need * count)
        used = {pool: self._sum(each) for pool, each in terms.items()}
        self.solver.add([amount <= self.totals[pool] for pool, amount in used.items()])
        return used

    def _does_not_fit(self, group: Group, used: dict[Pool, z3.ArithRef]) -> z3.BoolRef:
        return z3.Or(*(used[pool] + need > self.totals[pool] for pool, need in group[1].needs.items()), self.context)

    def _waiters_by_callee(self, callers: Counts, exactly: bool) -> dict[str, z3.ArithRef]:
        """Spreads each model's callers, or only some of them, over its callees, and gives each callee's waiters."""
        waiters = defaultdict(list)
        for name in self.groups:
            shares = {callee: self._new_count() for callee in self.system.calls.get(name, ()) if callee in self.groups}
            spread, count = self._sum(shares.values()), self._total_of_model(callers, name)
            self.solver.add(spread == count if exactly else spread <= count)
            for callee, share in shares.items():
                waiters[callee].append(share)
        return {callee: self._sum(shares) for callee, shares in waiters.items()}

    def _choose_top(self, used: dict[Pool, z3.ArithRef]) -> None:
        self.top = self._new_counts()
        self.solver.add(self._sum(self.top.values()) == 1)
        self.solver.add([z3.Implies(count > 0, self._does_not_fit(group, used)) for group, count in self.top.items()])

    def _require_lost_grant(self) -> None:
        """A lost grant: the top of the heap fits, and no attempt will come to grant it.

        Take the last attempt that failed. The *holders* ran then, and the *top* did not fit. After it, each release
        and each staging grants exactly one instance. So the running instances grow by one with each staging, and
        never shrink. To be stuck, all of them must be blocked: at least the holders, plus one for each staging that
        must have come after that attempt.

        `staying` and `top_stays` count the holders and the top whose execution is still blocked at the end.
        `restaged` counts the instances that must have finished and been staged again to be where they are.
        """
        self.holders = self._new_counts()
        self._choose_top(self._usage_within_totals(self.holders))
        staying, top_stays, restaged = self._new_counts(), self._new_counts(), self._new_counts()
        later_stagings = []
        for group, size in self.sizes.items():
            self.solver.add(self.holders[group] + self.top[group] <= size)
            self.solver.add(staying[group] <= self.holders[group], top_stays[group] <= self.top[group])
            self.solver.add(staying[group] + top_stays[group] <= self.blocked[group])
            finishing = self.holders[group] - staying[group] + self.top[group] - top_stays[group]
            self.solver.add(restaged[group] >= self.blocked[group] + self.staged[group] - (size - finishing))
            if not any(self._may_stage_nothing(callee) for callee in self.system.calls.get(group[0], ())):
                # The top runs only later, and each call that it gets through stages an instance.
                later_stagings.append(len(self.system.calls.get(group[0], ())) * (self.top[group] - top_stays[group]))
        earlier_waiters = self._waiters_by_callee(staying, exactly=False)
        for name in self.groups:
            later = self._new_count()
            self.solver.add(later >= self._total_of_model(restaged, name))
            # A later call stages an instance, unless none is left, or a batcher adds it to a payload that waits.
            if name in self.waiters and not self._may_stage_nothing(name):
                self.solver.add(z3.Or(self._saturated(name), later >= self.waiters[name] - earlier_waiters[name]))
            later_stagings.append(later)
        running_at_end = self._sum(self.holders.values()) + self._sum(later_stagings)
        self.solver.add(self._sum(self.blocked.values()) >= running_at_end)
