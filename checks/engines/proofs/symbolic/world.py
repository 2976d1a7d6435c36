"""What a theorem tells the interpreter: which fields it models, and what always holds of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

from stallproof.checks.engines.proofs.symbolic.execution import Lookup, SymbolicRun
from stallproof.checks.engines.proofs.symbolic.logic import Term
from stallproof.checks.engines.proofs.symbolic.values import Members, Value

LoopInvariant = Callable[[Lookup], Term]  # given a test for the members that the loop has visited


@dataclass(frozen=True)
class ModelledField:
    """Both functions take the identity of the field's object. With no `write`, only a constructor may set it."""

    read: Callable[[Term], Value]
    write: Callable[[Term, Value], None] | None = None


class World:
    """The state that a theorem speaks of. A field that it does not list holds `ANYTHING`."""

    claim: str  # the invariant, in words
    fields: Mapping[type, Mapping[str, ModelledField]]
    # The fields that start as 0, None or empty, each with the changes to its container that the theorem ignores.
    state: ClassVar[Mapping[str, tuple[str, ...]]]
    containers: ClassVar[tuple[str, ...]]  # those among them that can be changed in place
    configured: ClassVar[tuple[str, ...]] = ()  # arbitrary, and set from the configuration between steps
    configurers: ClassVar[tuple[str, ...]] = ()  # the functions that do so, and that pick the values
    not_entered: ClassVar[tuple[str, ...]] = ()  # methods that only lead to other steps, by qualified name

    def __init__(self) -> None:
        self.execution = SymbolicRun()

    def invariant(self) -> Term:
        raise NotImplementedError

    def loop_invariant(self, members: Members | None) -> LoopInvariant:
        """For a loop that starts now and changes the state. `members` is what it visits, if that is known."""
        invariant = self.invariant
        return lambda _: invariant()

    def other_steps(self, source: str) -> None:
        """Code that the proof does not enter may take any number of steps, and each of them keeps the invariant."""
        self.execution.require(f"before {source} {self.claim}", self.invariant())
        for table in self.execution.tables:
            table.forget()
        self.execution.know(self.invariant())
