"""The dynamic batcher's fields, as several rules name them."""

from collections.abc import Iterator
from typing import NamedTuple

from stallproof.spec.results.edits import SetField
from stallproof.spec.results.findings import Fix
from stallproof.spec.triton.config import Batching, ModelConfig, QueuePolicy

DELAY = "dynamic_batching.max_queue_delay_microseconds"
DEFAULT_POLICY = "dynamic_batching.default_queue_policy"
LEVEL_POLICIES = "dynamic_batching.priority_queue_policy"


class PolicyInForce(NamedTuple):
    priority: int  # of a request that gets this policy
    policy: QueuePolicy
    setting: str


def policies_in_force(batching: Batching) -> Iterator[PolicyInForce]:
    """Each queue policy that some request can get."""
    own = dict(batching.level_policies) if batching.priority_levels else {}
    first_without_own = next(level for level in range(1, len(own) + 2) if level not in own)
    if not own:
        yield PolicyInForce(0, batching.default_policy, DEFAULT_POLICY)
    elif first_without_own <= batching.priority_levels:
        yield PolicyInForce(first_without_own, batching.default_policy, DEFAULT_POLICY)
    for level, policy in own.items():
        yield PolicyInForce(level, policy, f"{LEVEL_POLICIES}.level {level}.value")


def first_cap(config: ModelConfig) -> PolicyInForce | None:
    """A policy under which a full queue refuses requests."""
    policies = policies_in_force(config.batching) if config.batching else ()
    return next((each for each in policies if each.policy.max_size), None)


def restore_prefetching(file: str, batching: Batching) -> Fix:
    """Removes each setting that makes the batcher wait for an idle instance, and those that depend on it."""
    removed = list(batching.prefetch_blockers)
    if batching.default_policy.delay_on_timeout:
        removed.append("default_queue_policy.timeout_action")
    if batching.priority_levels:
        removed.append("default_priority_level")
    if batching.priority_levels and batching.level_policies:
        removed.append("priority_queue_policy")
    return Fix(
        f"Remove {', '.join(path.rpartition('.')[2] for path in removed)}. The batches stay as they are; the queue "
        "loses that limit.",
        tuple(SetField(file, f"dynamic_batching.{path}", None) for path in removed),
    )
