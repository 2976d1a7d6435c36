"""Child processes that run pickled jobs.

The pool is Pebble's: the standard library's cannot stop a running job, and loses every job when one process dies.
"""

import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from pebble import ProcessPool


class JobResult(NamedTuple):
    value: Any = None
    error: BaseException | None = None


def pack(function: Callable[[Any], object], item: object) -> bytes:
    return pickle.dumps((function, item))


def unpack(reply: bytes) -> JobResult:
    return JobResult(*pickle.loads(reply))


class ChildProcesses:
    """They start with the first job, and serve later ones with their libraries already imported."""

    def __init__(self, count: int, start_method: str, directory: str = os.curdir) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self._pool = ProcessPool(count, initializer=_prepare_child, initargs=(directory,), context=context)

    def submit(self, job: bytes) -> Future[bytes]:
        """The future fails only if the job's process dies. Cancelling it ends that process."""
        return self._pool.schedule(_reply_to, args=(job,))

    def stop(self) -> None:
        self._pool.stop()  # type: ignore[no-untyped-call]
        self._pool.join()


def reply_of(ended: Future[bytes]) -> bytes | None:
    """None if the job's process died."""
    return None if ended.exception() else ended.result()


def _prepare_child(directory: str) -> None:
    os.chdir(directory)
    os.dup2(2, 1)  # what a job prints must not end up in the report
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a handler in Python would wait for the solver to return
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(0)


def _reply_to(job: bytes) -> bytes:
    try:
        function, item = pickle.loads(job)
        return pickle.dumps((function(item), None))
    except BaseException as error:
        origin = f"Raised in a worker:\n{traceback.format_exc()}"
        error.add_note(origin)
        try:
            reply = pickle.dumps((None, error))
            unpack(reply)
        except Exception:  # not every exception survives pickling
            return pickle.dumps((None, RuntimeError(origin)))
        return reply
