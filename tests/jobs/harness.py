"""A real Dask cluster on loopback, and ways to watch processes."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support import ROOT, eventually

ENVIRONMENT = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(ROOT))))}
SCHEDULER = """
import asyncio, sys, distributed
async def main():
    # Even with no dashboard, Dask serves HTTP, by default on every interface.
    async with distributed.Scheduler(
        host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0", scheduler_file=sys.argv[1]
    ) as scheduler:
        await scheduler.finished()
asyncio.run(main())
"""
WORKER = """
import asyncio, pathlib, sys, distributed
async def main():
    async with distributed.Worker(
        sys.argv[1], host="127.0.0.1", nthreads=1, dashboard=False, dashboard_address="127.0.0.1:0", memory_limit=0
    ) as worker:
        pathlib.Path(sys.argv[2]).touch()
        await worker.finished()
asyncio.run(main())
"""
WITHOUT_STALLPROOF = "import sys; sys.modules['stallproof'] = None\n"


def is_running(pid):
    """Starts no program: a worker that the pool forks meanwhile would inherit its pipe, and keep it open for good."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def hung(folder, count):
    """The ids of the processes in `work.hang`, once there are `count`."""
    eventually(lambda: len(list(folder.iterdir())) == count)
    return [int(path.name) for path in folder.iterdir()]


class Cluster:
    def __init__(self, folder):
        pytest.importorskip("distributed")
        self.folder = folder
        self.processes = []

    def __enter__(self):
        self.scheduler = self._start(WITHOUT_STALLPROOF + SCHEDULER, self.folder / "scheduler.json")
        self.address = eventually(self._address)
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    def add_workers(self, count, prelude=""):
        ready = [self.folder / f"ready-{len(self.processes) + number}" for number in range(count)]
        workers = [self._start(prelude + WORKER, self.address, marker) for marker in ready]
        eventually(lambda: all(marker.exists() for marker in ready))
        return workers

    def _start(self, code, *arguments):
        environment = ENVIRONMENT | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        command = [sys.executable, "-c", code, *arguments]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, env=environment, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def _address(self):
        with suppress(OSError, ValueError):
            return json.loads((self.folder / "scheduler.json").read_text())["address"]
        return None
