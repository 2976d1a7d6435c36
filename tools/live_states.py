"""Puts a real Triton on loopback into each state that `diagnose` must tell apart, and records it.

    python -m tools.live_states FOLDER [STATE...]

Each state leaves STATE.json, a recording, and STATE.metrics.json.gz, the series that Prometheus would have scraped.
"""

import asyncio
import contextlib
import gzip
import json
import random
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import httpx

from stallproof.checks.replay import keeper
from stallproof.checks.replay.installation import find_installation
from stallproof.readers.live.address import Address
from stallproof.readers.live.recording import recording_text
from stallproof.readers.live.watch import watch_server

LOOPBACK = "127.0.0.1"
LIMITER_ON = ("--rate-limit=execution_count",)
_MODEL_PY = """\
import asyncio  # the backend imports it in the first execution, which would then run late
import os
import sys
import time

sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
import numpy
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests):
        time.sleep(max(request.inputs()[0].as_numpy().max() for request in requests) / 1000)
        nothing = numpy.zeros((1, 1))
{call}
        return [pb_utils.InferenceResponse([pb_utils.Tensor("OUT", nothing)]) for _ in requests]
"""
_CALL = """\
        inputs = [pb_utils.Tensor("MS", nothing)]
        pb_utils.InferenceRequest(model_name={callee!r}, inputs=inputs, requested_output_names=["OUT"]).exec()"""


