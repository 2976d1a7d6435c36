"""The small systems on which the implementation is explored, and the traffic that each may get."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Flag, auto

from stallproof.checks.harness.stepped import TICK_US, Send
from stallproof.spec.properties import (
    BATCH_BOUNDS,
    CONSUMER_COUNT,
    DEADLOCK_FREEDOM,
    NO_LOST_WAKEUP,
    NO_STALLED_INSTANCE,
    NO_STARVATION,
    REQUEST_CONSERVATION,
    RESOURCE_SAFETY,
    Property,
)
from stallproof.spec.triton.config import (
    Batching,
    Instance,
    ModelConfig,
    QueuePolicy,
    Resource,
    ResourceLimit,
    ServerConfig,
    System,
)

DEFAULT_INSTANCES = 4
DELAY_US = 2_000  # less than a tick
TIMEOUT_US = TICK_US + 99_000  # between one tick and two


class Reduction(Flag):
    NONE = 0
    SYMMETRY = auto()  # a model's instances are interchangeable
    LOCAL_STEPS = auto()  # steps that commute with all others, and that no property sees, are taken at once
    FREE_WAKE_UPS = auto()  # the batcher may wake at any time, which only adds runs, so wake-ups need no order
    NO_SIZES = auto()  # max_batch_size is so large that every merge fits


@dataclass(frozen=True)
class Bench:
    about: str
    system: System
    sends: tuple[Send, ...]
    properties: tuple[Property, ...]
    reductions: Reduction
    requests: int | None = None  # in all; None for unlimited traffic
    backlog: int = 0  # under unlimited traffic: the most requests that wait in one model's queue
    rank_spread: int | None = None  # under unlimited traffic: how far apart the limiter's ranks may be

    def unreduced(self, keeping: Reduction = Reduction.NONE) -> "Bench":
        return replace(self, reductions=self.reductions & keeping)


def _one_model(instances: int, max_batch_size: int, batching: Batching, variable_shape: bool = False) -> System:
    return System({"m": ModelConfig(max_batch_size, (Instance(),) * instances, batching, variable_shape)})


def limited(needs: Mapping[str, tuple[int, ...]], total: int, calls: Mapping[str, tuple[str, ...]]) -> System:
    """Models with no batcher, whose instances need that much of one resource."""
    models = {
        name: ModelConfig(instances=tuple(Instance((Resource("R", need),) if need else ()) for need in each))
        for name, each in needs.items()
    }
    return System(models, calls, ServerConfig(True, (ResourceLimit("R", total),)))


def head_of_line() -> System:
    return limited({"a": (0,), "b": (1,), "c": (1,)}, 1, {"b": ("a",), "c": ("a",)})


def unequal_needs() -> System:
    return limited({"h": (2,), "b": (1,), "c": (1,)}, 2, {})


def two_resources() -> System:
    def needing(*names: str) -> ModelConfig:
        return ModelConfig(instances=(Instance(tuple(Resource(name, 1) for name in names)),))

    return System({"a": needing("S"), "b": needing("R"), "x": needing("R", "S")}, {"b": ("a",)}, ServerConfig(True))


def consumers(instances: int) -> Bench:
    return Bench(
        f"one batcher without prefetching: {instances} instances, unlimited traffic, 1 request queued",
        _one_model(instances, 4 * instances, Batching((1,), DELAY_US, default_policy=QueuePolicy(max_size=1))),
        (Send("m"),),
        (CONSUMER_COUNT,),
        Reduction.SYMMETRY | Reduction.FREE_WAKE_UPS | Reduction.NO_SIZES,
        backlog=1,
    )


def wakeups(instances: int) -> Bench:
    return Bench(
        f"one batcher with no delay: {instances} instances, unlimited traffic, 1 request queued",
        _one_model(instances, 1, Batching(default_policy=QueuePolicy(max_size=1))),
        (Send("m"),),
        (NO_LOST_WAKEUP,),
        Reduction.SYMMETRY,
        backlog=1,
    )


def bound_payloads() -> Bench:
    instances = (Instance(gpu=0), Instance(gpu=0), Instance(gpu=1))
    return Bench(
        "bound payloads: 3 instances on 2 device-blocking threads, 3 requests",
        System({"m": ModelConfig(2, instances, Batching(delay_us=DELAY_US), device_blocking=True)}),
        tuple(Send("m", instance=index) for index in range(3)),
        (CONSUMER_COUNT, REQUEST_CONSERVATION, BATCH_BOUNDS),
        Reduction.NONE,
        requests=3,
    )


def batchers() -> Iterator[Bench]:
    properties = (CONSUMER_COUNT, NO_LOST_WAKEUP, DEADLOCK_FREEDOM, REQUEST_CONSERVATION, BATCH_BOUNDS)
    rejecting = QueuePolicy(max_size=2, timeout_us=TIMEOUT_US)
    yield Bench(
        "timeouts and a full queue: 2 instances, 3 requests of sizes 1 and 2",
        _one_model(2, 2, Batching((1,), DELAY_US, default_policy=rejecting)),
        (Send("m"), Send("m", 2)),
        properties,
        Reduction.SYMMETRY,
        requests=3,
    )
    delaying = QueuePolicy(timeout_us=TIMEOUT_US, delay_on_timeout=True)
    yield Bench(
        "priority levels with DELAY: 1 instance, 3 requests",
        _one_model(1, 2, Batching((), DELAY_US, 2, 2, delaying)),
        (Send("m"), Send("m", priority=1)),
        properties,
        Reduction.NONE,
        requests=3,
    )
    yield Bench(
        "prefetching: 1 instance, 3 requests of 2 shapes",
        _one_model(1, 2, Batching((1,), DELAY_US), variable_shape=True),
        (Send("m"), Send("m", shape=1)),
        properties,
        Reduction.NONE,
        requests=3,
    )


def limiters() -> Iterator[Bench]:
    properties = (NO_STALLED_INSTANCE, DEADLOCK_FREEDOM, RESOURCE_SAFETY, REQUEST_CONSERVATION)
    for about, requests, system in (
        ("two callers that share a resource", 3, head_of_line()),
        ("needs 2, 1 and 1 of 2", 4, unequal_needs()),
        ("a caller beside a contended model", 4, limited({"a": (0,), "b": (0,), "x": (1, 1)}, 1, {"b": ("a",)})),
        ("a model that needs both a caller's resource and its callee's", 2, two_resources()),
    ):
        sends = tuple(map(Send, system.models))
        yield Bench(f"{about}: {requests} requests", system, sends, properties, Reduction.LOCAL_STEPS, requests)
    batching = Batching(default_policy=QueuePolicy(max_size=2))
    system = limited({"m": (1, 1)}, 1, {})
    yield Bench(
        "a batcher behind the limiter: 2 instances, 3 requests",
        replace(system, models={"m": replace(system.models["m"], max_batch_size=2, batching=batching)}),
        (Send("m"),),
        (*properties, CONSUMER_COUNT, BATCH_BOUNDS),
        Reduction.NONE,
        requests=3,
    )


def starvation() -> Bench:
    system = unequal_needs()
    return Bench(
        "needs 2, 1 and 1 of 2: unlimited traffic, 1 request a model, ranks at most 1 apart but for one staged behind",
        system,
        tuple(map(Send, system.models)),
        (NO_STARVATION,),
        Reduction.LOCAL_STEPS,
        backlog=1,
        rank_spread=1,
    )


def all_benches(instances: int | None = None) -> list[Bench]:
    size = instances or DEFAULT_INSTANCES
    return [consumers(size), wakeups(size), bound_payloads(), *batchers(), *limiters(), starvation()]
