"""The scheduling configuration of a server and its models, with every default filled in."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field

# A pool of one resource: its name, and its device, or None where it is global.
Pool = tuple[str, int | None]


@dataclass(frozen=True)
class Resource:
    name: str
    count: int
    is_global: bool = False


@dataclass(frozen=True)
class Instance:
    """One active instance. Passive ones take no part in scheduling."""

    resources: tuple[Resource, ...] = ()
    priority: int = 0
    gpu: int | None = None

    @property
    def needs(self) -> dict[Pool, int]:
        """CPU instances draw on device 0. A resource that is listed twice counts as its last entry."""
        return {(r.name, None if r.is_global else self.gpu or 0): r.count for r in self.resources}


@dataclass(frozen=True)
class QueuePolicy:
    max_size: int = 0
    timeout_us: int = 0
    allow_override: bool = False
    delay_on_timeout: bool = False


@dataclass(frozen=True)
class Batching:
    """`dynamic_batching`. With no preferred size, the one preferred size is `max_batch_size`."""

    preferred_sizes: tuple[int, ...] = ()
    delay_us: int = 0
    priority_levels: int = 0
    default_priority: int = 0
    default_policy: QueuePolicy = QueuePolicy()
    level_policies: tuple[tuple[int, QueuePolicy], ...] = ()

    def level_of(self, priority: int) -> int:
        if not self.priority_levels:
            return 0
        return priority if 1 <= priority <= self.priority_levels else self.default_priority

    def policy_of(self, level: int) -> QueuePolicy:
        own = dict(self.level_policies) if self.priority_levels else {}
        return own.get(level, self.default_policy)

    @property
    def prefetch_blockers(self) -> tuple[str, ...]:
        """The config fields that turn prefetching off."""
        settings = {
            "default_queue_policy.default_timeout_microseconds": self.default_policy.timeout_us,
            "default_queue_policy.max_queue_size": self.default_policy.max_size,
            "default_queue_policy.allow_timeout_override": self.default_policy.allow_override,
            "priority_levels": self.priority_levels,
        }
        return tuple(name for name, value in settings.items() if value)


@dataclass(frozen=True)
class Direct:
    """Neither setting does anything without the other."""

    min_utilization: float = 0
    delay_us: int = 0


@dataclass(frozen=True)
class Oldest:
    candidates: int = 0  # the slots of each instance; 0 for `max_batch_size`
    preferred_sizes: tuple[int, ...] = ()
    delay_us: int = 0


DEFAULT_IDLE_US = 1_000_000


@dataclass(frozen=True)
class SequenceBatching:
    strategy: Direct | Oldest = Direct()
    idle_us: int = DEFAULT_IDLE_US


@dataclass(frozen=True)
class EnsembleStep:
    model: str
    after: tuple[int, ...] = ()  # the steps whose outputs it reads, each once


SHARED_THREADS = 8  # that hear the answers of all ensembles' steps
LONGEST_BLOCK_US = 300_000_000  # at `max_inflight`, after which a step is offered anyway


@dataclass(frozen=True)
class Ensemble:
    steps: tuple[EnsembleStep, ...]  # in the config's order, which is that of offering
    max_inflight: int = 0

    @property
    def followers(self) -> tuple[tuple[int, ...], ...]:
        """For each step, those that come directly after it."""
        followers: list[list[int]] = [[] for _ in self.steps]
        for number, step in enumerate(self.steps):
            for earlier in step.after:
                followers[earlier].append(number)
        return tuple(map(tuple, followers))


def as_float32(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


@dataclass(frozen=True)
class ModelConfig:
    """It has at most one of `batching`, `sequences` and `ensemble`. An ensemble has no instances."""

    max_batch_size: int = 0
    instances: tuple[Instance, ...] = (Instance(),)
    batching: Batching | None = None
    variable_shape: bool = False  # an input whose shape must agree within a batch, and can differ
    device_blocking: bool = False  # one thread serves all the instances on a GPU
    sequences: SequenceBatching | None = None
    ensemble: Ensemble | None = None
    # These two decide only which thread offers an ensemble's next step.
    preserve_ordering: bool = False
    decoupled: bool = False

    @property
    def delay_us(self) -> int:
        """How long a request may be held back for a fuller batch."""
        if self.sequences:
            strategy = self.sequences.strategy
            return strategy.delay_us if isinstance(strategy, Oldest) or strategy.min_utilization else 0
        return self.batching.delay_us if self.batching else 0

    @property
    def preferred_sizes(self) -> tuple[int, ...]:
        batching = self.sequences.strategy if self.sequences else self.batching
        if isinstance(batching, Batching | Oldest) and batching.preferred_sizes:
            return tuple(sorted(set(batching.preferred_sizes)))
        return (self.max_batch_size,) if self.max_batch_size else ()

    @property
    def tells_shapes_apart(self) -> bool:
        """An ensemble passes a request's shape on to its steps."""
        return self.variable_shape or self.ensemble is not None

    @property
    def slots_per_instance(self) -> int:
        if self.sequences is None:
            return 0
        strategy = self.sequences.strategy
        return (
            strategy.candidates
            if isinstance(strategy, Oldest) and strategy.candidates > 0
            else max(1, self.max_batch_size)
        )

    @property
    def ready_slots_wanted(self) -> int:
        """How many slots with a request make Direct leave before its delay ends. Triton divides in 32 bits."""
        strategy, slots = self.sequences and self.sequences.strategy, self.slots_per_instance
        if not isinstance(strategy, Direct):
            return 1
        wanted = as_float32(strategy.min_utilization)
        return next((ready for ready in range(1, slots) if as_float32(ready / slots) >= wanted), slots)


