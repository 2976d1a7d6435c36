"""The figures of each model that its alerts are written from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from stallproof.checks.rules.live.activity import A_MOMENT_S, DELAYS_WAITED, shows_its_work
from stallproof.checks.rules.subsystems import thread_count
from stallproof.spec.inputs.deployment import Model, Repository
from stallproof.spec.triton.config import ModelConfig


@dataclass(frozen=True)
class ModelSizing:
    """Where the files allow several values, each is the one that makes a false alarm least likely."""

    name: str
    threads: int  # the executions that can run at once
    threads_differ: bool  # by the number of GPUs, or by a placeholder
    backlog: int  # so many pending requests are not just being held for a fuller batch
    overdue_us: int  # nor is one that waits for so long
    a_round: int  # the requests that all threads take at once
    queue_cap: int | None
    longest_hold_s: float  # for which its settings can keep a request waiting
    hides_idle_time: str | None  # why idle instances beside a backlog say nothing of this model
    shows_its_work: bool


def sizings(repositories: Sequence[Repository]) -> tuple[list[ModelSizing], list[str]]:
    """With them, the models whose configs cannot be read. An ensemble has no queue, and is in neither."""
    found: defaultdict[str, list[Model]] = defaultdict(list)
    for repository in repositories:
        for name in sorted(repository.reached):
            if repository.models[name].steps is None:
                found[name].append(repository.models[name])
    sized, unread = [], []
    for name, models in sorted(found.items()):
        configs = [variant.config for model in models for gpus in model.variants for variant in model.loadable(gpus)]
        if (configs := [each for each in configs if each.instances]) and not any(model.opaque for model in models):
            sized.append(_sizing(name, models, configs))
        else:
            unread.append(name)
    return sized, unread


def _sizing(name: str, models: Sequence[Model], configs: Sequence[ModelConfig]) -> ModelSizing:
    threads = {thread_count(config) for config in configs}
    delay_us = max(config.delay_us for config in configs)
    batch = max(max(config.preferred_sizes, default=1) if config.batching else 1 for config in configs)
    caps = {c.batching.policy_of(c.batching.level_of(0)).max_size if c.batching else 0 for c in configs}
    cap = caps.pop() or None if len(caps) == 1 else None
    idle_us = max(config.sequences.idle_us if config.sequences else 0 for config in configs)
    # A short delay shows in the wait, so any number of requests is a backlog. A long one could hide in it.
    moment_us = round(A_MOMENT_S * 1e6)
    is_short = delay_us <= moment_us
    visible = all(shows_its_work(model, config) for model in models for config in configs)
    return ModelSizing(
        name,
        min(threads),
        threads_differ=len(threads) > 1,
        backlog=1 if is_short else min(batch, cap or batch),
        overdue_us=moment_us + (DELAYS_WAITED * delay_us if is_short else 0),
        a_round=max(4, min(threads) * batch),
        queue_cap=cap,
        longest_hold_s=(delay_us + idle_us) / 1e6,
        hides_idle_time=_why_idle_time_says_nothing(configs, visible, cap_below_batch=bool(cap and cap < batch)),
        shows_its_work=visible,
    )


def _why_idle_time_says_nothing(configs: Sequence[ModelConfig], visible: bool, cap_below_batch: bool) -> str | None:
    if not visible:
        return "their work goes on after an execution has ended, where no metric times it"
    if any(config.sequences for config in configs):
        return "their requests wait for a sequence's slot, and not for an instance"
    if any(instance.resources for config in configs for instance in set(config.instances)):
        return "the rate limiter holds their instances back on purpose"
    if cap_below_batch and any(config.delay_us for config in configs):
        return "their queue is too short to hold a batch"
    return None
