"""What runs on a Dask worker.

Dask runs tasks in threads, which cannot be stopped and would share z3's global state. So a task only minds a child
process, and a job that crashes takes no worker from the cluster's other users.
"""

import hashlib
import multiprocessing
import os
import threading
from collections.abc import Iterator
from concurrent.futures import wait
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from stallproof.jobs.process import ChildProcesses, reply_of
from stallproof.spec.errors import InputError

CANCEL_POLL_SECONDS = 0.1
IDLE_SECONDS = 1.0

_Owner = tuple[str, str]  # the client's fingerprint and working directory
_idle: dict[threading.Timer, tuple[_Owner, ChildProcesses]] = {}
_idle_lock = threading.Lock()


def fingerprint() -> str:
    """A digest of the installed source. Two commits can bear one version number and give different verdicts."""
    digest = hashlib.sha256()
    for source in _sources(files("stallproof")):
        digest.update(source.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def _sources(folder: Traversable) -> Iterator[Traversable]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith(".py"):
            yield entry


def other_stallproof(address: str) -> InputError:
    return InputError(
        f"the Dask worker at {address} has a different stallproof, so its results could differ. "
        "Install the same release or commit on every worker."
    )


def run_job(job: bytes, client_fingerprint: str, directory: str) -> bytes | None:
    """The reply to a packed job, or None if its process died or the task was cancelled."""
    from distributed import get_worker

    host = get_worker()
    key = host.get_current_task()
    owner = (client_fingerprint, directory)
    child = _take_idle(owner)
    if child is None:
        if fingerprint() != client_fingerprint:  # this worker may have joined after the client looked
            raise other_stallproof(host.address)
        multiprocessing.current_process().daemon = False  # a daemon may have no child, lest it outlive it. Ours cannot.
        child = ChildProcesses(1, "spawn", directory if Path(directory).is_dir() else os.curdir)
    running = child.submit(job)
    while not wait([running], CANCEL_POLL_SECONDS).done:
        task = host.state.tasks.get(key)
        if task is None or task.state == "cancelled" or host.status.name in ("closing", "closed"):
            child.stop()
            return None
    reply = reply_of(running)
    if reply is None:
        child.stop()
    else:
        _keep_idle(owner, child)
    return reply


def _take_idle(owner: _Owner) -> ChildProcesses | None:
    with _idle_lock:
        for timer, (its_owner, child) in _idle.items():
            if its_owner == owner:
                timer.cancel()
                del _idle[timer]
                return child
    return None


def _keep_idle(owner: _Owner, child: ChildProcesses) -> None:
    """Keeps the process briefly: the next job then finds its libraries imported."""

    def retire() -> None:
        with _idle_lock:
            still_idle = _idle.pop(timer, None)
        if still_idle:
            child.stop()

    timer = threading.Timer(IDLE_SECONDS, retire)
    timer.daemon = True
    with _idle_lock:
        _idle[timer] = (owner, child)
    timer.start()