@dataclass(frozen=True)
class ResourceLimit:
    """One `--rate-limit-resource`. With no device it holds for each."""

    name: str
    count: int
    device: int | None = None


@dataclass(frozen=True)
class ServerConfig:
    limiter_on: bool = False
    limits: tuple[ResourceLimit, ...] = ()

    @property
    def args(self) -> tuple[str, ...]:
        """The same, as Triton's flags."""
        limits = (
            f"--rate-limit-resource={limit.name}:{limit.count}" + ("" if limit.device is None else f":{limit.device}")
            for limit in self.limits
        )
        return (*(["--rate-limit=execution_count"] if self.limiter_on else []), *limits)

    def total(self, pool: Pool, largest_need: int) -> int:
        """The size of a pool. Once any resource is listed, an unlisted one has none."""
        if not self.limits:
            return largest_need
        name, device = pool
        listed = (x.count for x in self.limits if x.name == name and (device is None or x.device in (None, device)))
        return max(listed, default=0)


@dataclass(frozen=True)
class System:
    """One server with its models. An execution calls each of its model's callees in order, and waits."""

    models: Mapping[str, ModelConfig]
    calls: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    server: ServerConfig = ServerConfig()

    def reached_from(self, name: str) -> list[str]:
        """The model, and those that its steps and calls lead to."""
        found = {name: None}
        waiting = [name]
        while waiting:
            model = waiting.pop()
            ensemble = self.models[model].ensemble
            for each in (*(step.model for step in (ensemble.steps if ensemble else ())), *self.calls.get(model, ())):
                if each not in found:
                    found[each] = None
                    waiting.append(each)
        return list(found)

    def step_models(self, name: str) -> list[str]:
        """The models that run an ensemble's steps, those of nested ensembles included."""
        return [each for each in System(self.models).reached_from(name) if not self.models[each].ensemble]

    def takes_sequences(self, name: str) -> bool:
        """Whether the id of a request to this model comes to a sequence batcher."""
        return any(self.models[each].sequences for each in self.reached_from(name))

    def totals(self) -> dict[Pool, int]:
        largest: dict[Pool, int] = {}
        for model in self.models.values():
            for instance in dict.fromkeys(model.instances):
                for pool, count in instance.needs.items():
                    largest[pool] = max(largest.get(pool, 0), count)
        return {pool: self.server.total(pool, need) for pool, need in largest.items()}
