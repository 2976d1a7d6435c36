"""What a bench is made of."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Flag, auto

from stallproof.checks.harness.durations import durations_us
from stallproof.checks.harness.stepped import TICK_US, Resize, Send
from stallproof.spec.properties import Property, Situation, Trait, judged_with
from stallproof.spec.protocols.consumers import Consumers
from stallproof.spec.protocols.grants import Grants
from stallproof.spec.protocols.wakeups import Wakeups
from stallproof.spec.triton.config import System

DEFAULT_INSTANCES = 4
DELAY_US = 2_000  # less than a tick
TIMEOUT_US = TICK_US + 99_000  # between one tick and two


class Reduction(Flag):
    NONE = 0
    SYMMETRY = auto()  # a model's instances are interchangeable
    LOCAL_STEPS = auto()  # steps that commute with all others, and that no property sees, are taken at once
    TIMERS_AT_ONCE = auto()  # a batcher whose timer has ended wakes at once, and may be late for its next step instead
    FREE_WAKE_UPS = auto()  # the batcher may wake at any time, which only adds runs, so wake-ups need no order


@dataclass(frozen=True)
class Bench:
    """A small system and the traffic that it may get. It judges every property whose needs its traits meet."""

    title: str  # the system and the kinds of request, in a user's words
    system: System
    sends: tuple[Send, ...]  # clients send any of these, at any moment
    reductions: Reduction = Reduction.NONE
    requests: int | None = None  # in all; None for unlimited traffic
    reaches: tuple[Situation, ...] = ()  # a pass counts only if the search met every one
    reloads: tuple[Resize, ...] = ()  # each is made once, in this order, at any moment
    in_order: bool = False  # each of `sends` is sent once, in this order
    backlog: int = 0  # under unlimited traffic: the most requests that wait in one model's queue
    rank_spread: int | None = None  # under unlimited traffic: how far apart the limiter's ranks may be
    spaced: bool = False  # a tick follows each request, and there are no others
    own_ticks: bool = False  # time moves by the system's own delays and timeouts, which need not suit a tick
    refines: type[Consumers | Wakeups | Grants] | None = None  # each of its steps must be one of this protocol's

    @property
    def about(self) -> str:
        if self.requests is None:
            return self.title
        return f"{self.title}: {self.requests} request{'' if self.requests == 1 else 's'}"

    @property
    def properties(self) -> tuple[Property, ...]:
        traits = {
            Trait.BATCHER: any(config.batching or config.sequences for config in self.system.models.values()),
            Trait.SEQUENCES: any(config.sequences for config in self.system.models.values()),
            Trait.ENSEMBLES: any(config.ensemble for config in self.system.models.values()),
            Trait.LIMITER: self.system.server.limiter_on,
            Trait.TRUE_WAKE_UPS: Reduction.FREE_WAKE_UPS not in self.reductions,
            Trait.ENDLESS_TRAFFIC: self.requests is None,
        }
        return judged_with(Trait(sum(trait.value for trait, has in traits.items() if has)))

    @property
    def durations_us(self) -> list[int]:
        """Its delays and timeouts, shortest first. No step tells apart times that are older than the last."""
        return sorted({*durations_us(self.system), *(send.timeout_us for send in self.sends)} - {0})

    def unreduced(self, keeping: Reduction = Reduction.NONE) -> "Bench":
        return replace(self, reductions=self.reductions & keeping)


@dataclass(frozen=True)
class BenchFamily:
    benches: Callable[[int], Iterable[Bench]]  # given `--instances`
