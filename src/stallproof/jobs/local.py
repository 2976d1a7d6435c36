"""Jobs on processes of this machine."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from stallproof.jobs.executor import Executor
from stallproof.jobs.pool import Pool
from stallproof.jobs.process import Worker
from stallproof.spec.errors import InputError


@contextmanager
def local_processes(count: int) -> Iterator[Executor]:
    """Up to `count` processes, each started when a job first needs it."""
    crew = _Crew()
    try:
        yield Pool(lambda: _LocalBatch(crew), count)
    finally:
        for worker in list(crew.everyone):
            crew.dismiss(worker)


class _Crew:
    """Workers outlive one `map`, so that they import their libraries once."""

    def __init__(self) -> None:
        self.everyone: set[Worker] = set()
        self.idle: list[Worker] = []

    def take(self) -> Worker:
        if self.idle:
            return self.idle.pop()
        try:
            worker = Worker()
        except OSError as error:
            raise InputError(f"cannot start a worker process: {error.strerror}. Lower --jobs.") from error
        self.everyone.add(worker)
        return worker

    def dismiss(self, worker: Worker) -> None:
        worker.stop()
        self.everyone.discard(worker)


class _LocalBatch:
    def __init__(self, crew: _Crew) -> None:
        self._crew = crew
        self._busy: dict[int, Worker] = {}
        self._ended: queue.SimpleQueue[tuple[int, bytes | None]] = queue.SimpleQueue()

    def start(self, index: int, job: bytes) -> None:
        worker = self._busy[index] = self._crew.take()
        threading.Thread(target=lambda: self._ended.put((index, worker.run(job))), daemon=True).start()

    def wait(self) -> tuple[int, bytes | None]:
        index, reply = self._ended.get()
        worker = self._busy.pop(index)
        if reply is None:
            self._crew.dismiss(worker)
        else:
            self._crew.idle.append(worker)
        return index, reply

    def close(self) -> None:
        for worker in self._busy.values():
            self._crew.dismiss(worker)
