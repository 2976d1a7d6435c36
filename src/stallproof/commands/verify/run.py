"""Turns the arguments of `verify` into tasks for the engines, and their results into a report."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf

from stallproof.checks.engines.run import conclusion, plan, run_tasks
from stallproof.checks.engines.task import VerifyOptions
from stallproof.checks.engines.user_allocator import UserAllocator
from stallproof.jobs.executor import Executor
from stallproof.spec.errors import MAX_INSTANCES, InputError
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.verdicts import Engine, Subject, VerifyReport
from stallproof.spec.triton.allocator import Allocator
from stallproof.spec.triton.behaviour import ALL_PATCHES, RELEASED, Behaviour, Patch, parse_patches

OF_ALLOCATORS = tuple(each.id for each in PROPERTIES.values() if each.of_allocators)
MAX_SEEDS = 100_000


def run_verify(
    executor: Executor,
    *,
    patches: Iterable[str] | None = None,
    properties: Sequence[str] = (),
    engines: Sequence[str] = (),
    subject: str | None = None,
    instances: int | None = None,
    allocator: str | Allocator | None = None,
    seed: int = 0,
    seeds: int = 1,
    budget: float | None = None,
) -> VerifyReport:
    deadline = inf if budget is None else time.time() + budget
    _require_known("property", properties, PROPERTIES)
    _require_known("engine", engines, Engine)
    _require_known("subject", [subject] if subject else [], Subject)
    if instances is not None and not 1 <= instances <= MAX_INSTANCES:
        raise InputError(f"--instances must be from 1 to the limit of {MAX_INSTANCES:,} instances a model")
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"--seeds must be from 1 to {MAX_SEEDS:,}")
    if budget is not None and not budget > 0:
        raise InputError("--budget must be a number of seconds above 0")
    policy = None if allocator is None else UserAllocator(allocator)
    if policy:
        # It stands in the place of greedy allocation. The other patches are on, so that it answers only for itself.
        chosen = parse_patches(["all"] if patches is None else patches)
        behaviours = [Behaviour(chosen - {Patch.GREEDY_ALLOCATION, Patch.FAIR_ALLOCATION})]
    else:
        behaviours = [RELEASED, ALL_PATCHES] if patches is None else [Behaviour(parse_patches(patches))]
    wanted = tuple(properties) or (OF_ALLOCATORS if policy else tuple(PROPERTIES))
    variants = [VerifyOptions(behaviour, wanted, instances, seed, deadline, policy) for behaviour in behaviours]
    tasks = plan(variants, [Engine(name) for name in engines], [Subject(subject)] if subject else [])
    if unchecked := [name for name in properties if not any(name in task.properties for task in tasks)]:
        raise InputError(f"nothing checks {unchecked[0]} with these flags; drop --engine, --subject or --allocator")
    if not tasks:
        raise InputError("nothing is checked with these flags; drop --engine, --subject or --allocator")
    tasks += [
        replace(task, options=replace(task.options, seed=further), bound=f"{task.bound}, seed {further}")
        for further in range(seed + 1, seed + seeds)
        for task in tasks
        if task.engine is Engine.HYPOTHESIS
    ]
    results, stopped = run_tasks(tasks, executor)
    exit_code, sentence = conclusion(results, len(behaviours) > 1, properties)
    name = policy.name if policy else None
    return VerifyReport(tuple(results), seed, exit_code, sentence, stopped, name, tuple(properties))


def _require_known(kind: str, given: Iterable[str], known: Iterable[str]) -> None:
    for name in given:
        if name not in list(known):
            raise InputError(f"unknown {kind} {name!r}: choose from {', '.join(known)}")
