"""The lengths of time that a system's configs name."""

from collections.abc import Iterator

from stallproof.spec.triton.config import LONGEST_BLOCK_US, System


def durations_us(system: System) -> Iterator[int]:
    """Every delay and timeout, with 0 for those that are not set."""
    for config in system.models.values():
        yield config.delay_us
        if batching := config.batching:
            yield from (policy.timeout_us for _, policy in ((0, batching.default_policy), *batching.level_policies))
        if config.sequences:
            yield config.sequences.idle_us
        if config.ensemble and config.ensemble.max_inflight:
            yield LONGEST_BLOCK_US
