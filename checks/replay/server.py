"""Starts a real Triton on loopback, with a scenario's stand-in models."""

import contextlib
import json
import re
import secrets
import select
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from stallproof.checks.replay import keeper
from stallproof.checks.replay.installation import Installation
from stallproof.checks.replay.repository import StandInRepository, every_instance, has_effective_cap
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.scenario import Scenario
from stallproof.spec.triton.releases import Release, parse_release

LOOPBACK = "127.0.0.1"
START_SECONDS = 60
START_SECONDS_AN_INSTANCE = 5
ENVIRONMENT = {
    # The order in which instances load breaks the rate limiter's ties.
    "TRITON_PARALLEL_INSTANCE_LOADING": "0",
    "OPENBLAS_NUM_THREADS": "1",
}


class ServerEnded(Exception):
    def __init__(self, how: str) -> None:
        self.how = how


class Server:
    def __init__(self, scenario: Scenario, scratch: Path, keeping: subprocess.Popen[str]) -> None:
        self.repository = StandInRepository(scenario, scratch / "models")
        self.version = ""
        self.system = scenario.system
        # Only an ensemble's fault is known to kill a server. Any other death says nothing about the scenario.
        self.can_crash = any(model.ensemble for model in scenario.system.models.values())
        self._scenario = scenario
        self._scratch = scratch
        self._keeping = keeping
        self._port = _free_port()

    def connect(self) -> HTTPConnection:
        connection = HTTPConnection(LOOPBACK, self._port, timeout=10)
        connection.connect()
        return connection

    def start(self, installation: Installation) -> None:
        self.repository.write()
        order = {"command": self._command(installation), "environment": installation.environment() | ENVIRONMENT}
        self._tell_keeper(json.dumps(order))
        allowed = START_SECONDS + START_SECONDS_AN_INSTANCE * len(every_instance(self._scenario))
        deadline = time.monotonic() + allowed
        while not self.answers():
            if ending := self._ending(0.03):
                raise self.failure(f"Triton {ending} before it was ready")
            if time.monotonic() > deadline:
                raise self.failure(f"Triton was not ready after {allowed} s")

    @property
    def release(self) -> Release:
        """A build from source reports 2.71.0dev, or no version at all. Then the scenario's release holds."""
        numbers = re.match(r"2\.[0-9]{1,3}(\.[0-9]+)?", self.version)
        return parse_release(numbers[0]) if numbers else self._scenario.behaviour.release

    @property
    def process_id(self) -> int:
        return int((self._scratch / keeper.PROCESS_ID).read_text())

    def pause(self, threads: Sequence[int]) -> None:
        """Stops these threads, and resumes any others. It does nothing where a process may not trace its own child."""
        self._tell_keeper(json.dumps(threads))

    def _tell_keeper(self, line: str) -> None:
        assert self._keeping.stdin
        with contextlib.suppress(BrokenPipeError):  # its end shows as the server's
            print(line, file=self._keeping.stdin, flush=True)

    def check_alive(self, wait_seconds: float = 0) -> None:
        """A dead server's connections can stay open in its stubs, which would pass for a hang."""
        if ending := self._ending(wait_seconds):
            raise ServerEnded(ending)

    def failure(self, what: str, said: str | None = None) -> InputError:
        said = self._complaint() if said is None else said
        if re.search(r"no GPUs are available|unsupported gpu id|GPUs? (is |are )?not supported", said):
            gpus = sorted({instance.gpu for instance in every_instance(self._scenario) if instance.gpu is not None})
            return InputError(
                f"the scenario needs GPU {', '.join(map(str, gpus))}, which this Triton does not have. "
                "Add --on-cpu to run the same instances on the CPU, with each GPU's resources kept apart"
            )
        release = self._scenario.behaviour.release
        ensembles = (model.ensemble for model in self.system.models.values() if model.ensemble)
        if not self.version and any(has_effective_cap(ensemble, release) for ensemble in ensembles):
            what += ". The scenario has max_inflight_requests, so it needs --tritonserver with 26.04 or later"
        return InputError(f"{what}: {self.repository.in_users_terms(said)}" if said else what)

    def _command(self, installation: Installation) -> list[str]:
        backends = installation.backend_directory(self._scratch)
        # One thread takes requests in the order sent. A reload occupies a thread for as long as it lasts.
        http_threads = 1 + len(self._scenario.reloads)
        return [
            str(installation.binary),
            f"--id={self._scratch.name}",
            f"--model-repository={self.repository.folder}",
            *([f"--backend-directory={backends}"] if backends else []),
            f"--backend-config=python,shm-region-prefix-name={self._scratch.name}",
            "--backend-config=python,shm-default-byte-size=1048576",
            f"--http-address={LOOPBACK}",
            f"--http-port={self._port}",
            f"--http-thread-count={http_threads}",
            "--allow-grpc=false",
            "--allow-metrics=false",
            "--pinned-memory-pool-byte-size=0",
            "--disable-auto-complete-config",
            "--model-load-thread-count=1",
            "--model-control-mode=explicit",
            *(f"--load-model={alias}" for alias in self.repository.aliases.values()),
            *self.repository.server_args,
        ]

    def answers(self) -> bool:
        """Triton listens once its models have loaded. Its id shows that no other server took the port meanwhile."""
        try:
            with contextlib.closing(self.connect()) as connection:
                connection.request("GET", "/v2")
                about = json.load(connection.getresponse())
            self.version = str(about["version"])
            return bool(about["name"] == self._scratch.name)
        except (OSError, HTTPException, ValueError, LookupError, TypeError):
            return False

    def _ending(self, wait_seconds: float) -> str | None:
        """How the server ended, if it has."""
        assert self._keeping.stdout
        if select.select([self._keeping.stdout], [], [], wait_seconds)[0]:
            return self._keeping.stdout.readline().strip() or "was stopped"
        return None

    def _complaint(self) -> str:
        """The log's first error about a model, else its last line that is not routine."""
        try:
            lines = (self._scratch / keeper.LOG).read_text(errors="replace").splitlines()
        except OSError:
            return ""
        errors = [line for line in lines if re.match(r"E[0-9]{4} .*model_[0-9]+_", line)]
        others = [line for line in lines if line.strip() and not re.match(r"[IW][0-9]{4} |[+|\"]", line)]
        return re.sub(r"^E[0-9]{4} [^]]*\] ", "", "".join(errors[:1] or others[-1:])).strip('"')[:500]


@contextlib.contextmanager
def running_server(installation: Installation, scenario: Scenario) -> Iterator[Server]:
    """The keeper starts before anything that it must clean up exists, in a session that Ctrl-C does not reach."""
    scratch = Path(_temporary_folder(), f"stallproof-{secrets.token_hex(8)}")
    keeping = subprocess.Popen(
        [sys.executable, "-I", "-S", keeper.__file__, scratch],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        try:
            scratch.mkdir(mode=0o700)
            server = Server(scenario, scratch, keeping)
            server.start(installation)
        except OSError as error:
            raise InputError(f"cannot set up a Triton in {scratch.parent}: {error}") from None
        yield server
    finally:
        keeping.communicate()


def _temporary_folder() -> str:
    """Triton starts its stubs through a shell, and does not quote their paths."""
    folder = tempfile.gettempdir()
    return folder if shlex.quote(folder) == folder else "/tmp"


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])
