"""The small systems on which the implementation is explored, and the traffic that each may get.

A bench lists no properties. It judges every property whose needs its traits meet.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Flag, auto

from stallproof.checks.harness.stepped import TICK_US, Send
from stallproof.spec.properties import Property, Trait, judged_with
from stallproof.spec.protocols.consumers import Consumers
from stallproof.spec.protocols.grants import Grants
from stallproof.spec.protocols.wakeups import Wakeups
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


@dataclass(frozen=True)
class Bench:
    about: str
    system: System
    sends: tuple[Send, ...]
    reductions: Reduction
    requests: int | None = None  # in all; None for unlimited traffic
    backlog: int = 0  # under unlimited traffic: the most requests that wait in one model's queue
    rank_spread: int | None = None  # under unlimited traffic: how far apart the limiter's ranks may be
    spaced: bool = False  # a tick follows each request, and there are no others
    refines: type[Consumers | Wakeups | Grants] | None = None  # each of its steps must be one of this protocol's

    @property
    def properties(self) -> tuple[Property, ...]:
        traits = {
            Trait.BATCHER: any(config.batching for config in self.system.models.values()),
            Trait.LIMITER: self.system.server.limiter_on,
            Trait.TRUE_WAKE_UPS: Reduction.FREE_WAKE_UPS not in self.reductions,
            Trait.ENDLESS_TRAFFIC: self.requests is None,
        }
        return judged_with(Trait(sum(trait.value for trait, has in traits.items() if has)))

    @property
    def horizon_us(self) -> int:
        """The longest delay or timeout: no step tells older times apart."""
        batchings = [config.batching for config in self.system.models.values() if config.batching]
        policies = [policy for each in batchings for _, policy in ((0, each.default_policy), *each.level_policies)]
        return max((*(each.delay_us for each in batchings), *(each.timeout_us for each in policies)), default=0)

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


def consumers(instances: int, spaced: bool = False) -> Bench:
    traffic = "unlimited traffic that always waits out the delay" if spaced else "unlimited traffic"
    return Bench(
        f"one batcher without prefetching: {instances} instances, {traffic}, 1 request queued",
        _one_model(instances, 4 * instances, Batching((1,), DELAY_US, default_policy=QueuePolicy(max_size=1))),
        (Send("m"),),
        Reduction.SYMMETRY | Reduction.FREE_WAKE_UPS,
        backlog=1,
        spaced=spaced,
        refines=Consumers,
    )


def wakeups(instances: int) -> Bench:
    return Bench(
        f"one batcher with no delay: {instances} instances, unlimited traffic, 1 request queued",
        _one_model(instances, 1, Batching(default_policy=QueuePolicy(max_size=1))),
        (Send("m"),),
        Reduction.SYMMETRY,
        backlog=1,
        refines=Wakeups,
    )


def bound_payloads() -> Bench:
    instances = (Instance(gpu=0), Instance(gpu=0), Instance(gpu=1))
    return Bench(
        "bound payloads: 3 instances on 2 device-blocking threads, 3 requests",
        System({"m": ModelConfig(2, instances, Batching(delay_us=DELAY_US), device_blocking=True)}),
        tuple(Send("m", instance=index) for index in range(3)),
        Reduction.NONE,
        requests=3,
    )


def batchers() -> Iterator[Bench]:
    rejecting = QueuePolicy(max_size=2, timeout_us=TIMEOUT_US)
    yield Bench(
        "timeouts and a full queue: 2 instances, 3 requests of sizes 1 and 2",
        _one_model(2, 2, Batching((1,), DELAY_US, default_policy=rejecting)),
        (Send("m"), Send("m", 2)),
        Reduction.SYMMETRY,
        requests=3,
    )
    delaying = QueuePolicy(timeout_us=TIMEOUT_US, delay_on_timeout=True)
    yield Bench(
        "priority levels with DELAY: 1 instance, 3 requests",
        _one_model(1, 2, Batching((), DELAY_US, 2, 2, delaying)),
        (Send("m"), Send("m", priority=1)),
        Reduction.NONE,
        requests=3,
    )
    yield Bench(
        "prefetching: 1 instance, 3 requests of 2 shapes",
        _one_model(1, 2, Batching((1,), DELAY_US), variable_shape=True),
        (Send("m"), Send("m", shape=1)),
        Reduction.NONE,
        requests=3,
    )


def limiters() -> Iterator[Bench]:
    for about, requests, system in (
        ("two callers that share a resource", 3, head_of_line()),
        ("needs 2, 1 and 1 of 2", 4, unequal_needs()),
        ("a caller beside a contended model", 4, limited({"a": (0,), "b": (0,), "x": (1, 1)}, 1, {"b": ("a",)})),
        ("a model that needs both a caller's resource and its callee's", 2, two_resources()),
    ):
        sends = tuple(map(Send, system.models))
        refines = Grants if len(system.totals()) == 1 else None
        yield Bench(f"{about}: {requests} requests", system, sends, Reduction.LOCAL_STEPS, requests, refines=refines)
    batching = Batching(default_policy=QueuePolicy(max_size=2))
    system = limited({"m": (1, 1)}, 1, {})
    yield Bench(
        "a batcher behind the limiter: 2 instances, 3 requests",
        replace(system, models={"m": replace(system.models["m"], max_batch_size=2, batching=batching)}),
        (Send("m"),),
        Reduction.NONE,
        requests=3,
        refines=Grants,
    )


def starvation() -> Bench:
    system = unequal_needs()
    return Bench(
        "needs 2, 1 and 1 of 2: unlimited traffic, 1 request a model, ranks at most 1 apart but for one staged behind",
        system,
        tuple(map(Send, system.models)),
        Reduction.LOCAL_STEPS,
        backlog=1,
        rank_spread=1,
    )


def all_benches(instances: int | None = None) -> list[Bench]:
    size = instances or DEFAULT_INSTANCES
    # Payloads of all sizes on many instances are too many states.
    counting = [consumers(size)] if size <= DEFAULT_INSTANCES else [consumers(DEFAULT_INSTANCES), consumers(size, True)]
    return [*counting, wakeups(size), bound_payloads(), *batchers(), *limiters(), starvation()]
