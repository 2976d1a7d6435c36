"""Turns a hang or a starvation of the protocol into a run of the scheduler, with the allocator itself deciding.

The protocol lets ranks take any order at any attempt, which real ranks may not. But a priority multiplies a rank, so
priorities that lie far apart hold the instances in one order for good. Each such order is searched again, and what is
found is played with the plainest priorities under which it still happens. A cycle must come round many times.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

from stallproof.checks.engines.allocators.refinement import abstract_state
from stallproof.checks.engines.allocators.search import AllocationGraph, EndlessRun
from stallproof.checks.engines.task import VerifyOptions
from stallproof.checks.harness.counterexample import counterexample
from stallproof.checks.harness.stepped import Driver, Move, Send, Setup
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.properties import DEADLOCK_FREEDOM, NO_STARVATION
from stallproof.spec.protocols.allocation import AllocationProtocol, AllocationStep, Deed
from stallproof.spec.results.run import Run
from stallproof.spec.triton.config import System

PRIORITY_RATIOS = (1, 3, 10, 1_000)  # between neighbours in the order
MOST_ORDERS = 2
ROUNDS = 50
MOST_ROUNDS_SHOWN = 4  # before the loop, until the ranks have settled into their order
ACTIONS = {
    Deed.CALL: Action.CALL,
    Deed.ANSWER: Action.FINISH,
    Deed.RELEASE: Action.RELEASE,
    Deed.ATTEMPT: Action.ALLOCATE,
}


class _Diverges(Exception):
    pass


def played(property_id: str, system: System, backlog: int, options: VerifyOptions) -> Run | None:
    count = sum(len(config.instances) for config in system.models.values())
    candidates = []
    for order in permutations(range(count)):
        protocol = AllocationProtocol(system, options.allocator_in_force, backlog, order)
        graph = AllocationGraph(protocol)
        if found := graph.hang if property_id == DEADLOCK_FREEDOM.id else graph.starvation():
            candidates.append((protocol, found))
            if len(candidates) == MOST_ORDERS:
                break
    for ratio in PRIORITY_RATIOS:
        for protocol, found in sorted(candidates, key=lambda each: len(each[1].steps) + len(each[1].cycle)):
            setup = options.setup(_with_priorities(system, protocol.order or (), ratio))
            try:
                if run := _play(setup, protocol, found):
                    return run
            except _Diverges:
                continue
    return None


def _with_priorities(system: System, order: Sequence[int], ratio: int) -> System:
    priorities = (ratio ** order.index(index) if ratio > 1 else 0 for index in range(len(order)))
    models = {
        name: replace(config, instances=tuple(replace(each, priority=next(priorities)) for each in config.instances))
        for name, config in system.models.items()
    }
    return replace(system, models=models)


def _play(setup: Setup, protocol: AllocationProtocol, found: EndlessRun) -> Run | None:
    driver = Driver(setup)
    moves = list(_follow(driver, protocol, found.steps))
    if not found.cycle:
        return counterexample(setup, DEADLOCK_FREEDOM.id, moves)
    rounds = [list(_follow(driver, protocol, found.cycle)) for _ in range(ROUNDS)]
    for loop in rounds[:MOST_ROUNDS_SHOWN]:
        if run := counterexample(setup, NO_STARVATION.id, moves, loop):
            return run
        moves += loop
    return None


def _follow(driver: Driver, protocol: AllocationProtocol, steps: Sequence[AllocationStep]) -> Iterator[Move]:
    """Makes the scheduler's moves for each step, and gives them."""

    def made(move: Move) -> Move:
        driver.apply(move)
        return move

    for step in steps:
        if step.deed is Deed.SEND:
            yield made(Send(protocol.models[step.actor]))
        else:
            thread = driver.threads[protocol.instances[step.actor].name]
            if step.deed is Deed.RELEASE and thread.offer() is Action.FINISH:
                yield made(thread.name)  # an answer to a client is no step of the protocol
            if thread.offer() is not ACTIONS[step.deed]:
                raise _Diverges
            yield made(thread.name)
        for name, each in driver.threads.items():
            while each.offer() in (Action.PARK, Action.TAKE):
                yield made(name)
        if abstract_state(driver) != step.after:
            raise _Diverges
