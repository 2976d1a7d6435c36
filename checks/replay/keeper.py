"""A process that runs the server and cleans up after it, however the replay ends.

    python keeper.py SCRATCH

Its first line of input is the server's command and environment. Each later line lists the server's threads that are to
stand still. When the input closes, as it does even if the replay is killed outright, it ends every process below it,
and removes SCRATCH and the shared memory that is named after it. It imports the standard library alone.
"""

import contextlib
import ctypes
import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

LOG = "server.log"
PROCESS_ID = "server.pid"
LIBC = ctypes.CDLL(None)
PR_SET_CHILD_SUBREAPER = 36
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS_TOO = 0x40000000


def keep(scratch: Path) -> None:
    # The backend's stubs outlive a crashed server. This makes them our children then, to end and to reap.
    LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    stopping = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    for number in stopping:
        signal.signal(number, lambda *_: sys.exit(1))
    try:
        if order := _read_line():
            _serve(scratch, **json.loads(order))
    finally:
        for number in stopping:
            signal.signal(number, signal.SIG_IGN)
        _end_descendants()
        for region in Path("/dev/shm").glob(f"{scratch.name}*"):
            region.unlink(missing_ok=True)
        shutil.rmtree(scratch, ignore_errors=True)


def _serve(scratch: Path, command: list[str], environment: dict[str, str]) -> None:
    """Returns when the input closes. If the server ends sooner, prints how."""
    _take_turns_on_one_core()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a scenario may crash it on purpose
    try:
        with (scratch / LOG).open("wb") as log:
            server = subprocess.Popen(
                command, env=environment, cwd=scratch, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
    except OSError as error:
        ending = f"could not be run ({error.strerror})"
    else:
        (scratch / PROCESS_ID).write_text(str(server.pid))
        paused: set[int] = set()
        while (status := server.poll()) is None:
            if select.select([sys.stdin], [], [], 0.1)[0]:
                if not (line := _read_line()):
                    return
                paused = _pause(server.pid, paused, set(json.loads(line)))
        ending = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
    print(ending, flush=True)
    sys.stdin.read()


def _read_line() -> bytes:
    """Unbuffered, so that `select` sees every line that is still to come."""
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as lines:
        return lines.readline()


def _pause(server: int, paused: set[int], wanted: set[int]) -> set[int]:
    """Stops and resumes single threads, as a debugger does. Returns those that now stand still."""

    def ptrace(request: int, thread: int) -> bool:
        return bool(LIBC.ptrace(request, thread, None, None) == 0)

    for thread in paused - wanted:
        if not ptrace(PTRACE_DETACH, thread):  # it has died, and is ours to reap
            with contextlib.suppress(ChildProcessError):
                os.waitpid(thread, WAIT_FOR_THREADS_TOO)
    paused = paused & wanted
    for thread in wanted - paused - {server}:
        if Path(f"/proc/{server}/task/{thread}").exists() and ptrace(PTRACE_SEIZE, thread):
            ptrace(PTRACE_INTERRUPT, thread)
            os.waitpid(thread, WAIT_FOR_THREADS_TOO)
            paused.add(thread)
    return paused


def _take_turns_on_one_core() -> None:
    """On one core, with no thread preempting the one that woke it, the server's threads run in a repeatable order."""
    with contextlib.suppress(OSError):
        before = _idle_ticks()
        time.sleep(0.05)
        after = _idle_ticks()
        quietest = max(os.sched_getaffinity(0), key=lambda core: (after.get(core, 0) - before.get(core, 0), core))
        os.sched_setaffinity(0, {quietest})
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _idle_ticks() -> dict[int, int]:
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    return {int(row[0][3:]): int(row[4]) for row in rows if row and row[0].startswith("cpu") and row[0] != "cpu"}


def _end_descendants() -> None:
    """A child's id cannot pass to another process until we reap it, so no stranger is ever signalled."""
    while children := _children():
        for child in children:
            os.kill(child, signal.SIGKILL)
        os.waitpid(-1, WAIT_FOR_THREADS_TOO)  # any: a paused thread must be reaped before its process can be


def _children() -> list[int]:
    children = []
    for process in Path("/proc").iterdir():
        with contextlib.suppress(OSError, IndexError):
            if (
                process.name.isdigit()
                and int((process / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid()
            ):
                children.append(int(process.name))
    return children


if __name__ == "__main__":
    keep(Path(sys.argv[1]))
