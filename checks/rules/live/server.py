"""The facts that the live rules are written on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

from stallproof.checks.rules.live.activity import Activity
from stallproof.spec.inputs.deployment import Repository
from stallproof.spec.results.findings import Finding
from stallproof.spec.results.live import LiveFinding
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import System


@dataclass(frozen=True, eq=False)
class LiveServer:
    repository: Repository  # with the limiter on if the flags are not known and a model has resources
    behaviour: Behaviour
    flags_known: bool
    without_code: frozenset[str]  # Python models whose calls are not known, since their files were not given
    activities: Sequence[Activity]  # those that can be judged: each has a queue and a gauge, and one config throughout
    latent: Sequence[Finding]  # what `check`'s rules find, with the limiter in any state that it may be in

    def latent_finding(self, rule: str, model: str) -> Finding | None:
        return next((each for each in self.latent if each.rule == rule and model in each.models), None)

    @cached_property
    def system(self) -> System:
        """For the reference scheduler. An ensemble stands for its steps, and sequences are left out."""
        models = {each.key.name: replace(each.config, sequences=None) for each in self.activities}
        calls = {name: tuple(each for each in self._held_callees(name) if each in models) for name in models}
        return System(models, {name: callees for name, callees in calls.items() if callees}, self.repository.server)

    def _held_callees(self, name: str) -> Iterator[str]:
        models = self.repository.models
        held = (call.callee for calls in models[name].calls.values() for call in calls if call.holds is not False)
        reached = list(dict.fromkeys(callee for callee in held if callee and callee in models))
        for callee in reached:
            steps = models[callee].steps
            if steps is None:
                yield callee
            reached += [step.model for step in steps or () if step.model in models and step.model not in reached]

    @cached_property
    def holders(self) -> list[Activity]:
        """The models that can keep others waiting in the limiter, whose one line all models share.

        They use a resource that a model with pending requests needs.
        """
        if not self.repository.server.limiter_on:
            return []
        wanted = {name for each in self.activities if any(each.pending) for name in each.resources}
        return [each for each in self.activities if each.resources & wanted]

    def admitted(self, activity: Activity) -> int:
        """How many of the model's instances its resources let run at once, with every other model idle."""
        free, count = self.system.totals(), 0
        for instance in activity.config.instances:
            if all(need <= free[pool] for pool, need in instance.needs.items()):
                free |= {pool: free[pool] - need for pool, need in instance.needs.items()}
                count += 1
        return min(count, activity.threads)


def live(finding: Finding, about: Sequence[Activity], cause: str | None = None) -> LiveFinding:
    given = {each.name: getattr(finding, each.name) for each in fields(finding)}
    given["subject"] = f"version {about[0].key.version}"
    return LiveFinding(**given, cause=cause, evidence=about[0].evidence(), about=tuple(each.key for each in about))
