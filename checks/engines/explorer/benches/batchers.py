"""Benches of one model with a dynamic batcher."""

from collections.abc import Iterator

from stallproof.checks.engines.explorer.benches._bench import (
    DEFAULT_INSTANCES,
    DELAY_US,
    TIMEOUT_US,
    Bench,
    BenchFamily,
    Reduction,
)
from stallproof.checks.harness.stepped import Send
from stallproof.spec.protocols.consumers import Consumers
from stallproof.spec.protocols.wakeups import Wakeups
from stallproof.spec.situations import Situation
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, QueuePolicy, System


def one_model(instances: int, max_batch_size: int, batching: Batching, variable_shape: bool = False) -> System:
    return System({"m": ModelConfig(max_batch_size, (Instance(),) * instances, batching, variable_shape)})


def consumers(instances: int, spaced: bool = False) -> Bench:
    traffic = "unlimited traffic that always waits out the delay" if spaced else "unlimited traffic"
    return Bench(
        f"a batcher with a queue cap of 1 and a delay, on {instances} instances: {traffic}",
        one_model(instances, 4 * instances, Batching((1,), DELAY_US, default_policy=QueuePolicy(max_size=1))),
        (Send("m"),),
        Reduction.SYMMETRY | Reduction.FREE_WAKE_UPS,
        reaches=(Situation.MERGE,) if instances > 1 else (),
        backlog=1,
        spaced=spaced,
        refines=Consumers,
    )


def wakeups(instances: int) -> Bench:
    return Bench(
        f"a batcher with a queue cap of 1 and no delay, on {instances} instances: unlimited traffic",
        one_model(instances, 1, Batching(default_policy=QueuePolicy(max_size=1))),
        (Send("m"),),
        Reduction.SYMMETRY | Reduction.TIMERS_AT_ONCE,
        reaches=(Situation.CLOSED_GATE,),
        backlog=1,
        refines=Wakeups,
    )


def full_queue() -> Bench:
    """The arrival that would end a sleep beside an idle instance is refused, and wakes nobody."""
    return Bench(
        "1 instance behind a queue cap of 2, with no delay",
        one_model(1, 2, Batching(default_policy=QueuePolicy(max_size=2))),
        (Send("m"),),
        Reduction.TIMERS_AT_ONCE,
        requests=5,
        reaches=(Situation.CLOSED_GATE, Situation.FULL_QUEUE, Situation.BATCH),
    )


def bound_payloads() -> Bench:
    instances = (Instance(gpu=0), Instance(gpu=0), Instance(gpu=1))
    return Bench(
        "requests bound to any of 3 instances, of which 2 share a thread",
        System({"m": ModelConfig(2, instances, Batching(delay_us=DELAY_US), device_blocking=True)}),
        tuple(Send("m", instance=index) for index in range(3)),
        Reduction.TIMERS_AT_ONCE,
        requests=4,
        reaches=(Situation.MERGE,),
    )


def rejecting() -> Bench:
    return Bench(
        "2 instances behind a queue that rejects on a timeout and when full, with batches of 1 and 2",
        one_model(2, 2, Batching((1,), DELAY_US, default_policy=QueuePolicy(max_size=2, timeout_us=TIMEOUT_US))),
        (Send("m"), Send("m", 2)),
        Reduction.SYMMETRY | Reduction.TIMERS_AT_ONCE,
        requests=4,
        reaches=(Situation.TIMEOUT, Situation.FULL_QUEUE, Situation.MERGE, Situation.CLOSED_GATE, Situation.GROWTH),
    )


def _all(instances: int) -> Iterator[Bench]:
    yield consumers(min(instances, DEFAULT_INSTANCES))
    if instances > DEFAULT_INSTANCES:  # payloads of all sizes would be too many states
        yield consumers(instances, spaced=True)
    yield from (wakeups(instances), full_queue(), bound_payloads(), rejecting())
    yield Bench(
        "3 instances on one thread, with a request bound to the last",
        System({"m": ModelConfig(2, (Instance(gpu=0),) * 3, Batching(), device_blocking=True)}),
        (Send("m"), Send("m", instance=2)),
        Reduction.TIMERS_AT_ONCE,
        requests=3,
        reaches=(Situation.BATCH,),
    )
    delaying = QueuePolicy(timeout_us=TIMEOUT_US, delay_on_timeout=True)
    yield Bench(
        "1 instance behind 2 priority levels that delay on a timeout",
        one_model(1, 2, Batching((), DELAY_US, priority_levels=2, default_priority=2, default_policy=delaying)),
        (Send("m"), Send("m", priority=1)),
        Reduction.TIMERS_AT_ONCE,
        requests=4,
        reaches=(Situation.TIMEOUT, Situation.OVERTAKING, Situation.HOLDING_BACK, Situation.BATCH),
    )
    yield Bench(
        "1 instance behind a batcher that prefetches, with 2 shapes",
        one_model(1, 2, Batching((1,), DELAY_US), variable_shape=True),
        (Send("m"), Send("m", shape=1)),
        Reduction.TIMERS_AT_ONCE,
        requests=4,
        reaches=(Situation.UNLIKE_SHAPES, Situation.MERGE, Situation.CLOSED_GATE),
    )
    yield Bench(
        "1 instance with preferred sizes of 2 and 4 out of 5, and batches of 1 and 3",
        one_model(1, 5, Batching((2, 4), DELAY_US)),
        (Send("m"), Send("m", 3)),
        Reduction.TIMERS_AT_ONCE,
        requests=3,
        reaches=(Situation.HOLDING_BACK, Situation.GROWTH, Situation.MERGE),
    )
    timed = QueuePolicy(timeout_us=TIMEOUT_US)
    yield Bench(
        "2 instances with preferred sizes of 1 and 3 and a timeout, with 2 shapes",
        one_model(2, 3, Batching((1, 3), DELAY_US, default_policy=timed), variable_shape=True),
        (Send("m"), Send("m"), Send("m", shape=1)),
        Reduction.SYMMETRY | Reduction.TIMERS_AT_ONCE,
        requests=3,
        in_order=True,
        reaches=(Situation.HOLDING_BACK, Situation.UNLIKE_SHAPES, Situation.TIMEOUT),
    )


BENCHES = BenchFamily(_all)
