"""Plays the two races of the dynamic batcher on a user's model, by picking the order of its threads' steps."""

from dataclasses import replace

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.harness.stepped import Send, Setup, Tick, scenario_of
from stallproof.checks.rules.drift.steering import Cue, Steering
from stallproof.checks.rules.subsystems import threads_only
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.results.run import Run
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import ModelConfig, ServerConfig, System

GAP_US = 100_000  # between steps whose order a real server should keep
LONGEST_QUEUE = 256  # that a counterexample fills


def _steering(name: str, config: ModelConfig, limiter_on: bool, behaviour: Behaviour) -> tuple[Setup, Steering]:
    """Resources play no part in either race."""
    setup = Setup(System({name: threads_only(config)}, server=ServerConfig(limiter_on)), behaviour)
    return setup, Steering(setup)


def stale_scan(name: str, config: ModelConfig, priority: int, limiter_on: bool, behaviour: Behaviour) -> Run | None:
    """A batch of a preferred size is queued, and one more request is held back before an instance takes that batch.

    The batcher goes on to a new batch as if it had already looked at that request's shape, and so any shape can join.
    """
    assert config.batching
    sizes = config.preferred_sizes
    size = next((each for each in sizes if each + 1 < sizes[-1] and each + 1 not in sizes), None)
    if size is None:
        return None
    timeout_us = config.batching.policy_of(config.batching.level_of(priority)).timeout_us
    gap = Tick(min(GAP_US, config.delay_us // 3, timeout_us // 3))
    setup, steering = _steering(name, replace(config, instances=config.instances[:8]), limiter_on, behaviour)
    steering.play(Send(name, size, priority, shape=1), Cue.BATCH, Send(name, 1, priority, shape=1), Cue.BATCH, gap)
    steering.play(Cue.TAKE, Cue.BATCH, gap, Send(name, max(1, sizes[0] - 1), priority, shape=2), Cue.BATCH)
    scenario = scenario_of(setup, steering.moves, f"Two requests of unlike shapes share a batch of {name}.")
    run = simulate(replace(scenario, until_ms=scenario.until_ms + config.delay_us // 1_000))
    return run if run.violation("uniform-batches") else None


def lost_wakeup(name: str, config: ModelConfig, priority: int, limiter_on: bool, behaviour: Behaviour) -> Run | None:
    """The queue fills while the one instance runs. The batcher looks after that has answered, and before it is idle."""
    assert config.batching
    cap = config.batching.policy_of(config.batching.level_of(priority)).max_size
    setup, steering = _steering(name, config, limiter_on, behaviour)
    (worker,) = steering.model.workers
    steering.play(Send(name, max(1, config.max_batch_size), priority), Cue.BATCH, Cue.WAIT, Cue.BATCH, Cue.TAKE)
    queued = [Send(name, 1, priority)] * min(cap, LONGEST_QUEUE)
    # A real client needs time to fill the queue before the execution ends.
    timeout_us = config.batching.policy_of(config.batching.level_of(priority)).timeout_us
    filling_us = min(2 * GAP_US, timeout_us // 3) if timeout_us else 2 * GAP_US
    steering.play(Cue.BATCH, Tick(GAP_US), *queued, Cue.BATCH, Tick(max(config.delay_us + 1, filling_us)))
    while worker.offer() not in (Action.PARK, Action.TAKE, None):
        steering.play(worker.name)
    steering.play(Cue.BATCH, Cue.FINISH, Tick(GAP_US))
    if cap <= LONGEST_QUEUE:
        steering.play(Send(name, 1, priority))  # it is refused, and so wakes nobody
    run = simulate(scenario_of(setup, steering.moves, f"The batcher of {name} sleeps beside its idle instance."))
    return run if run.violation("no-lost-wakeup") else None
