"""Checks that each step of the scheduler is a step of the allocation protocol, or changes nothing that it sees."""

from collections.abc import Sequence
from dataclasses import replace
from sys import maxsize

from stallproof.checks.engines.allocators.families import Sketch
from stallproof.checks.engines.explorer.benches import Bench, Reduction
from stallproof.checks.engines.explorer.search import Search
from stallproof.checks.engines.task import VerifyOptions
from stallproof.checks.harness.stepped import Driver, Send
from stallproof.impl.allocators import greedy
from stallproof.impl.instance_queue import ModelInstance
from stallproof.impl.payload import Payload
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.protocols.allocation import NO_CALLER, AllocationProtocol, AllocationState, InstanceStanding
from stallproof.spec.triton.allocator import Resources, StagedInstance, allocator
from stallproof.spec.triton.allocator_memory import frozen
from stallproof.spec.triton.config import System

# Two callers of one model, whose needs differ from each other's and from its own.
TWO_CALLERS = Sketch(((2, (2, 1, 0)), (1, (0, 0, 1))), ((2,), (2,), ())).system()
# A call can be queued behind a client's request, at a model that a rival keeps staged.
CALLEE_AND_RIVAL = Sketch(((1, (0, 1, 1)),), ((1,), (), ())).system()
REQUESTS = 3


def refinement_gap(options: VerifyOptions, whole_api: bool) -> str | None:
    """With `whole_api` it also checks that the two tell an allocator the same things, at the same moments."""
    gap = unrefined_step(TWO_CALLERS, REQUESTS, options)
    if whole_api and not gap:
        return unrefined_step(CALLEE_AND_RIVAL, REQUESTS, replace(options, allocator=_notes_what_it_is_given))
    return gap


@allocator(attempt_on_queued_call=True)
def _notes_what_it_is_given(staged: Sequence[StagedInstance], resources: Resources) -> None:
    resources.memory["given"] = sorted((x.name, x.awaited, x.headroom, resources.is_safe(x)) for x in staged)
    greedy(staged, resources)


def unrefined_step(system: System, requests: int, options: VerifyOptions) -> str | None:
    """Searches every order of the threads. Gives the first step that the protocol lacks, or why the search stopped."""
    bench = Bench("", system, tuple(map(Send, system.models)), Reduction.LOCAL_STEPS, requests)
    graph = Search(bench, options).run((), [abstract_state])
    if graph.cut_short:
        return f"its search stopped, as {graph.cut_short}"
    protocol = AllocationProtocol(system, options.allocator_in_force, backlog=maxsize)
    states: list[AllocationState] = [facts[0] for facts in graph.facts]  # type: ignore[misc]
    if states[0] != protocol.start():
        return "it starts in another state"
    allowed = {state: {state, *(step.after for step in protocol.steps(state))} for state in set(states)}
    for before, edges in zip(states, graph.edges, strict=True):
        for transition, target in edges:
            if target is not None and states[target] not in allowed[before]:
                return f"its step `{transition.label}` is none of the protocol's"
    return None


def abstract_state(driver: Driver) -> AllocationState:
    limiter, models = driver.scheduler.limiter, driver.scheduler.models.values()
    assert limiter
    instances = [each for model in models for each in model.queues.instances]
    numbers: dict[object, int] = {each.thread: number for number, each in enumerate(instances)}

    def job(payload: Payload) -> int:
        return numbers.get(payload.requests[0].caller, NO_CALLER)

    def standing(instance: ModelInstance) -> InstanceStanding:
        worker = instance.thread
        owes_attempt = worker.next is Action.ALLOCATE
        if instance.staged_for:
            return InstanceStanding(job(instance.staged_for), None, owes_attempt)
        if instance.queue.payloads:
            return InstanceStanding(job(instance.queue.payloads[0]), 0, owes_attempt)
        if worker.next is Action.RELEASE:
            return InstanceStanding(NO_CALLER, len(worker.model.callees))
        if worker.payload and worker.executing:
            return InstanceStanding(job(worker.payload), worker.calls_made)
        return InstanceStanding(None, None, owes_attempt)

    queues = tuple(tuple(map(job, model.limited.waiting)) for model in models)
    return AllocationState(tuple(map(standing, instances)), queues, frozen(limiter.memory))
