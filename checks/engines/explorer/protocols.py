"""The explorer on the abstract protocols."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from stallproof.checks.engines.task import OUT_OF_TIME, Task, VerifyOptions, reached
from stallproof.spec.properties import (
    PROPERTIES,
    broken_invariants,
)
from stallproof.spec.protocols.consumers import Consumers
from stallproof.spec.protocols.grants import Grants
from stallproof.spec.protocols.protocol import AbstractProtocol, judged_on
from stallproof.spec.protocols.wakeups import Wakeups
from stallproof.spec.results.verdicts import Engine, Result, Subject, Verdict

DEFAULT_INSTANCES = 12
MOST_STATES = 2_000_000


def tasks(options: VerifyOptions) -> Iterator[Task]:
    size = options.instances or DEFAULT_INSTANCES
    if options.allocator is None:
        yield task_for(Consumers(size, options.behaviour), options)
        yield task_for(Wakeups(size, options.behaviour), options)
    if options.has_upstream_allocator:
        needs = tuple((2, 1, 1, 0)[index % 4] for index in range(size))
        yield task_for(Grants(needs, 2, options.behaviour), options)


def task_for(protocol: AbstractProtocol[Any], options: VerifyOptions) -> Task:
    work, properties = partial(_explore, protocol), (each.id for each in judged_on(protocol))
    return Task(Engine.EXPLORER, Subject.PROTOCOL, protocol.about, options.among(properties), options, work)


def _explore(protocol: AbstractProtocol[Any], task: Task) -> list[Result]:
    results: dict[str, Result] = {}
    unbroken = [PROPERTIES[name] for name in task.properties]
    states = [protocol.start()]
    parents: dict[Hashable, tuple[Hashable, str] | None] = {states[0]: None}
    seen = set()
    verdict, detail = Verdict.EXHAUSTED, ""
    for state in states:
        for broken, message in list(broken_invariants(protocol.snapshot(state), unbroken)):
            unbroken.remove(broken)
            results[broken.id] = _violated(task, broken.id, f"After {_steps_to(state, parents)}: {message}")
        if not unbroken:
            break
        if len(states) > MOST_STATES or task.options.out_of_time:
            why = OUT_OF_TIME if task.options.out_of_time else f"it has over {MOST_STATES:,} states"
            verdict, detail = Verdict.UNKNOWN, f"The search stopped, as {why}."
            break
        for name, after, situation in protocol.steps(state):
            if situation:
                seen.add(situation)
            if after not in parents:
                parents[after] = state, name
                states.append(after)
    for each in unbroken:
        results[each.id] = task.result(each.id, verdict, detail or f"{len(states):,} states")
    return [replace(results[name], reached=reached(name, seen), states=len(states)) for name in task.properties]


def _steps_to(state: Hashable, parents: dict[Hashable, tuple[Hashable, str] | None]) -> str:
    names: list[str] = []
    while parent := parents[state]:
        state = parent[0]
        names.insert(0, parent[1])
    return ", ".join(names)


def _violated(task: Task, property_id: str, detail: str) -> Result:
    from stallproof.checks.engines.explorer.shortest import quick_counterexample

    run = quick_counterexample(task.options, property_id)
    return replace(task.result(property_id, Verdict.VIOLATED, detail), counterexample=run)
