"""Checks that each step of the implementation is a step of an abstract protocol, or changes nothing that it sees."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from typing import Any

from stallproof.checks.engines.explorer.benches import Bench
from stallproof.checks.engines.explorer.search import StateGraph
from stallproof.checks.engines.task import VerifyOptions
from stallproof.checks.harness.snapshots import idle_threads
from stallproof.checks.harness.stepped import Driver
from stallproof.impl.schedulers.interface import Waiting
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.properties import Property
from stallproof.spec.protocols.consumers import Consumers, ConsumerState
from stallproof.spec.protocols.grants import Grants, GrantState
from stallproof.spec.protocols.protocol import AbstractProtocol, judged_on
from stallproof.spec.protocols.wakeups import BatcherPhase, WakeState, Wakeups


@dataclass(frozen=True)
class Refinement:
    protocol: AbstractProtocol[Any]
    abstraction: Callable[[Driver], Hashable]
    most_steps: int = 1  # of the protocol, for one of the implementation

    @property
    def properties(self) -> tuple[Property, ...]:
        return judged_on(self.protocol)


def refinement_of(bench: Bench, options: VerifyOptions) -> Refinement | None:
    """The protocol that speaks of this bench, if there is one."""
    instances = [instance for config in bench.system.models.values() for instance in config.instances]
    if bench.refines is Consumers:
        return Refinement(Consumers(len(instances), options.behaviour), _consumers)
    if bench.refines is Wakeups:
        return Refinement(Wakeups(len(instances), options.behaviour), _wakeups)
    if bench.refines is Grants and options.has_upstream_allocator:
        (total,) = bench.system.totals().values()
        grants = Grants(tuple(sum(each.needs.values()) for each in instances), total, options.behaviour)
        # One step can release an instance and stage it again.
        return Refinement(grants, _grants, most_steps=2)
    return None


def unmatched_step(graph: StateGraph, observer: int, refinement: Refinement) -> str | None:
    @cache
    def reachable(state: Hashable, steps: int) -> frozenset[Hashable]:
        following = (after for _, after, _ in refinement.protocol.steps(state)) if steps else ()
        return frozenset({state}).union(*(reachable(after, steps - 1) for after in following))

    if graph.facts[0][observer] != refinement.protocol.start():
        return f"it starts as {graph.facts[0][observer]}"
    for source, edges in enumerate(graph.edges):
        before = graph.facts[source][observer]
        for transition, target in edges:
            after = before if target is None else graph.facts[target][observer]
            if after not in reachable(before, refinement.most_steps):
                return f"`{transition.label}` leads from {before} to {after}"
    return None


def _consumers(driver: Driver) -> ConsumerState:
    (model,) = driver.scheduler.models.values()
    (batcher,) = model.scheduler.threads
    shared, following = model.queues.shared, batcher.next
    parked, queued = len(model.queues.parked), len(shared.payloads)
    return ConsumerState(shared.consumer_count, parked, queued, following is Action.PUSH, following is Action.CHOOSE)


def _wakeups(driver: Driver) -> WakeState:
    (model,) = driver.scheduler.models.values()
    (batcher,) = model.scheduler.threads
    asleep_at_gate = batcher.asleep and batcher.waiting is Waiting.AT_GATE
    phase = (
        BatcherPhase.ASLEEP
        if asleep_at_gate
        else BatcherPhase.SAW_CLOSED_GATE
        if batcher.next is Action.SLEEP
        else BatcherPhase.AWAKE
    )
    unparked = sum(worker.next is Action.PARK for worker in model.workers)
    return WakeState(idle_threads(model), unparked, phase, batcher.wake_kept)


def _grants(driver: Driver) -> GrantState:
    limiter = driver.scheduler.limiter
    assert limiter
    available = [each for model in limiter.models.values() for each in model.available]
    bags = (
        tuple(sorted(sum(count for _, count in instance.needs) for instance in group))
        for group in (available, limiter.staged, limiter.allocated)
    )
    return GrantState(next(bags), next(bags), next(bags), limiter.attempts_owed)
