"""Turns the arguments of `verify` into tasks for the engines, and their results into a report."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf

from stallproof.checks.engines.allocators.outside_state import refuse_outside_state
from stallproof.checks.engines.allocators.user import UserAllocator
from stallproof.checks.engines.run import conclusion, plan, run_tasks
from stallproof.checks.engines.task import VerifyOptions
from stallproof.jobs.executor import Executor, InProcess
from stallproof.spec.errors import MAX_INSTANCES, InputError
from stallproof.spec.inputs.scenario import Scenario
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.verdicts import Engine, Subject, VerifyReport
from stallproof.spec.triton.allocator import Allocator
from stallproof.spec.triton.behaviour import ALL_PATCHES, RELEASED, Behaviour, Patch, parse_patches
from stallproof.spec.triton.releases import DEFAULT_RELEASE, parse_release

OF_ALLOCATORS = tuple(each.id for each in PROPERTIES.values() if each.of_allocators)
MAX_SEEDS = 100_000
MAX_SEARCHED_REQUESTS = 32
MAX_SEARCHED_INSTANCES = 64  # of a scenario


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
    triton_version: str | None = None,
    requests: int | None = None,
    scenario: Scenario | None = None,
    coverage: bool = False,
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
    if requests is not None and not 1 <= requests <= MAX_SEARCHED_REQUESTS:
        raise InputError(f"--requests must be from 1 to the limit of {MAX_SEARCHED_REQUESTS} requests a search")
    if scenario:
        _require_searchable(scenario, requests, instances)
        patches = scenario.behaviour.patch_names if patches is None and not allocator else patches
    release = (
        parse_release(triton_version) if triton_version else scenario.behaviour.release if scenario else DEFAULT_RELEASE
    )
    policy = None if allocator is None else UserAllocator(allocator)
    if policy:
        refuse_outside_state(policy)
        # It stands in the place of greedy allocation. The other patches are on, so that it answers only for itself.
        chosen = parse_patches(["all"] if patches is None else patches)
        behaviours = [Behaviour(chosen - {Patch.GREEDY_ALLOCATION, Patch.FAIR_ALLOCATION})]
    else:
        behaviours = [RELEASED, ALL_PATCHES] if patches is None else [Behaviour(parse_patches(patches))]
    wanted = tuple(properties) or (OF_ALLOCATORS if policy else tuple(PROPERTIES))
    variants = [
        VerifyOptions(
            replace(behaviour, release=release), wanted, instances, seed, deadline, policy, requests, scenario
        )
        for behaviour in behaviours
    ]
    tasks = plan(variants, [Engine(name) for name in engines], [Subject(subject)] if subject else [])
    if unchecked := [name for name in properties if not any(name in task.properties for task in tasks)]:
        raise InputError(
            f"nothing checks {unchecked[0]} with these flags; drop --engine, --subject, --scenario or --allocator"
        )
    if not tasks:
        raise InputError("nothing is checked with these flags; drop --engine, --subject, --scenario or --allocator")
    tasks += [
        replace(task, options=replace(task.options, seed=further), bound=f"{task.bound}, seed {further}")
        for further in range(seed + 1, seed + seeds)
        for task in tasks
        if task.engine is Engine.HYPOTHESIS
    ]
    if coverage:
        from stallproof.checks.engines.line_coverage import with_coverage

        (results, stopped), not_run = with_coverage(lambda: run_tasks(tasks, InProcess()))
    else:
        (results, stopped), not_run = run_tasks(tasks, executor), None
    exit_code, sentence = conclusion(results, len(behaviours) > 1, properties, must_find=release == DEFAULT_RELEASE)
    name = policy.name if policy else None
    return VerifyReport(tuple(results), seed, exit_code, sentence, stopped, name, tuple(properties), release, not_run)


def _require_searchable(scenario: Scenario, requests: int | None, instances: int | None) -> None:
    from stallproof.checks.harness.simulator import simulate

    if instances is not None:
        raise InputError("--instances sizes our own benches; with --scenario the file's instance counts hold")
    if not scenario.requests:
        raise InputError("the scenario has no request, so there is nothing to search")
    if requests is None and len(scenario.requests) > MAX_SEARCHED_REQUESTS:
        raise InputError(
            f"the scenario has {len(scenario.requests):,} requests, past the limit of {MAX_SEARCHED_REQUESTS} requests "
            "a search; --requests 3 searches every run of 3 requests like them"
        )
    if sum(len(config.instances) for config in scenario.system.models.values()) > MAX_SEARCHED_INSTANCES:
        raise InputError(f"the scenario is past the limit of {MAX_SEARCHED_INSTANCES} instances a search")
    if scenario.reloads and any(request.instance is not None for request in scenario.requests):
        raise InputError("a search may reload at any moment, so it cannot bind a request to an instance; drop one")
    simulate(replace(scenario, schedule=(), loop_from=None, until_ms=0))  # it refuses a system that cannot load


def _require_known(kind: str, given: Iterable[str], known: Iterable[str]) -> None:
    for name in given:
        if name not in list(known):
            raise InputError(f"unknown {kind} {name!r}: choose from {', '.join(known)}")
