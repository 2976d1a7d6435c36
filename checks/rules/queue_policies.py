"""The dynamic batcher's fields, as several rules name them."""

from collections.abc import Iterator
from typing import NamedTuple

from stallproof.spec.triton.config import Batching, QueuePolicy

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
