"""What has happened to each request and each model, as heard from outside the scheduler."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, TypeVar

from stallproof.impl.context import Inference, Observer, Thread
from stallproof.impl.scheduler import Scheduler
from stallproof.spec.events import Event
from stallproof.spec.inputs.scenario import Action, Outcome, Reload, Request
from stallproof.spec.situations import Situation
from stallproof.spec.state_marks import Forgotten, Unordered
from stallproof.spec.triton.config import Instance, Pool

Key = TypeVar("Key")

_LOOKED_UP = Unordered("it is only looked up")


class History(Observer):
    seen: Annotated[set[Situation], Forgotten("it gathers what all the runs of a search met")]
    waiting: Annotated[dict[str, tuple[Inference, ...]], _LOOKED_UP]  # by model, in the order of arrival
    running: Annotated[dict[Thread, tuple[Inference, ...]], _LOOKED_UP]

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.reloads: tuple[tuple[str, tuple[Instance, ...]], ...] = ()
        self.first_totals = tuple(scheduler.system.totals().items())
        self.seen = set()
        self.waiting = {}
        self.running = {}

    def unanswered(self) -> Iterator[Inference]:
        for requests in (*self.waiting.values(), *self.running.values()):
            yield from requests

    def totals(self) -> dict[Pool, int]:
        """As the configuration has them, for the instances that there are now."""
        if not self.reloads:
            return dict(self.first_totals)
        models = self.scheduler.models.items()
        return self._totals_with({name: [each.config for each in model.queues.instances] for name, model in models})

    def capacity(self) -> dict[Pool, int]:
        """The largest totals so far: a reload can shrink a pool under those who hold it."""
        if not self.reloads:
            return dict(self.first_totals)
        ever = {name: list(config.instances) for name, config in self.scheduler.system.models.items()}
        for name, instances in self.reloads:
            ever[name] += instances
        return self._totals_with(ever)

    def _totals_with(self, instances: dict[str, list[Instance]]) -> dict[Pool, int]:
        system = self.scheduler.system
        models = {name: replace(config, instances=tuple(instances[name])) for name, config in system.models.items()}
        return replace(system, models=models).totals()

    # Drivers act through these.

    def send(self, request: Request) -> Event:
        return self.scheduler.send(request)

    def reload(self, reload: Reload) -> Event:
        self.reloads += ((reload.model, reload.instances),)
        self.met(Situation.RELOAD)
        return self.scheduler.reload(reload)

    def step(self, thread: Thread, action: Action | None) -> Event:
        return thread.step()

    # What it hears

    def met(self, situation: Situation) -> None:
        self.seen.add(situation)

    def arrived(self, model: str, request: Inference) -> None:
        self.waiting[model] = (*self.waiting.get(model, ()), request)

    def started(self, thread: Thread, requests: list[Inference]) -> None:
        _strike(self.waiting, thread.model_name, requests)
        self.running[thread] = tuple(requests)

    def answered(self, request: Inference, outcome: Outcome) -> None:
        self.strike(request)

    def strike(self, request: Inference) -> Thread | str | None:
        """Takes the request off the books. It gives the thread that ran it, or the model at which it waited."""
        for thread, requests in self.running.items():
            if request in requests:
                _strike(self.running, thread, [request])
                return thread
        for model, requests in self.waiting.items():
            if request in requests:
                _strike(self.waiting, model, [request])
                return model
        return None


def _strike(books: dict[Key, tuple[Inference, ...]], key: Key, struck: list[Inference]) -> None:
    if rest := tuple([request for request in books.pop(key, ()) if request not in struck]):
        books[key] = rest
