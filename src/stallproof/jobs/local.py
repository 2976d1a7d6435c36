"""Jobs on processes of this machine."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager

from stallproof.jobs.executor import Executor
from stallproof.jobs.pool import RetryingExecutor
from stallproof.jobs.process import ChildProcesses, reply_of
from stallproof.spec.errors import InputError

# A spawned child would run the caller's script again, and look for modules in the user's working directory.
START_METHOD = "fork" if "fork" in multiprocessing.get_all_start_methods() else "spawn"


@contextmanager
def local_processes(count: int) -> Iterator[Executor]:
    children = ChildProcesses(count, START_METHOD)
    try:
        yield RetryingExecutor(lambda: _LocalJobs(children), count)
    finally:
        children.stop()


class _LocalJobs:
    def __init__(self, children: ChildProcesses) -> None:
        self._children = children
        self._index_of: dict[Future[bytes], int] = {}

    def start(self, index: int, job: bytes) -> None:
        try:
            self._index_of[self._children.submit(job)] = index
        except RuntimeError as error:  # the pool could not start a process, or lost them all
            raise InputError(f"cannot run worker processes: {error.__cause__ or error}. Lower --jobs.") from error

    def wait(self) -> tuple[int, bytes | None]:
        ended = wait(self._index_of, return_when=FIRST_COMPLETED).done.pop()
        return self._index_of.pop(ended), reply_of(ended)

    def close(self) -> None:
        for future in self._index_of:
            future.cancel()
