"""Independent jobs behind one interface, wherever they run."""

from collections.abc import Callable, Generator, Iterable
from typing import Protocol, TypeVar

from stallproof.jobs.progress import progress

T = TypeVar("T")
R = TypeVar("R")


class Executor(Protocol):
    def map(self, function: Callable[[T], R], items: Iterable[T], label: str) -> Generator[tuple[int, R], None, None]:
        """Yields each item's index and result as its job ends. `label` captions the progress bar.

        `function` stands at the top level of a module, and items and results can be pickled. A job may run twice,
        so it has no side effects. If jobs raise, the caller gets the error of the earliest item. Closing the
        iterator, or Ctrl-C, stops the jobs that still run.
        """


class InProcess:
    """Runs the jobs here, in order."""

    def map(self, function: Callable[[T], R], items: Iterable[T], label: str) -> Generator[tuple[int, R], None, None]:
        listed = list(items)
        with progress(label, len(listed)) as advance:
            for index, item in enumerate(listed):
                result = function(item)
                advance()
                yield index, result
