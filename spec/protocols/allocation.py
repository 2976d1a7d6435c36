"""Instances, calls and the rate limiter under unlimited traffic, with a real allocator making every decision.

There are no batchers and no clock. A *job* is a client's request or another instance's call. It stages an available
instance of its model, or waits in the model's queue. A running instance makes its model's calls in turn, answers its
job, is released, and then *owes* an attempt, which it makes before it runs again.

Real ranks grow without end, so they are left out of the state. Instead each attempt is tried with the staged instances
in every order and, if the allocator looks at the ranks, with each neighbour equal, 1 behind or far behind. An instance
that stays staged for ever falls far ahead of all that run. So a step notes its *leaders*: the instances that could be
that far ahead while it happens.
"""

from collections.abc import Hashable, Iterator, Sequence
from enum import Enum, auto
from itertools import accumulate, permutations, product
from typing import Any, NamedTuple

from stallproof.spec.errors import InputError
from stallproof.spec.snapshot import Needs
from stallproof.spec.triton.allocator import Allocator, StagedInstance, traits_of
from stallproof.spec.triton.allocator_memory import frozen, thawed
from stallproof.spec.triton.config import Instance, Pool, System
from stallproof.spec.triton.headroom import headrooms

NO_CALLER = -1  # the job is a client's, or has been answered. Any other job is the number of the calling instance.
FIRST_RANK = 2
FAR = 10**6


class InstanceStanding(NamedTuple):
    """One instance. It is available while it has no job."""

    job: int | None = None
    calls_made: int | None = None  # None until it is granted
    owes_attempt: bool = False


class AllocationState(NamedTuple):
    instances: tuple[InstanceStanding, ...]
    queues: tuple[tuple[int, ...], ...]  # each model's jobs
    memory: Hashable


class Deed(Enum):
    SEND = auto()
    CALL = auto()
    ANSWER = auto()
    RELEASE = auto()
    ATTEMPT = auto()


class AllocationStep(NamedTuple):
    deed: Deed
    actor: int  # a model for SEND, else an instance
    after: AllocationState
    leaders: frozenset[int] | None  # None for any

    def may_lead(self, instance: int) -> bool:
        return self.leaders is None or instance in self.leaders


class _Grants(NamedTuple):
    granted: frozenset[int]
    memory: Hashable


class AllocationProtocol:
    def __init__(
        self, system: System, allocator: Allocator, backlog: int = 0, order: Sequence[int] | None = None
    ) -> None:
        """At most `backlog` clients' requests are queued. `order` fixes the ranks, best first and far apart."""
        self.allocator, self.backlog, self.order = allocator, backlog, order
        self.attempts_on_queued_call = traits_of(allocator).attempt_on_queued_call
        self.models = list(system.models)
        self.totals = system.totals()
        headroom = headrooms(system)
        self.instances = [
            _ProtocolInstance(f"{name}/{number}", config, tuple(headroom[name].items()))
            for name, model in system.models.items()
            for number, config in enumerate(model.instances)
        ]
        self.model_of = [index for index, model in enumerate(system.models.values()) for _ in model.instances]
        self.callees = [tuple(map(self.models.index, system.calls.get(self.models[m], ()))) for m in self.model_of]
        self._decisions: dict[Hashable, dict[_Grants, frozenset[int]]] = {}

    def start(self) -> AllocationState:
        return AllocationState((InstanceStanding(),) * len(self.instances), ((),) * len(self.models), frozen({}))

    def steps(self, state: AllocationState) -> Iterator[AllocationStep]:
        queued = [job for queue in state.queues for job in queue]
        for model in range(len(self.models)):
            yield from self._submit(Deed.SEND, model, state, model, NO_CALLER, queued.count(NO_CALLER) < self.backlog)
        blocked = {*queued, *(each.job for each in state.instances)}
        for index, (job, calls_made, owes_attempt) in enumerate(state.instances):
            if owes_attempt:
                yield from self._attempt(Deed.ATTEMPT, index, _with(state, index, InstanceStanding(job, calls_made)))
            elif job is None or calls_made is None or index in blocked:
                continue
            elif calls_made < len(self.callees[index]):
                calling = _with(state, index, InstanceStanding(job, calls_made + 1))
                yield from self._submit(Deed.CALL, index, calling, self.callees[index][calls_made], index, True)
            elif job != NO_CALLER:
                yield AllocationStep(
                    Deed.ANSWER, index, _with(state, index, InstanceStanding(NO_CALLER, calls_made)), None
                )
            elif queue := state.queues[self.model_of[index]]:
                rest = _with_queue(state, self.model_of[index], queue[1:])
                yield from self._attempt(
                    Deed.RELEASE, index, _with(rest, index, InstanceStanding(queue[0], None, True))
                )
            else:
                yield AllocationStep(Deed.RELEASE, index, _with(state, index, InstanceStanding(None, None, True)), None)

    def _submit(
        self, deed: Deed, actor: int, state: AllocationState, model: int, job: int, may_queue: bool
    ) -> Iterator[AllocationStep]:
        available = [i for i, each in enumerate(state.instances) if each.job is None and self.model_of[i] == model]
        for index in sorted(available, key=self.order.index)[:1] if self.order else available:
            staged = InstanceStanding(job, None, state.instances[index].owes_attempt)
            yield from self._attempt(deed, actor, _with(state, index, staged))
        if not available and may_queue:
            queued = _with_queue(state, model, (*state.queues[model], job))
            if deed is Deed.CALL and self.attempts_on_queued_call:
                yield from self._attempt(deed, actor, queued)
            else:
                yield AllocationStep(deed, actor, queued, None)

    def _attempt(self, deed: Deed, actor: int, state: AllocationState) -> Iterator[AllocationStep]:
        awaited, running = [], []
        for index, (job, calls_made, _) in enumerate(state.instances):
            if calls_made is not None:
                running.append(index)
            elif job is not None:
                awaited.append((index, max((job, *state.queues[self.model_of[index]])) != NO_CALLER))
        if not awaited:
            yield AllocationStep(deed, actor, state, None)
            return
        if (key := (tuple(awaited), tuple(running), state.memory)) not in self._decisions:
            self._decisions[key] = self._possible_decisions(dict(awaited), running, state.memory)
        for (granted, memory), leaders in self._decisions[key].items():
            instances = list(state.instances)
            for index in granted:
                instances[index] = InstanceStanding(instances[index].job, 0, instances[index].owes_attempt)
            yield AllocationStep(deed, actor, AllocationState(tuple(instances), state.queues, memory), leaders)

    def _possible_decisions(
        self, awaited: dict[int, bool], running: list[int], memory: Hashable
    ) -> dict[_Grants, frozenset[int]]:
        """Each with its leaders."""
        decisions: dict[_Grants, frozenset[int]] = {}
        for order in [sorted(awaited, key=self.order.index)] if self.order else permutations(awaited):
            for gaps in product((FAR,) if self.order else (FAR, 1, 0), repeat=len(order) - 1):
                ranks = dict(zip(order, accumulate(gaps, initial=FIRST_RANK), strict=True))
                limiter = GivenResources(self, running, thawed(memory))
                staged = [GivenInstance(self.instances[i], i, ranks[i], awaited[i], limiter) for i in order]
                self.allocator(staged, limiter)
                decision = _Grants(frozenset(limiter.granted), frozen(limiter.memory))
                leads = all(ranks[index] > FAR for index in decision.granted)
                decisions[decision] = decisions.get(decision, frozenset()).union(order[:1] if leads else ())
                if not limiter.ranks_read:
                    break
        return decisions


