"""The `consumer-drift` rule: whether merges can hide a model's instances from its batcher."""

from dataclasses import replace
from functools import lru_cache

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.harness.stepped import Setup, scenario_of
from stallproof.checks.rules.drift.steering import Plan, Steering, merge_plan
from stallproof.spec.properties import CONSUMER_COUNT
from stallproof.spec.results.findings import Analysis, Doubt, Fault
from stallproof.spec.triton.behaviour import CONSUMER_COUNT_SINCE, Behaviour, Patch
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, QueuePolicy, System

RULE = "consumer-drift"


def find_drift(system: System, model: str, behaviour: Behaviour) -> Analysis:
    config = _threads_only(system.models[model])
    # With the limiter on, an instance is handed one payload at a time, so there is never a next one to absorb.
    if config.batching is None or system.server.limiter_on or (decays := _decays(config, behaviour)) is False:
        return Analysis()
    if decays is None or (plan := _plan(config, behaviour)) is None:
        return Analysis(doubts=(Doubt(RULE, (model,), "a merge would leak the count, and the search reached none"),))
    setup = Setup(System({model: config}), behaviour)
    steering = Steering(setup)
    steering.merges(plan)
    about = f"Two payloads of {model} merge, and its consumer count stays one short."
    run = simulate(scenario_of(setup, steering.moves, about))
    if not run.violation(CONSUMER_COUNT.id):
        return Analysis(doubts=(Doubt(RULE, (model,), "the leak shows on two instances, and no run showed it on all"),))
    blocker = config.batching.prefetch_blockers[0]
    unit = "instances" if len(steering.model.workers) == len(config.instances) else "GPU threads"
    message = (
        f"{model} can decay from {len(steering.model.workers)} usable {unit} to 1, until it is unloaded.\n"
        f"{blocker.rpartition('.')[2]} turns prefetching off, so dispatch waits on a count that each merge lowers."
    )
    fix = _fix(config, config.batching, behaviour)
    return Analysis((Fault(RULE, (model,), f"dynamic_batching.{blocker}", message, fix, run),))


def _threads_only(config: ModelConfig) -> ModelConfig:
    """Drops what the count does not depend on, so that alike models share one analysis and a CPU can replay it."""
    return replace(
        config, instances=tuple(Instance(gpu=each.gpu if config.device_blocking else None) for each in config.instances)
    )


def _decays(config: ModelConfig, behaviour: Behaviour) -> bool | None:
    """None where a merge looks possible and none was reached."""
    threads = sum(each.gpu is None for each in config.instances) + len({each.gpu for each in config.instances} - {None})
    # Only a gate without prefetching reads the count. Behind it, one thread is never sent two payloads to merge.
    gated = config.batching and config.batching.prefetch_blockers and behaviour.release >= CONSUMER_COUNT_SINCE
    if not (gated and threads > 1 and config.max_batch_size > 1 and config.batching and config.batching.delay_us):
        return False
    return _last_pair_decays(replace(config, instances=(Instance(),) * 2), behaviour)


@lru_cache(maxsize=4096)
def _last_pair_decays(pair: ModelConfig, behaviour: Behaviour) -> bool | None:
    """Makes the last two usable threads merge, and counts how many can still run at once."""
    if (plan := _plan(pair, behaviour)) is None:
        return False if Patch.CREDIT_MERGES in behaviour.patches else None  # proved to lose nothing in any merge
    steering = Steering(Setup(System({"model": pair}), behaviour))
    steering.merges(plan)
    return steering.usable_threads() < 2


@lru_cache(maxsize=4096)
def _plan(config: ModelConfig, behaviour: Behaviour) -> Plan | None:
    return merge_plan(Setup(System({"model": config}), behaviour))


def _fix(config: ModelConfig, batching: Batching, behaviour: Behaviour) -> str:
    blockers = ", ".join(name.rpartition(".")[2] for name in batching.prefetch_blockers)
    prefetching = replace(
        batching, priority_levels=0, default_priority=0, default_policy=QueuePolicy(), level_policies=()
    )
    cures = (
        (
            "set max_queue_delay_microseconds to 0. The queue policy stays; batches form only from requests that "
            "already wait.",
            replace(config, batching=replace(batching, delay_us=0)),
            behaviour,
        ),
        (
            f"remove {blockers}. The delay stays; the queue loses that limit.",
            replace(config, batching=prefetching),
            behaviour,
        ),
        ("run a server built with credit-merges (core#509).", config, behaviour.plus(Patch.CREDIT_MERGES)),
    )
    text = "\nOr ".join(cure for cure, cured, patched in cures if _decays(cured, patched) is False)
    return text[:1].upper() + text[1:]
