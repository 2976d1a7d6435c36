"""A child process that runs pickled jobs, one at a time: both ends of its pipe.

The standard library's pools cannot stop a running job, and lose every job when one worker dies.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NamedTuple

_LENGTH_BYTES = 8


class Outcome(NamedTuple):
    result: Any = None
    error: BaseException | None = None


def pack(function: Callable[[Any], object], item: object) -> bytes:
    return pickle.dumps((function, item))


def unpack(reply: bytes) -> Outcome:
    return Outcome(*pickle.loads(reply))


class Worker:
    def __init__(self, directory: str | None = None) -> None:
        self._process = subprocess.Popen(
            # -P: a user's `queue.py` in the working directory must not be imported.
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=directory,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(entry for entry in sys.path if entry)},
            start_new_session=True,  # Ctrl-C reaches the parent alone, which then stops us
        )

    def run(self, job: bytes) -> bytes | None:
        """The reply to a packed job, or None if the process dies or is stopped first."""
        assert self._process.stdin and self._process.stdout
        try:
            _send(self._process.stdin, job)
            return _receive(self._process.stdout)
        except (OSError, ValueError):  # a broken pipe, or one that `stop` has closed
            return None

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            assert pipe
            with suppress(OSError):
                pipe.close()


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a job prints must not end up among the replies
    jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(0), "rb"), jobs), daemon=True).start()
    try:
        while True:
            _send(replies, _answer(jobs.get()))
    except BrokenPipeError:
        os._exit(0)


def _listen(pipe: IO[bytes], jobs: queue.SimpleQueue[bytes]) -> None:
    while (job := _receive(pipe)) is not None:
        jobs.put(job)
    os._exit(0)  # the parent is gone, however it went, so even a running job is of no use


def _answer(job: bytes) -> bytes:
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


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(_LENGTH_BYTES) + message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes | None:
    header = pipe.read(_LENGTH_BYTES)
    if len(header) < _LENGTH_BYTES:
        return None
    length = int.from_bytes(header)
    message = pipe.read(length)
    return message if len(message) == length else None