def _with(state: AllocationState, index: int, standing: InstanceStanding) -> AllocationState:
    return AllocationState((*state.instances[:index], standing, *state.instances[index + 1 :]), *state[1:])


def _with_queue(state: AllocationState, model: int, queue: tuple[int, ...]) -> AllocationState:
    return AllocationState(state.instances, (*state.queues[:model], queue, *state.queues[model + 1 :]), state.memory)


class _ProtocolInstance(NamedTuple):
    name: str
    config: Instance
    headroom: Needs


class GivenInstance:
    """What the allocator sees of a staged instance. It has no room for an allocator's own attributes."""

    __slots__ = ("_limiter", "_rank", "awaited", "config", "headroom", "index", "name", "needs")

    def __init__(
        self, instance: _ProtocolInstance, index: int, rank: int, awaited: bool, limiter: "GivenResources"
    ) -> None:
        self.name, self.config, self.headroom = instance
        self.needs = tuple(instance.config.needs.items())
        self.index, self._rank, self.awaited, self._limiter = index, rank, awaited, limiter

    @property
    def rank(self) -> int:
        self._limiter.ranks_read = True
        return self._rank

    def __lt__(self, other: StagedInstance) -> bool:
        return self.rank < other.rank


class GivenResources:
    __slots__ = ("_free", "granted", "memory", "ranks_read")

    def __init__(self, protocol: AllocationProtocol, running: list[int], memory: dict[Any, Any]) -> None:
        self.memory = memory
        self.granted: list[int] = []
        self.ranks_read = False
        self._free = dict(protocol.totals)
        for index in running:
            self._take(protocol.instances[index].config)

    def free(self, pool: Pool) -> int:
        return self._free[pool]

    def fits(self, instance: StagedInstance) -> bool:
        return all(count <= self._free[pool] for pool, count in instance.needs)

    def is_safe(self, instance: StagedInstance) -> bool:
        needs = dict(instance.needs)
        return self.fits(instance) and all(needs.get(p, 0) + count <= self._free[p] for p, count in instance.headroom)

    def grant(self, instance: StagedInstance) -> None:
        if not isinstance(instance, GivenInstance) or instance.index in self.granted:
            raise InputError(f"{getattr(instance, 'name', instance)} was granted, but is not staged")
        self.granted.append(instance.index)
        self._take(instance.config)

    def _take(self, config: Instance) -> None:
        for pool, count in config.needs.items():
            self._free[pool] -= count
