"""Deployments that the random ones are too small or too plain to be."""

import re
from dataclasses import replace

import pytest

from stallproof.checks.engines.explorer.benches import head_of_line, limited
from stallproof.checks.rules.deadlocks import stuck
from stallproof.checks.rules.deadlocks.analysis import find_deadlocks
from stallproof.checks.rules.deadlocks.cures import resource_cures
from stallproof.checks.rules.deadlocks.outcomes import DeadlockKind
from stallproof.readers.server_args import parse_server_args
from stallproof.spec.triton.behaviour import ALL_PATCHES, RELEASED, Behaviour, Patch
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, QueuePolicy, System
from stallproof.spec.triton.releases import Release

RING, RESOURCES, LIMITER = DeadlockKind
GREEDY = RELEASED.plus(Patch.GREEDY_ALLOCATION)


def kinds(system, behaviour=RELEASED):
    analysis = find_deadlocks(system, behaviour)
    assert not analysis.doubts
    return [fault.kind for fault in analysis.faults]


@pytest.mark.parametrize(("callers", "expected"), [(39, []), (40, [RESOURCES])])
def test_callers_hang_only_once_they_can_fill_the_pool(callers, expected):
    assert kinds(limited({"b": (1,) * callers, "a": (1,) * 5}, 40, {"b": ("a",)}), GREEDY) == expected


@pytest.mark.parametrize(("callers", "expected"), [(7, []), (8, [LIMITER])])
def test_bystanders_hang_only_if_they_can_absorb_every_grant(callers, expected):
    assert kinds(limited({"x": (1,) * 9, "b": (0,) * callers, "a": (0,) * 3}, 8, {"b": ("a",)})) == expected


def test_a_hang_that_needs_earlier_traffic_is_found():
    system = head_of_line()
    models = {
        name: replace(config, instances=(replace(config.instances[0], priority=5),))
        for name, config in system.models.items()
    }
    (fault,) = find_deadlocks(replace(system, models=models | {"a": system.models["a"]}), RELEASED).faults
    assert len(fault.counterexample.scenario.requests) > 2


def test_batching_models_hang_too():
    system = head_of_line()
    batched = {
        name: replace(config, max_batch_size=4, batching=Batching(delay_us=300_000))
        for name, config in system.models.items()
    }
    assert kinds(replace(system, models=batched)) == [LIMITER]


@pytest.mark.parametrize(
    ("policy", "release", "expected"),
    [
        (QueuePolicy(timeout_us=100_000), Release(24, 3), []),
        (QueuePolicy(timeout_us=100_000), Release(24, 2), [RING]),
        (QueuePolicy(timeout_us=100_000, delay_on_timeout=True), Release(24, 3), [RING]),
        (QueuePolicy(max_size=1), Release(24, 3), [RING]),
    ],
)
def test_only_a_timeout_that_rejects_opens_a_ring(policy, release, expected):
    system = System({"a": ModelConfig(2, batching=Batching(default_policy=policy))}, {"a": ("a",)})
    assert kinds(system, Behaviour(release=release)) == expected


@pytest.mark.parametrize(("instances", "expected"), [(1, [RING]), (3, [RING]), (4, [])])
def test_a_timeout_elsewhere_in_the_ring_frees_only_the_calls_that_it_cannot_accept(instances, expected):
    """One execution of b can take in three of a's calls, and then waits for a, which has no timeout."""
    rejecting = Batching(delay_us=50_000, default_policy=QueuePolicy(timeout_us=900_000))
    models = {"a": ModelConfig(instances=(Instance(),) * instances), "b": ModelConfig(3, batching=rejecting)}
    assert kinds(System(models, {"a": ("b",), "b": ("a",)})) == expected


def test_a_hang_is_confirmed_under_every_patch():
    system = limited({"b": (1,), "a": (1,)}, 1, {"b": ("a",)})
    batched = {name: replace(config, max_batch_size=2, batching=Batching()) for name, config in system.models.items()}
    assert kinds(replace(system, models=batched), ALL_PATCHES) == [RESOURCES]


def test_separate_faults_are_each_reported():
    needs = {"ring": (0,), "b": (1,), "a": (1,)}
    assert kinds(limited(needs, 1, {"ring": ("ring",), "b": ("a",)})) == [RING, RESOURCES]


@pytest.mark.parametrize("system", [head_of_line(), limited({"b": (1, 1), "a": (2,), "x": (2, 2)}, 2, {"b": ("a",)})])
def test_the_flags_of_a_fix_clear_the_deployment(system):
    cures = resource_cures([system], RELEASED, find_deadlocks(system, RELEASED).faults[0].short_of)
    flags = re.findall(r"--rate-limit-resource=[\w:]+", " ".join(cure.words for cure in cures))
    assert kinds(replace(system, server=parse_server_args(["--rate-limit=execution_count", *flags]).server)) == []


def test_a_solver_that_gives_up_is_no_pass(monkeypatch):
    monkeypatch.setattr(stuck.z3.Solver, "check", lambda *_: stuck.z3.unknown)
    analysis = find_deadlocks(head_of_line(), RELEASED)
    assert not analysis.faults
    assert [doubt.kind for doubt in analysis.doubts] == [LIMITER]
