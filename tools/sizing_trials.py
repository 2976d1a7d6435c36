"""Holds `forecast` to a real Triton on loopback. It needs a quiet machine, and about a minute a trial.

    python -m tools.sizing_trials [TRIAL...]

A trial loads a server whose config misses an objective, and takes its statistics. From those alone `forecast --p99`
proposes settings. The first option then gets the same load on a fresh server, and must meet the objective within 15%.
"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx

import stallproof
from tools.live_states import LiveTraffic, ServerState, model, server_in

NAME = "ranker"
SECONDS = 20
MARGIN = 1.15
_MODEL_PY = """\
import asyncio  # the backend imports it in the first execution, which would then run late
import time

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests):
        time.sleep(({fixed_ms} + {item_ms} * len(requests)) / 1000)
        return [pb_utils.InferenceResponse([]) for _ in requests]
"""


@dataclass(frozen=True)
class Trial:
    config: str
    fixed_ms: float  # an execution takes this, and `item_ms` for each of its requests
    item_ms: float
    p99_ms: float
    rate: float | None = None
    concurrency: int | None = None


TRIALS = {
    "long-delay": Trial(model(2, 16, "max_queue_delay_microseconds: 100000"), 20, 2, p99_ms=80, rate=100),
    "no-batcher": Trial(model(2, 8), 20, 2, p99_ms=50, rate=70),
    "one-instance": Trial(model(1, 16, ""), 30, 4, p99_ms=85, concurrency=16),
}


@dataclass(frozen=True)
class TimedState(ServerState):
    code: str = ""

    def write(self, repository: Path) -> Path:
        (super().write(repository) / NAME / "1" / "model.py").write_text(self.code)
        return repository


def measure(trial: Trial, config: str, folder: Path) -> float:
    """The p99 at the client. It leaves the server's statistics and a copy of its repository in `folder`."""
    latencies: list[float] = []

    async def load(traffic: LiveTraffic) -> None:
        async def ask() -> None:
            sent = time.monotonic()
            await traffic.ask(NAME, 0)
            latencies.append(1000 * (time.monotonic() - sent))

        async def client() -> None:
            while time.monotonic() < end:
                await ask()

        await asyncio.gather(*(traffic.warm(NAME) for _ in range(8)))
        draws, due, end = random.Random(0), time.monotonic(), time.monotonic() + SECONDS
        async with asyncio.TaskGroup() as clients:
            for _ in range(trial.concurrency or 0):
                clients.create_task(client())
            while trial.rate and (due := due + draws.expovariate(trial.rate)) < end:
                await asyncio.sleep(due - time.monotonic())
                clients.create_task(ask())

    state = TimedState({NAME: config}, load, code=_MODEL_PY.format(fixed_ms=trial.fixed_ms, item_ms=trial.item_ms))
    with server_in(state) as triton, httpx.Client(trust_env=False) as http:
        (state.write(folder) / "stats.json").write_bytes(http.get(f"{triton.url}/v2/models/stats").content)
    return statistics.quantiles(latencies, n=100)[-1]


def run(name: str, trial: Trial) -> bool:
    with tempfile.TemporaryDirectory() as before, tempfile.TemporaryDirectory() as after:
        real_before = measure(trial, trial.config, Path(before))
        report = stallproof.forecast(
            Path(before, NAME),
            rate=trial.rate,
            concurrency=trial.concurrency,
            stats=Path(before, "stats.json"),
            p99_ms=trial.p99_ms,
            triton_version="24.10",
        )
        option = report.options[0]
        real_after = measure(trial, option.config, Path(after))
    met = trial.p99_ms < real_before and real_after <= MARGIN * trial.p99_ms
    print(
        f"{name}: objective {trial.p99_ms:g} ms, {'met' if met else 'NOT MET'}\n"
        f"  before: forecast {report.forecast.p99_ms:.0f} ms, real {real_before:.0f} ms\n"
        f"  after:  forecast {option.forecast.p99_ms:.0f} ms, real {real_after:.0f} ms\n"
        f"  option: {' '.join(option.config.split())}"
    )
    return met


if __name__ == "__main__":
    results = [run(name, TRIALS[name]) for name in sys.argv[1:] or TRIALS]
    sys.exit(0 if all(results) else 1)
