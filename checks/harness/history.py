"""What has happened to each request, as heard from outside the scheduler."""

from collections.abc import Iterable
from typing import Annotated

from stallproof.impl.context import Inference, Observer, Thread
from stallproof.spec.inputs.scenario import Outcome
from stallproof.spec.situations import Situation
from stallproof.spec.state_marks import Forgotten, Unordered


class History(Observer):
    seen: Annotated[set[Situation], Forgotten("it gathers what all the runs of a search met")]
    running: Annotated[dict[Thread, tuple[Inference, ...]], Unordered("it is only looked up")]

    def __init__(self, models: Iterable[str]) -> None:
        self.seen = set()
        self.waiting: dict[str, list[Inference]] = {model: [] for model in models}  # in the order of arrival
        self.running = {}

    def met(self, situation: Situation) -> None:
        self.seen.add(situation)

    def arrived(self, model: str, request: Inference) -> None:
        self.waiting[model].append(request)

    def started(self, thread: Thread, requests: list[Inference]) -> None:
        self.waiting[thread.model_name] = [each for each in self.waiting[thread.model_name] if each not in requests]
        self.running[thread] = tuple(requests)

    def finished(self, thread: Thread) -> None:
        self.running.pop(thread, None)

    def answered(self, request: Inference, outcome: Outcome) -> None:
        for waiting in self.waiting.values():
            if request in waiting:
                waiting.remove(request)
