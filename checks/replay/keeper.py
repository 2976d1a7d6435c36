"""A process that runs the server and cleans up after it, however the replay ends.

    python keeper.py SCRATCH

It reads one line, the server's command and environment. When its input closes, as it does even if the replay is
killed outright, it ends every process below it, and removes SCRATCH and the shared memory that is named after it.
It imports the standard library alone.
"""

import contextlib
import ctypes
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

LOG = "server.log"
PROCESS_ID = "server.pid"
PR_SET_CHILD_SUBREAPER = 36


def keep(scratch: Path) -> None:
    # The backend's stubs outlive a crashed server. This makes them our children then, to end and to reap.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    stopping = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    for number in stopping:
        signal.signal(number, lambda *_: sys.exit(1))
    try:
        if order := sys.stdin.readline():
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
    try:
        with (scratch / LOG).open("wb") as log:
            server = subprocess.Popen(
                command, env=environment, cwd=scratch, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
    except OSError as error:
        ending = f"could not be run ({error.strerror})"
    else:
        (scratch / PROCESS_ID).write_text(str(server.pid))
        while (status := server.poll()) is None:
            if select.select([sys.stdin], [], [], 0.1)[0]:
                return
        ending = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
    print(ending, flush=True)
    sys.stdin.read()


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
        for child in children:
            os.waitpid(child, 0)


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
