"""What the witness tells the watch of one model."""

from collections.abc import Callable

from stallproof.impl.context import Inference, Thread
from stallproof.spec.happenings import Happening
from stallproof.spec.inputs.scenario import Action, Outcome

Judge = Callable[[Happening], None]


class Watch:
    def before_step(self, thread: Thread, action: Action | None) -> None:
        """Of one of the model's threads."""

    def arrived(self, model: str, request: Inference) -> None:
        """A request to the model, or one of its steps."""

    def started(self, thread: Thread, requests: list[Inference]) -> None: ...

    def finished(self, thread: Thread) -> None: ...

    def answered(self, model: str, request: Inference, outcome: Outcome) -> None:
        """A request to the model, or one of its steps."""

    def after_step(self, thread: Thread | None) -> None:
        """Of any step in which it heard something. `thread` is None for a client."""
