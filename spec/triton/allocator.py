"""What an allocator is given. These three names are public."""

from collections.abc import Callable, Sequence
from typing import Protocol

from stallproof.spec.snapshot import Needs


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


class Resources(Protocol):
    def fits(self, instance: StagedInstance) -> bool:
        """Whether all that the instance needs is free now."""

    def grant(self, instance: StagedInstance) -> None:
        """Lets the instance run. It does not test whether the instance fits."""


# Called after each staging and each release, with the staged instances, best first. There is at least one.
Allocator = Callable[[Sequence[StagedInstance], Resources], None]
