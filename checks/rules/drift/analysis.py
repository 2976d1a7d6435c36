"""Whether merges can hide a model's instances from its batcher.

A *payload* is a batch on its way to an instance. The *consumer count* is how many instances the batcher believes to
be free, and each payload lowers it by one. In a *merge*, an instance takes two payloads at once, and the second one's
share of the count is never given back. A model *decays* if that can happen until one usable instance is left. So the
search makes a merge among the last two instances, and counts how many can still run at once. The counterexample is
then a merge on the model as it is configured.
"""

from dataclasses import dataclass, replace

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.harness.stepped import Setup, scenario_of
from stallproof.checks.rules.drift.steering import Plan, Steering, merge_plan
from stallproof.checks.rules.memo import Memo
from stallproof.checks.rules.subsystems import thread_count, threads_only
from stallproof.checks.rules.variants import Inconclusive
from stallproof.spec.properties import CONSUMER_COUNT
from stallproof.spec.results.run import Run
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import Instance, ModelConfig, System
from stallproof.spec.triton.releases import ReleaseTrait


@dataclass(frozen=True)
class Drift:
    threads: int  # that are usable before any merge
    run: Run


def find_drift(
    system: System, model: str, behaviour: Behaviour, memo: Memo | None = None
) -> Drift | Inconclusive | None:
    memo = memo or Memo()
    config = threads_only(system.models[model])
    # With the limiter on, an instance is handed one payload at a time, so there is never a next one to absorb.
    if system.server.limiter_on or (verdict := decays(config, behaviour, memo)) is False:
        return None
    if verdict is None or (plan := memo.once(_plan, config, behaviour)) is None:
        return Inconclusive("a merge would leak the count, and the search reached none")
    setup = Setup(System({model: config}), behaviour)
    steering = Steering(setup)
    steering.merges(plan)
    about = f"Two payloads of {model} merge, and its consumer count stays one short."
    run = simulate(scenario_of(setup, steering.moves, about))
    if not run.violation(CONSUMER_COUNT.id):
        return Inconclusive("the leak shows on two instances, and no run showed it on all")
    return Drift(thread_count(config), run)


def decays(config: ModelConfig, behaviour: Behaviour, memo: Memo) -> bool | None:
    """With the limiter off. None where a merge looks possible and none was reached."""
    batching = config.batching
    # Only a gate without prefetching reads the count. Behind it, one thread is never sent two payloads to merge.
    if not (batching and batching.prefetch_blockers and ReleaseTrait.CONSUMER_LEAK.is_in(behaviour.release)):
        return False
    if not (thread_count(config) > 1 and config.max_batch_size > 1 and batching.delay_us):
        return False
    return memo.once(_last_pair_decays, replace(config, instances=(Instance(),) * 2), behaviour)


def _last_pair_decays(pair: ModelConfig, behaviour: Behaviour) -> bool | None:
    """Makes the last two usable threads merge, and counts how many can still run at once."""
    if (plan := _plan(pair, behaviour)) is None:
        return False if Patch.CREDIT_MERGES in behaviour.in_force else None  # proved to lose nothing in any merge
    steering = Steering(Setup(System({"model": pair}), behaviour))
    steering.merges(plan)
    return steering.usable_threads() < 2


def _plan(config: ModelConfig, behaviour: Behaviour) -> Plan | None:
    return merge_plan(Setup(System({"model": config}), behaviour))
