"""A cache that lasts as long as one run."""

from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class Memo:
    """Most GPU counts and most values of the unknowns give the same system, which is then searched only once."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}

    def once(self, function: Callable[Arguments, Answer], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Answer:
        """The function's answer, which is worked out only the first time that it gets these arguments."""
        key = (function, args, *kwargs.items())
        try:
            answer: Answer = self._answers[key]
        except KeyError:
            pass
        else:
            return answer
        answer = self._answers[key] = function(*args, **kwargs)
        return answer
