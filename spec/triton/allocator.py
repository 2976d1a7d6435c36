"""What an allocator is given, and what it may say of itself. `stallproof` exports the public names."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from stallproof.spec.snapshot import Needs
from stallproof.spec.triton.config import Pool


class StagedInstance(Protocol):
    @property
    def name(self) -> str:
        """`MODEL/N`."""

    @property
    def rank(self) -> int:
        """Executions times priority. The lowest is the best."""

    @property
    def needs(self) -> Needs:
        """Pairs of ((resource name, device or None), count)."""

    @property
    def headroom(self) -> Needs:
        """What its calls may need: in each pool, the largest need plus headroom among its model's callees."""

    @property
    def awaited(self) -> bool:
        """Whether its payload, or anything still queued for its model, is a call from a running execution."""


class Resources(Protocol):
    @property
    def memory(self) -> dict[Any, Any]:
        """The allocator's own state, empty at first. A search saves and restores it."""

    def fits(self, instance: StagedInstance) -> bool:
        """Whether all that the instance needs is free now."""

    def is_safe(self, instance: StagedInstance) -> bool:
        """Whether its need and its headroom, added up, are free now."""

    def free(self, pool: Pool) -> int:
        """How much of the pool no instance holds."""

    def grant(self, instance: StagedInstance) -> None:
        """Lets the instance run, and takes its need. It does not test whether the instance fits."""


# Called after each staging and each release, with the staged instances, best first. There is at least one.
Allocator = Callable[[Sequence[StagedInstance], Resources], None]
_Declared = TypeVar("_Declared", bound=Allocator)


@dataclass(frozen=True)
class AllocatorTraits:
    trade_offs: tuple[str, ...] = ("no-starvation",)
    attempt_on_queued_call: bool = False
    cures_hold_and_wait: bool = False


def allocator(
    *, trade_offs: str | Iterable[str] = (), attempt_on_queued_call: bool = False, cures_hold_and_wait: bool = False
) -> Callable[[_Declared], _Declared]:
    """Declares what an allocator needs and promises.

    `trade_offs` are the properties that it breaks by design: `verify` shows them, and does not fail for them.
    `attempt_on_queued_call` has it called also when a call is queued and stages nothing, since that can make a staged
    instance awaited. `cures_hold_and_wait` has it judged also on systems whose callers hold what their callees need.
    """
    names = (trade_offs,) if isinstance(trade_offs, str) else tuple(trade_offs)

    def declare(policy: _Declared) -> _Declared:
        vars(policy)["traits"] = AllocatorTraits(names, attempt_on_queued_call, cures_hold_and_wait)
        return policy

    return declare


def traits_of(policy: Allocator) -> AllocatorTraits:
    traits = getattr(policy, "traits", None)
    return traits if isinstance(traits, AllocatorTraits) else AllocatorTraits()
