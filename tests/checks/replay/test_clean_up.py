"""However a replay ends, it leaves no process, port, shared memory or folder."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from stallproof.checks.replay.server import running_server
from stallproof.checks.replay.threads import thread_times
from stallproof.spec.inputs.scenario import Scenario
from stallproof.spec.triton.config import ModelConfig, System
from tests.checks.replay.files import ANY_TIME, CRASHING, write
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("triton")

PATIENCE_SECONDS = 120


class Replay:
    """A replay of a deadlock, in a process and a temporary folder of its own, so that others' files are not counted."""

    def __init__(self, folder, *options, until_ms=600_000, **scenario):
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        self.sockets = set()
        file = write(folder, **scenario or {"calls": {"a": ["a"]}}, until_ms=until_ms)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "stallproof", "replay", file, *map(str, (*ANY_TIME, "--budget", 600, *options))],
            env=os.environ | {"TMPDIR": str(self.temporary)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A test run that was started in the background ignores Ctrl-C, and would pass that on.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.server, arguments = eventually(
            lambda: next(
                ((pid, words) for pid, words in self.processes().items() if "--allow-grpc=false" in words), None
            )
        )
        flags = dict(word.split("=", 1) for word in arguments if "=" in word)
        self.port, self.name = int(flags["--http-port"]), flags["--id"]

    def processes(self):
        """Those whose command line names the scratch folder: the keeper, the server and its stubs."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if str(self.temporary / "stallproof-") in (line := (process / "cmdline").read_text(errors="replace")):
                    found[int(process.name)] = line.split("\0")
        return found

    def regions(self):
        return list(Path("/dev/shm").glob(f"{self.name}*"))

    def listening(self):
        """Read from the kernel's table, and only for this server's own sockets."""
        rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
        return {row[9] for row in rows if row[1] == f"0100007F:{self.port:04X}" and row[3] == "0A"}

    def wait_until_serving(self):
        self.sockets = eventually(self.listening)
        assert self.regions()
        assert len(self.processes()) >= 3

    def leftovers(self):
        return [*self.processes(), *self.regions(), *self.temporary.iterdir(), *(self.listening() & self.sockets)]

    def finish(self):
        _, errors = self.process.communicate(timeout=PATIENCE_SECONDS)
        assert "Traceback" not in errors
        return self.process.returncode, errors


@pytest.fixture
def start(tmp_path):
    started = []

    def begin(*options, **fields):
        started.append(Replay(tmp_path, *options, **fields))
        return started[-1]

    yield begin
    for replay in started:
        replay.process.kill()
        replay.process.wait()


@pytest.mark.parametrize(("options", "until_ms", "status"), [((), 1000, 0), (("--budget", 1), 600_000, 3)])
def test_after_a_deadlock_or_a_time_out(start, options, until_ms, status):
    replay = start(*options, until_ms=until_ms)
    assert replay.finish() == (status, "")
    assert not replay.leftovers()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_after_a_signal_to_the_terminals_process_group(start, number):
    replay = start()
    replay.wait_until_serving()
    os.killpg(replay.process.pid, number)
    assert replay.finish()[0] == 128 + number
    assert not replay.leftovers()


def test_after_ctrl_c_while_the_server_starts(start):
    replay = start()
    os.killpg(replay.process.pid, signal.SIGINT)
    assert replay.finish()[0] == 130
    assert not replay.leftovers()


def test_after_a_crash_that_the_scenario_predicts(start):
    replay = start(**CRASHING)
    assert replay.finish() == (0, "")
    assert not replay.leftovers()


def test_after_the_server_crashes(start):
    replay = start()
    replay.wait_until_serving()
    os.kill(replay.server, signal.SIGKILL)
    status, errors = replay.finish()
    assert (status, "Triton was ended by signal 9" in errors) == (2, True)
    assert not replay.leftovers()


@pytest.mark.parametrize("crash", [False, True])
def test_with_threads_paused(triton, crash):
    with running_server(triton, Scenario(System({"a": ModelConfig()}), (), 0)) as server:
        process = Path(f"/proc/{server.process_id}")
        server.pause(list(thread_times(server)))
        if crash:
            os.kill(server.process_id, signal.SIGKILL)
    assert not process.exists()
    assert not server.repository.folder.parent.exists()


def test_after_the_replay_itself_is_killed(start):
    replay = start()
    replay.wait_until_serving()
    replay.process.kill()
    replay.finish()
    assert eventually(lambda: not replay.leftovers())
