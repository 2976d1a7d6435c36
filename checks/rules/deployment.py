"""The facts that `check`'s rules are written on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from stallproof.checks.rules.memo import Answer, Memo
from stallproof.spec.inputs.deployment import Model, Repository
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import System
from stallproof.spec.triton.releases import Release, ReleaseTrait, releases_from


@dataclass(frozen=True, eq=False)
class Deployment:
    """One server's models, on one release.

    A rule cannot read the release. It asks for a trait, or for the behaviour under which to run a system, and each
    answer is noted in `consulted`. What it finds then holds on every release that would give the same answers.
    """

    repository: Repository
    patches: frozenset[Patch]
    _release: Release
    memo: Memo = field(default_factory=Memo)
    consulted: dict[ReleaseTrait, bool] = field(default_factory=dict)
    _derived: dict[object, Any] = field(default_factory=dict)

    def models(self) -> Iterator[Model]:
        """Those asked about, and those that their calls and steps lead to."""
        return (self.repository.models[name] for name in sorted(self.repository.reached))

    def derived(self, function: Callable[[Repository], Answer]) -> Answer:
        """A fact about the whole repository, worked out once for all the models and rules that need it."""
        if function not in self._derived:
            self._derived[function] = function(self.repository)
        answer: Answer = self._derived[function]
        return answer

    def has(self, trait: ReleaseTrait) -> bool:
        return self.consulted.setdefault(trait, trait.is_in(self._release))

    def behaviour_for(self, system: System) -> Behaviour:
        """Names the oldest release that schedules this system alike, so that such releases share one search."""
        answers = [(trait, self.has(trait)) for trait in _traits_bearing_on(system)]
        candidates = self.derived(_releases_from_oldest)
        oldest = next(each for each in candidates if all(trait.is_in(each) == has for trait, has in answers))
        return Behaviour(self.patches, oldest)

    def on(self, release: Release) -> "Deployment":
        return replace(self, _release=release, consulted={})

    def with_repository(self, repository: Repository) -> "Deployment":
        """For a rule that asks what a change to the deployment would bring."""
        return replace(self, repository=repository, _derived={})


def _releases_from_oldest(repository: Repository) -> tuple[Release, ...]:
    return releases_from(repository.releases[0])


def _traits_bearing_on(system: System) -> Iterator[ReleaseTrait]:
    """Those that the reference scheduler can act on in a run of this system."""
    if any(config.batching for config in system.models.values()):
        yield from (ReleaseTrait.CONSUMER_GATE, ReleaseTrait.TIMEOUT_SWEEP)
    # With the limiter on nothing merges, and only a batcher that does not prefetch reads the count.
    gated = (config.batching.prefetch_blockers for config in system.models.values() if config.batching)
    if not system.server.limiter_on and any(gated):
        yield ReleaseTrait.CONSUMER_LEAK
    ensembles = [config.ensemble for config in system.models.values() if config.ensemble]
    if any(ensemble.max_inflight for ensemble in ensembles):
        yield ReleaseTrait.SHARED_INFLIGHT_CAP
    steps = (system.models[step.model] for ensemble in ensembles for step in ensemble.steps)
    if any(step.sequences or (step.batching and step.batching.prefetch_blockers) for step in steps):
        yield from (ReleaseTrait.ENSEMBLE_HANG, ReleaseTrait.ENSEMBLE_CRASH)  # only such a step can go wrong