class LiveTraffic:
    """Each request names its model, and how many milliseconds its execution sleeps."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._tasks: set[asyncio.Task[None]] = set()

    async def ask(self, model: str, ms: float, **parameters: object) -> None:
        tensor = {"name": "MS", "datatype": "FP64", "shape": [1, 1], "data": [ms]}
        body = json.dumps({"inputs": [tensor], "parameters": parameters})
        reader, writer = await asyncio.open_connection(LOOPBACK, self._port)
        with contextlib.closing(writer):
            head = f"POST /v2/models/{model}/infer HTTP/1.1\r\nHost: triton\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write((head + body).encode())
            await reader.read(4096)

    def start(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def arrivals(self, model: str, ms: float, rate: float) -> None:
        async def poisson() -> None:
            draws, due = random.Random(0), time.monotonic()
            while True:
                due += draws.expovariate(rate)
                await asyncio.sleep(due - time.monotonic())
                self.start(self.ask(model, ms))

        self.start(poisson())

    def clients(self, model: str, ms: float, count: int) -> None:
        async def client() -> None:
            while True:
                await self.ask(model, ms)

        for _ in range(count):
            self.start(client())

    async def warm(self, *models: str) -> None:
        for model in models * 3:
            await self.ask(model, 5)


@dataclass(frozen=True)
class ServerState:
    models: Mapping[str, str]  # the scheduling part of each config
    reach: Callable[[LiveTraffic], Awaitable[None]]  # returns once the state holds; the traffic that it started goes on
    calls: Mapping[str, str] = field(default_factory=dict)
    server_args: tuple[str, ...] = ()
    period_s: int = 10  # the metrics are scraped for this long, after which the state repeats
    preempts: bool = False  # a woken thread may take the core from the one that woke it, which the keeper prevents

    def write(self, repository: Path) -> Path:
        for name, scheduling in self.models.items():
            (repository / name / "1").mkdir(parents=True)
            call = _CALL.format(callee=self.calls[name]) if name in self.calls else ""
            (repository / name / "1" / "model.py").write_text(_MODEL_PY.format(call=call))
            (repository / name / "config.pbtxt").write_text(
                f'backend: "python"\n{scheduling}\n'
                'input { name: "MS" data_type: TYPE_FP64 dims: 1 }\n'
                'output { name: "OUT" data_type: TYPE_FP64 dims: 1 }\n'
            )
        return repository


def model(
    instances: int = 1, batch: int = 1, batching: str | None = None, resource: str | None = None, need: int = 1
) -> str:
    needs = f' rate_limiter {{ resources {{ name: "{resource}" count: {need} }} }}' if resource else ""
    batcher = "" if batching is None else f"\ndynamic_batching {{ {batching} }}"
    return f"max_batch_size: {batch}\ninstance_group {{ count: {instances} kind: KIND_CPU{needs} }}{batcher}"


def steady(ms: float, rate: float = 0, clients: int = 0) -> Callable[[LiveTraffic], Awaitable[None]]:
    async def reach(traffic: LiveTraffic) -> None:
        await traffic.warm("ranker")
        if rate:
            traffic.arrivals("ranker", ms, rate)
        traffic.clients("ranker", ms, clients)
        await asyncio.sleep(1)

    return reach


def slow(answered_first: bool) -> Callable[[LiveTraffic], Awaitable[None]]:
    async def reach(traffic: LiveTraffic) -> None:
        if answered_first:
            await traffic.ask("ranker", 14_000)
        traffic.clients("ranker", 14_000, 2)
        await asyncio.sleep(0.3)

    return reach


async def bursts(traffic: LiveTraffic) -> None:
    async def every_second() -> None:
        while True:
            await asyncio.gather(asyncio.sleep(1), *(traffic.ask("ranker", 20) for _ in range(60)))

    await traffic.warm("ranker")
    traffic.start(every_second())


async def leak(traffic: LiveTraffic) -> None:
    """Bursts of four, until four long requests no longer run side by side."""
    for _ in range(60):
        for _ in range(50):
            await asyncio.gather(*(traffic.ask("ranker", 0) for _ in range(4)))
        began = time.monotonic()
        for index in range(4):
            traffic.start(traffic.ask("ranker", 100)) if index < 3 else await traffic.ask("ranker", 100)
            await asyncio.sleep(0.01)
        if time.monotonic() - began > 0.19:
            break
    traffic.clients("ranker", 15, 35)
    await asyncio.sleep(1)


def hang(
    caller: str, *then: str, warm: tuple[str, ...] = (), more: bool = True
) -> Callable[[LiveTraffic], Awaitable[None]]:
    async def reach(traffic: LiveTraffic) -> None:
        await traffic.warm(*warm)
        traffic.start(traffic.ask(caller, 600))
        for name in then:
            await asyncio.sleep(0.15)
            traffic.start(traffic.ask(name, 5))
        await asyncio.sleep(1)
        if more:
            traffic.arrivals(caller, 5, rate=1.5)

    return reach


async def behind_a_slow_holder(traffic: LiveTraffic) -> None:
    await traffic.warm("ranker")
    await traffic.ask("trainer", 12_000)
    traffic.start(traffic.ask("trainer", 12_000))
    await asyncio.sleep(0.3)
    traffic.clients("ranker", 5, 3)
    await asyncio.sleep(0.2)


async def hung_instances(count: int, rate: float, ms: float, traffic: LiveTraffic) -> None:
    await traffic.warm("ranker")
    for _ in range(count):
        traffic.start(traffic.ask("ranker", 1e6))
        await asyncio.sleep(0.1)
    traffic.arrivals("ranker", ms, rate)
    await asyncio.sleep(1.5)


async def waiting_for_a_slot(traffic: LiveTraffic) -> None:
    async def sequence(number: int) -> None:
        await traffic.ask("ranker", 5, sequence_id=number, sequence_start=True)
        while True:
            await asyncio.sleep(0.2)
            await traffic.ask("ranker", 5, sequence_id=number)

    for number in range(1, 6):
        traffic.start(sequence(number))
    await asyncio.sleep(1)


_LEAKY = "preferred_batch_size: [1] max_queue_delay_microseconds: 1 default_queue_policy { max_queue_size: 1000 }"
_CAP = "default_queue_policy { max_queue_size: 12 }"
_TIMEOUT = "default_queue_policy { default_timeout_microseconds: 300000 }"
_HEAD_OF_LINE = {
    "summarize": model(resource="workspace"),
    "translate": model(resource="workspace"),
    "tokenizer": model(),
    "spare": model(),
}
_EVERY_MODEL = ("tokenizer", "translate", "summarize")
STATES = {
    "short-delay": ServerState({"ranker": model(3, 8, "max_queue_delay_microseconds: 30000")}, steady(20, rate=60)),
    "long-delay": ServerState({"ranker": model(4, 64, "max_queue_delay_microseconds: 400000")}, steady(12, rate=48)),
    "slow-model": ServerState({"ranker": model()}, slow(answered_first=True), period_s=14),
    "slow-model-cold": ServerState({"ranker": model()}, slow(answered_first=False)),
    "bursts": ServerState({"ranker": model(2)}, bursts),
    "saturated": ServerState({"ranker": model(3, 4, "")}, steady(40, clients=40)),
    "saturated-quick": ServerState({"ranker": model(3)}, steady(0, clients=40)),
    "overloaded": ServerState({"ranker": model(3)}, steady(100, rate=44)),
    "timing-out": ServerState({"ranker": model(2, 2, _TIMEOUT)}, steady(100, rate=60)),
    "one-at-a-time": ServerState(
        {"ranker": model(3, 2, _LEAKY, "workspace")}, steady(100, clients=8), server_args=LIMITER_ON
    ),
    "behind-a-slow-holder": ServerState(
        {"ranker": model(resource="workspace"), "trainer": model(resource="workspace")},
        behind_a_slow_holder,
        server_args=LIMITER_ON,
    ),
    "waiting-for-a-slot": ServerState({"ranker": f"{model(2)}\nsequence_batching {{ }}"}, waiting_for_a_slot),
    "leaked": ServerState({"ranker": model(4, 8, _LEAKY)}, leak),
    "queue-full": ServerState({"ranker": model(1, 4, _CAP)}, steady(60, rate=120)),
    "lost-wakeup": ServerState({"ranker": model(1, 4, _CAP)}, steady(60, rate=120), preempts=True),
    "half-hung": ServerState({"ranker": model(4)}, partial(hung_instances, 2, 50, 50)),
    "hung-behind-a-timeout": ServerState({"ranker": model(1, 1, _TIMEOUT)}, partial(hung_instances, 1, 2, 5)),
    "head-of-line": ServerState(
        _HEAD_OF_LINE, hang("summarize", "translate", warm=_EVERY_MODEL), {"summarize": "tokenizer"}, LIMITER_ON
    ),
    "lost-grant": ServerState(
        {**_HEAD_OF_LINE, "spare": model(resource="workspace", need=2)},
        hang("spare", "summarize", "translate", warm=(*_EVERY_MODEL, "spare"), more=False),
        {"summarize": "tokenizer", "translate": "tokenizer"},
        LIMITER_ON,
    ),
    "hold-and-wait": ServerState(
        {"summarize": model(resource="workspace"), "tokenizer": model(resource="workspace")},
        hang("summarize", warm=("tokenizer",)),
        {"summarize": "tokenizer"},
        LIMITER_ON,
    ),
    "ring": ServerState({"plan": model(), "act": model()}, hang("plan"), {"plan": "act", "act": "plan"}),
}


@dataclass(frozen=True)
class RunningTriton:
    url: str
    metrics_url: str
    repository: Path


@contextlib.contextmanager
def server_in(state: ServerState) -> Iterator[RunningTriton]:
    """The keeper ends the server and its stubs, and removes its files, however this process ends."""
    installation = find_installation()
    scratch = Path(tempfile.gettempdir(), f"stallproof-{secrets.token_hex(8)}")
    with subprocess.Popen(
        [sys.executable, "-I", "-S", keeper.__file__, scratch], stdin=subprocess.PIPE, text=True, start_new_session=True
    ) as keeping:
        with socket.create_server((LOOPBACK, 0)) as one, socket.create_server((LOOPBACK, 0)) as other:
            port, metrics_port = one.getsockname()[1], other.getsockname()[1]
        command = [
            *(("chrt", "--other", "0") if state.preempts else ()),
            str(installation.binary),
            f"--id={scratch.name}",
            f"--model-repository={state.write(scratch / 'models')}",
            *(f"--backend-directory={folder}" for folder in [installation.backend_directory(scratch)] if folder),
            f"--backend-config=python,shm-region-prefix-name={scratch.name}",
            "--backend-config=python,shm-default-byte-size=1048576",
            *(f"--http-address={LOOPBACK}", f"--http-port={port}", "--allow-grpc=false"),
            *(f"--metrics-address={LOOPBACK}", f"--metrics-port={metrics_port}"),
            "--pinned-memory-pool-byte-size=0",
            *state.server_args,
        ]
        environment = installation.environment() | {"OPENBLAS_NUM_THREADS": "1"}
        print(json.dumps({"command": command, "environment": environment}), file=keeping.stdin, flush=True)
        triton = RunningTriton(f"http://{LOOPBACK}:{port}", f"http://{LOOPBACK}:{metrics_port}", scratch / "models")
        _wait_until_ready(triton, scratch)
        with _traffic_of(state, port):
            yield triton


def _wait_until_ready(triton: RunningTriton, scratch: Path) -> None:
    deadline = time.monotonic() + 120
    with httpx.Client(trust_env=False) as client:
        while time.monotonic() < deadline:
            with contextlib.suppress(httpx.HTTPError):
                if client.get(f"{triton.url}/v2").json()["name"] == scratch.name:
                    client.get(f"{triton.metrics_url}/metrics")
                    return
            time.sleep(0.1)
    raise TimeoutError((scratch / keeper.LOG).read_text()[-2000:])


@contextlib.contextmanager
def _traffic_of(state: ServerState, port: int) -> Iterator[None]:
    reached, over = threading.Event(), threading.Event()

    async def send() -> None:
        traffic = LiveTraffic(port)
        try:
            await asyncio.wait_for(state.reach(traffic), 100)
        finally:
            reached.set()
        await asyncio.to_thread(over.wait)

    sender = threading.Thread(target=lambda: asyncio.run(send()))
    sender.start()
    try:
        reached.wait()
        yield
    finally:
        over.set()
        sender.join()


def record(name: str, folder: Path) -> None:
    scrapes: list[str] = []
    with server_in(STATES[name]) as triton, httpx.Client(trust_env=False) as client:

        def scrape() -> None:
            lines = client.get(f"{triton.metrics_url}/metrics").text.splitlines()
            scrapes.append("\n".join(line for line in lines if line.startswith("nv_inference_")))

        server = Address.of_server(triton.url)
        watch = watch_server(server, server.metrics(triton.metrics_url), {}, 10, scrape)
        for _ in range(4 * (STATES[name].period_s - 10)):
            time.sleep(0.25)
            scrape()
    (folder / f"{name}.json").write_text(recording_text(watch))
    (folder / f"{name}.metrics.json.gz").write_bytes(gzip.compress(json.dumps(scrapes).encode(), mtime=0))


if __name__ == "__main__":
    for wanted in sys.argv[2:] or STATES:
        record(wanted, Path(sys.argv[1]))
