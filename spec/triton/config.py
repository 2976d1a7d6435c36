"""The scheduling configuration of a server and its models, with every default filled in."""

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
class ModelConfig:
    max_batch_size: int = 0
    instances: tuple[Instance, ...] = (Instance(),)
    batching: Batching | None = None
    variable_shape: bool = False  # an input whose shape must agree within a batch, and can differ
    device_blocking: bool = False  # one thread serves all the instances on a GPU

    @property
    def delay_us(self) -> int:
        """How long a request may be held back for a fuller batch."""
        return self.batching.delay_us if self.batching else 0

    @property
    def preferred_sizes(self) -> tuple[int, ...]:
        if self.batching and self.batching.preferred_sizes:
            return tuple(sorted(set(self.batching.preferred_sizes)))
        return (self.max_batch_size,) if self.max_batch_size else ()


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

    def totals(self) -> dict[Pool, int]:
        largest: dict[Pool, int] = {}
        for model in self.models.values():
            for instance in dict.fromkeys(model.instances):
                for pool, count in instance.needs.items():
                    largest[pool] = max(largest.get(pool, 0), count)
        return {pool: self.server.total(pool, need) for pool, need in largest.items()}
