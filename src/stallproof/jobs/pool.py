"""Spreading jobs over workers that may die, so that the caller cannot tell how many there were."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import Protocol

from stallproof.jobs.executor import R, T
from stallproof.jobs.process import pack, unpack
from stallproof.jobs.progress import progress
from stallproof.spec.errors import InputError

MAX_ATTEMPTS = 4


class RunningJobs(Protocol):
    """The jobs of one `map` that are with the workers."""

    def start(self, index: int, job: bytes) -> None: ...

    def wait(self) -> tuple[int, bytes | None]:
        """The next job to end, with its reply, or with None if its worker was lost."""

    def close(self) -> None:
        """Stops the jobs that still run."""


class RetryingExecutor:
    """Keeps up to `width` jobs with its workers, and starts a job again if its worker is lost."""

    def __init__(self, new_jobs: Callable[[], RunningJobs], width: int) -> None:
        self._new_jobs = new_jobs
        self._width = width

    def map(self, function: Callable[[T], R], items: Iterable[T], label: str) -> Generator[tuple[int, R], None, None]:
        listed = list(items)
        waiting = deque(range(len(listed)))
        running: set[int] = set()
        losses: Counter[int] = Counter()
        # After an error the earlier items still finish: the one raised is the one that a single process would meet.
        failed_at = len(listed)
        failure: BaseException | None = None
        with progress(label, len(listed)) as advance, closing(self._new_jobs()) as jobs:
            while True:
                while waiting and waiting[0] < failed_at and len(running) < self._width:
                    index = waiting.popleft()
                    jobs.start(index, pack(function, listed[index]))
                    running.add(index)
                if not any(index < failed_at for index in running):
                    break
                index, reply = jobs.wait()
                running.remove(index)
                if index > failed_at:
                    continue
                if reply is None:
                    losses[index] += 1
                    if losses[index] < MAX_ATTEMPTS:
                        waiting.appendleft(index)
                    else:
                        failed_at, failure = index, _kills_its_workers(label, index, len(listed))
                    continue
                result, error = unpack(reply)
                if error is None:
                    advance()
                    yield index, result
                else:
                    failed_at, failure = index, error
        if failure is not None:
            raise failure


def _kills_its_workers(label: str, index: int, total: int) -> InputError:
    return InputError(
        f"job {index + 1} of {total} ({label}) lost its worker {MAX_ATTEMPTS} times. It may need more memory than "
        "a worker has: use fewer workers, or run without --jobs and --scheduler to see how it fails."
    )
