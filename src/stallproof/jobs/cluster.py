"""Jobs on an existing Dask cluster."""

import logging
import queue
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stallproof.jobs.cluster_worker import fingerprint, other_stallproof, run_job
from stallproof.jobs.executor import Executor
from stallproof.jobs.pool import RetryingExecutor
from stallproof.spec.errors import InputError

CONNECT_SECONDS = 10.0
NO_WORKER_SECONDS = 30.0  # long enough for a lost worker to be restarted
POLL_SECONDS = 1.0
JOBS_PER_THREAD = 4  # keeps workers fed, and leaves some for those that join later


@contextmanager
def dask_cluster(address: str) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError as error:
        raise InputError('--scheduler needs Dask. In the stallproof checkout: pip install ".[dask]"') from error
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("--scheduler is empty. Give the scheduler's address, as tcp://HOST:PORT.")
    with _dask_silenced():
        connect: Any = distributed.Client
        try:
            client = connect(address, timeout=CONNECT_SECONDS, set_as_default=False, name="stallproof")
        except Exception as error:  # Dask has no one class for a bad address, a refusal and a failed handshake
            raise InputError(
                f"cannot reach a Dask scheduler at {address}: {_first_line(error)}. "
                "Check that it runs, and give its address as tcp://HOST:PORT."
            ) from error
        try:
            ours = fingerprint()
            with _scheduler_errors(address):
                threads = _check_workers(client, address, ours)
            yield RetryingExecutor(lambda: _DaskJobs(client, address, ours), JOBS_PER_THREAD * threads)
        finally:
            with suppress(OSError):
                client.close(timeout=CONNECT_SECONDS)


def _check_workers(client: Any, address: str, ours: str) -> int:
    """Refuses a cluster that cannot run our jobs, and counts its threads."""
    threads: dict[str, int] = client.nthreads()
    if not threads:
        raise InputError(f"the Dask cluster at {address} has no workers. Start one with: dask worker {address}")
    for worker, theirs in sorted(client.run(_by_name(fingerprint), on_error="return").items()):
        if isinstance(theirs, OSError):
            continue  # lost just now, which the others make up for
        if isinstance(theirs, BaseException):
            raise _cannot_run(f"the Dask worker at {worker}", theirs)
        if theirs != ours:
            raise other_stallproof(worker)
    return sum(threads.values())


def _by_name(function: Callable[..., object]) -> Callable[..., object]:
    """A stand-in that Dask pickles by value. The scheduler unpickles each task, and need not have stallproof."""
    target = f"{function.__module__}:{function.__name__}"

    def stallproof(*args: object) -> object:
        from pkgutil import resolve_name

        return resolve_name(target)(*args)

    return stallproof


class _DaskJobs:
    def __init__(self, client: Any, address: str, our_fingerprint: str) -> None:
        self._client = client
        self._address = address
        self._fingerprint = our_fingerprint
        self._futures: dict[int, Any] = {}
        self._ended: queue.SimpleQueue[int] = queue.SimpleQueue()

    def start(self, index: int, job: bytes) -> None:
        with _scheduler_errors(self._address):
            future = self._client.submit(_by_name(run_job), job, self._fingerprint, str(Path.cwd()), pure=False)
        self._futures[index] = future
        future.add_done_callback(lambda _: self._ended.put(index))

    def wait(self) -> tuple[int, bytes | None]:
        from distributed import KilledWorker

        with _scheduler_errors(self._address):
            index = self._next_ended()
            future = self._futures.pop(index)
            try:
                if future.status == "error":
                    error = future.exception(timeout=NO_WORKER_SECONDS)
                    if isinstance(error, KilledWorker):
                        return index, None
                    raise error if isinstance(error, InputError) else _cannot_run("a Dask worker", error)
                return index, future.result(timeout=NO_WORKER_SECONDS)
            except TimeoutError:  # the worker went with the result
                return index, None
            finally:
                future.release()

    def _next_ended(self) -> int:
        last_staffed = time.monotonic()
        while True:
            with suppress(queue.Empty):
                return self._ended.get(timeout=POLL_SECONDS)
            if self._client.nthreads():
                last_staffed = time.monotonic()
            elif time.monotonic() - last_staffed > NO_WORKER_SECONDS:
                raise InputError(
                    f"the Dask cluster at {self._address} lost every worker, and none came back in "
                    f"{NO_WORKER_SECONDS:g} s. Look in the workers' logs, start them again, and rerun."
                )

    def close(self) -> None:
        for future in self._futures.values():
            future.release()  # the scheduler cancels a task that nobody wants


@contextmanager
def _scheduler_errors(address: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a closed client raises a bare Exception
        raise InputError(
            f"lost the Dask scheduler at {address}: {_first_line(error)}. Check that it runs, and rerun."
        ) from error


@contextmanager
def _dask_silenced() -> Iterator[None]:
    """Dask logs a traceback for each failure that we report in a line."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            yield
    finally:
        logger.setLevel(level)


def _cannot_run(worker: str, error: BaseException) -> InputError:
    return InputError(
        f"{worker} cannot run stallproof: {_first_line(error)}. "
        "Install the same stallproof, on the same Python, on every worker."
    )


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
