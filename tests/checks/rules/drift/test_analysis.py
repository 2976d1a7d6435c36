from dataclasses import replace

import pytest

from stallproof.checks.rules.drift.analysis import find_drift
from stallproof.checks.rules.variants import Inconclusive
from stallproof.spec.triton.behaviour import RELEASED, Behaviour, Patch
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, QueuePolicy, ServerConfig, System
from stallproof.spec.triton.releases import Release

CAPPED = Batching(delay_us=2_000, default_policy=QueuePolicy(max_size=1))
LEAKY = ModelConfig(8, (Instance(),) * 3, CAPPED)


def drift(config, behaviour=RELEASED, limiter_on=False):
    return find_drift(System({"m": config}, server=ServerConfig(limiter_on)), "m", behaviour)


@pytest.mark.parametrize("instances", [2, 3, 12])
@pytest.mark.parametrize(("max_batch_size", "preferred"), [(2, ()), (8, ()), (8, (1,)), (8, (4, 8)), (8, (7,))])
@pytest.mark.parametrize(
    "batching",
    [
        CAPPED,
        Batching(delay_us=1, default_policy=QueuePolicy(timeout_us=150_000)),
        Batching(delay_us=900_000, priority_levels=2, default_priority=2),
        Batching(delay_us=2_000, default_policy=QueuePolicy(allow_override=True)),
        Batching(delay_us=2_000, default_policy=QueuePolicy(timeout_us=1_000)),
    ],
)
def test_a_delay_without_prefetching_drifts(instances, max_batch_size, preferred, batching):
    found = drift(ModelConfig(max_batch_size, (Instance(),) * instances, replace(batching, preferred_sizes=preferred)))
    assert found.threads == instances
    assert found.run.violation("consumer-count")


@pytest.mark.parametrize(
    "analysis",
    [
        lambda: drift(replace(LEAKY, batching=replace(CAPPED, delay_us=0))),
        lambda: drift(replace(LEAKY, batching=Batching((1,), 2_000))),
        lambda: drift(replace(LEAKY, max_batch_size=1)),
        lambda: drift(replace(LEAKY, instances=(Instance(),))),
        lambda: drift(replace(LEAKY, instances=(Instance(gpu=0),) * 3, device_blocking=True)),
        lambda: drift(LEAKY, limiter_on=True),
        lambda: drift(LEAKY, RELEASED.plus(Patch.CREDIT_MERGES)),
        lambda: drift(LEAKY, Behaviour(release=Release(23, 7))),
    ],
    ids=["no delay", "prefetching", "no batches", "one instance", "one thread", "limiter", "patched", "23.07"],
)
def test_each_condition_is_needed(analysis):
    assert analysis() is None


def test_a_merge_that_no_run_reaches_is_undecided():
    analysis = drift(replace(LEAKY, batching=replace(CAPPED, default_policy=QueuePolicy(max_size=1, timeout_us=1_000))))
    assert isinstance(analysis, Inconclusive)
