"""Keeps, for each unanswered request to an ensemble, what has become of each of its steps."""

from collections.abc import Mapping
from math import inf
from typing import Annotated

from stallproof.checks.harness.watches.watch import Judge, Watch
from stallproof.impl.context import Inference, Thread
from stallproof.impl.model import LoadedModel
from stallproof.spec import scheduler_happenings as seen
from stallproof.spec.inputs.scenario import Action, Outcome
from stallproof.spec.state_marks import Forgotten, Unordered
from stallproof.spec.triton.config import Ensemble
from stallproof.spec.triton.releases import Release

_WITHIN_A_STEP = Forgotten("it is put back at the end of every step")

_Steps = tuple[Outcome | None, ...]


class EnsembleWatch(Watch):
    steps: Annotated[dict[Inference, _Steps], Unordered("it is only looked up")]
    heard_of: Annotated[tuple[Inference, ...], _WITHIN_A_STEP]
    resuming: Annotated[bool, _WITHIN_A_STEP]
    gave_up: Annotated[bool, _WITHIN_A_STEP]

    def __init__(
        self, model: LoadedModel, models: Mapping[str, LoadedModel], watches: Mapping[str, Watch], judge: Judge
    ) -> None:
        assert model.config.ensemble
        self.name = model.name
        self.ensemble = model.config.ensemble
        self.context = model.context
        self.models = models
        self.watches = watches
        self.judge = judge
        self.at_caps = tuple(
            thread for each in models.values() if each.config.ensemble for thread in each.scheduler.threads
        )
        self.steps = {}
        self.heard_of, self.resuming, self.gave_up = (), False, False

    def before_step(self, thread: Thread, action: Action | None) -> None:
        """A thread that was blocked at some ensemble's cap goes on."""
        self.resuming = True
        own = self.models[self.name].scheduler.threads
        self.gave_up = any(thread is each and each.sleep_ends <= self.context.now for each in own)
        self.heard_of = tuple(self.steps)

    def arrived(self, model: str, request: Inference) -> None:
        if model == self.name:
            self._note(request, (None,) * len(self.ensemble.steps))
        elif request.step_of and (whole := request.step_of.request) in self.steps:
            step, config = request.step_of.step, self.models[model].config
            under_way = self._under_way(step) if self.ensemble.max_inflight else 0
            now = self.context.now
            self.judge(seen.Offering(*self._at(whole), step, request, model, config, now, under_way, self.gave_up))
            self._note_step(whole, step, Outcome.PENDING)

    def answered(self, model: str, request: Inference, outcome: Outcome) -> None:
        if model == self.name:
            self.judge(seen.EnsembleRest(*self._at(request), outcome))
            del self.steps[request]
        elif request.step_of and request.step_of.request in self.steps:
            self._note_step(request.step_of.request, request.step_of.step, outcome)

    def after_step(self, thread: Thread | None) -> None:
        for request in self.heard_of:
            if request in self.steps and not self.context.crashed:
                self.judge(seen.EnsembleRest(*self._at(request), None))
        if any(each.asleep and each.sleep_ends < inf for each in self.models[self.name].scheduler.threads):
            watches = (each for each in self.watches.values() if isinstance(each, EnsembleWatch))
            unoffered = sum(steps.count(None) for each in watches for steps in each.steps.values())
            under_way = [self._under_way(step) for step in range(len(self.ensemble.steps))]
            self.judge(seen.Blocking(self.name, self.ensemble, under_way, unoffered))
        self.heard_of, self.resuming, self.gave_up = (), False, False

    def _under_way(self, step: int) -> int:
        return sum(steps[step] is Outcome.PENDING for steps in self.steps.values())

    def _note(self, request: Inference, steps: _Steps) -> None:
        self.steps[request] = steps
        if request not in self.heard_of:
            self.heard_of += (request,)

    def _note_step(self, request: Inference, step: int, outcome: Outcome) -> None:
        steps = self.steps[request]
        self._note(request, (*steps[:step], outcome, *steps[step + 1 :]))

    def _at(self, request: Inference) -> tuple[str, Ensemble, Release, Inference, _Steps, bool]:
        blocking = self.resuming or any(thread.sleep_ends < inf for thread in self.at_caps)
        return self.name, self.ensemble, self.context.release, request, self.steps[request], blocking
