"""The facts that `check`'s rules are written on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from stallproof.checks.rules.memo import Answer, Memo
from stallproof.spec.inputs.deployment import Model, Repository
from stallproof.spec.triton.behaviour import Behaviour


@dataclass(frozen=True, eq=False)
class Deployment:
    """One server's models, on one Triton."""

    repository: Repository
    behaviour: Behaviour
    memo: Memo = field(default_factory=Memo)

    def models(self) -> Iterator[Model]:
        """Those asked about, and those that their calls and steps lead to."""
        return (self.repository.models[name] for name in sorted(self.repository.reached))

    def derived(self, function: Callable[["Deployment"], Answer]) -> Answer:
        """A fact about the whole deployment, worked out once for all the models and rules that need it."""
        return self.memo.once(function, self)
