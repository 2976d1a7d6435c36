"""Passes what the witness hears on to the watches that it concerns."""

from collections.abc import Iterator
from typing import Annotated

from stallproof.checks.harness.watches.ensembles import EnsembleWatch
from stallproof.checks.harness.watches.sequences import SequenceWatch
from stallproof.checks.harness.watches.watch import Judge, Watch
from stallproof.impl.context import Inference, Thread
from stallproof.impl.scheduler import Scheduler
from stallproof.spec.inputs.scenario import Action, Outcome
from stallproof.spec.state_marks import Forgotten


class AllWatches(Watch):
    told: Annotated[list[Watch], Forgotten("it is emptied in every step")]

    def __init__(self, scheduler: Scheduler, judge: Judge) -> None:
        self.by_model: dict[str, Watch] = {}
        for name, model in scheduler.models.items():
            if model.config.sequences:
                self.by_model[name] = SequenceWatch(model, judge)
            elif model.config.ensemble:
                self.by_model[name] = EnsembleWatch(model, scheduler.models, self.by_model, judge)
        self.ensembles = tuple(name for name, model in scheduler.models.items() if model.config.ensemble)
        self.told = []

    def before_step(self, thread: Thread, action: Action | None) -> None:
        # The threads that ensembles share may go on to work for any of them.
        for model in self.ensembles if thread.model_name in self.ensembles else (thread.model_name,):
            for watch in self._concerned(model):
                watch.before_step(thread, action)

    def arrived(self, model: str, request: Inference) -> None:
        for watch in self._concerned(model, request):
            watch.arrived(model, request)

    def started(self, thread: Thread, requests: list[Inference]) -> None:
        for watch in self._concerned(thread.model_name):
            watch.started(thread, requests)

    def finished(self, thread: Thread) -> None:
        for watch in self._concerned(thread.model_name):
            watch.finished(thread)

    def answered(self, model: str, request: Inference, outcome: Outcome) -> None:
        for watch in self._concerned(model, request):
            watch.answered(model, request, outcome)

    def after_step(self, thread: Thread | None) -> None:
        while self.told:
            self.told.pop().after_step(thread)

    def _concerned(self, model: str, request: Inference | None = None) -> Iterator[Watch]:
        names = (model, request.step_of.ensemble.name) if request and request.step_of else (model,)
        for watch in filter(None, map(self.by_model.get, names)):
            if watch not in self.told:
                self.told.append(watch)
            yield watch
