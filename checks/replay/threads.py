"""Finds the server's threads, to delay some on purpose, as a busy machine does by chance."""

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from stallproof.checks.replay.server import Server
from stallproof.impl.context import MS
from stallproof.impl.schedulers.interface import LONGEST_SLEEP

BATCHER_SLEEP_MS = LONGEST_SLEEP / MS


class ThreadTimes(NamedTuple):
    ran_ms: float
    waited_ms: float  # ready to run, with no core to run on


class ThreadRoles(NamedTuple):
    timed: set[int]  # they wake by themselves, as the batchers do
    silent: set[int]  # neither time nor HTTP wakes them, as with the instances' threads


def thread_times(server: Server) -> dict[int, ThreadTimes]:
    """By thread id. Empty where the kernel does not tell."""
    times = {}
    with contextlib.suppress(OSError, ValueError):
        for thread in Path(f"/proc/{server.process_id}/task").iterdir():
            ran, waited, _ = (thread / "schedstat").read_text().split()
            times[int(thread.name)] = ThreadTimes(int(ran) / 1e6, int(waited) / 1e6)
    return times


def ran_since(server: Server, earlier: dict[int, ThreadTimes]) -> set[int]:
    return {thread for thread, times in thread_times(server).items() if times != earlier.get(thread)}


def tell_apart(server: Server) -> ThreadRoles:
    """Threads have no names, so they are known by what wakes them while the server is at rest."""
    before = thread_times(server)
    time.sleep(BATCHER_SLEEP_MS / 1000 + 0.1)
    timed = ran_since(server, before)
    server.answers()
    return ThreadRoles(timed, {thread for thread, times in before.items() if times.ran_ms} - ran_since(server, before))


def put_last(threads: Iterable[int]) -> None:
    """Any other thread that one of these wakes then runs before it goes on."""
    for thread in threads:
        with contextlib.suppress(OSError):
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
