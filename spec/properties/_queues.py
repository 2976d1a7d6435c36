"""What the properties of the batcher's queue share."""

from collections.abc import Iterable
from math import inf

from stallproof.spec.happenings import MICROSECOND, SeenRequest
from stallproof.spec.triton.config import Batching, QueuePolicy


def policy_for(request: SeenRequest, batching: Batching) -> QueuePolicy:
    return batching.policy_of(batching.level_of(request.priority))


def patience(request: SeenRequest, batching: Batching) -> float:
    """How long it may wait. Its own timeout counts only where overrides are allowed, and only below the default."""
    policy = policy_for(request, batching)
    own = policy.allow_override and 0 < request.timeout_us < policy.timeout_us
    return (request.timeout_us if own else policy.timeout_us) * MICROSECOND or inf


def expired(request: SeenRequest, batching: Batching, now: int) -> bool:
    return now - request.arrived > patience(request, batching)


def to_be_rejected(request: SeenRequest, batching: Batching, now: int) -> bool:
    return expired(request, batching, now) and not policy_for(request, batching).delay_on_timeout


def size_of(requests: Iterable[SeenRequest]) -> int:
    return sum(request.batch for request in requests)


def named(requests: Iterable[SeenRequest]) -> str:
    return ", ".join(request.id for request in requests) or "nothing"
