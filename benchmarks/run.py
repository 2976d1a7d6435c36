"""`make bench`: times whole processes, each beside its peer in the same run. Exits 1 if a target is missed."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.copied_libraries import USES, write_model_with
from benchmarks.workloads import write_fleet, write_traffic

HERE = Path(__file__).resolve().parent
STALLPROOF = str(Path(sys.executable).with_name("stallproof"))
# An installed package has its bytecode. In a checkout, the first of the repeats writes it.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
LIMITER_ON = "--server-args=--rate-limit=execution_count"
PROTOCOL = "verify --patch all --property consumer-count --engine explorer --instances 12 --subject"
# The schema is loaded without the rest of tritonclient, which is the quickest that it can be done, and as `check` does.
BARE_PYTHON = """\
import importlib.util, pathlib, rich.console
package = pathlib.Path(importlib.util.find_spec("tritonclient").origin).parent
spec = importlib.util.spec_from_file_location("schema", package / "grpc" / "model_config_pb2.py")
spec.loader.exec_module(importlib.util.module_from_spec(spec))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


@dataclass(frozen=True)
class Row:
    work: str
    ours: Cost
    peer_name: str
    peer: Cost
    most_ratio: float
    most_megabytes: float = float("inf")

    @property
    def ratio(self) -> float:
        return self.ours.seconds / self.peer.seconds

    @property
    def met(self) -> bool:
        return self.ratio <= self.most_ratio and self.ours.megabytes < self.most_megabytes

    def __str__(self) -> str:
        memory = f", under {self.most_megabytes:,.0f} MB" if self.most_megabytes < float("inf") else ""
        target = f"at most {self.most_ratio:g}{memory}"
        cells = (
            self.work,
            self.ours,
            self.peer_name,
            self.peer,
            f"{self.ratio:.3g}",
            target,
            "yes" if self.met else "NO",
        )
        return f"| {' | '.join(map(str, cells))} |"


def measure(command: Sequence[str | Path], folder: Path, status: int, shows: str, repeats: int = 1) -> Cost:
    """The median time and the peak memory, of runs that must each end with the right answer."""
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as output:
            started = time.perf_counter()
            process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=output, stderr=subprocess.STDOUT)
            _, ending, usage = os.wait4(process.pid, 0)
            costs.append(Cost(time.perf_counter() - started, usage.ru_maxrss / 1024))
            process.returncode = os.waitstatus_to_exitcode(ending)
            output.seek(0)
            text = output.read()
        if process.returncode != status or shows not in text or "too small" in text:
            sys.exit(f"{shlex.join(map(str, command))} gave exit {process.returncode}:\n{text[-2000:]}")
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def spin(model: str, depth: str, folder: Path, repeats: int) -> Cost:
    shutil.copy(HERE / model, folder)
    steps = f"spin -DN=12 -DCREDIT_MERGES=1 -a {model} && cc -O2 -DSAFETY -o pan pan.c && ./pan {depth}"
    return measure(["sh", "-c", steps], folder, 0, "errors: 0", repeats)


def rows(folder: Path) -> Iterator[Row]:
    def ours(arguments: str, *paths: Path, status: int, shows: str, repeats: int = 1) -> Cost:
        return measure([STALLPROOF, *arguments.split(), *paths], folder, status, shows, repeats)

    def check(models: int, flags: str, shows: str, repeats: int) -> Cost:
        fleet = folder / f"fleet-{models}"
        if not fleet.exists():
            write_fleet(fleet, models)
        return ours(f"check {flags}", fleet, status=1, shows=shows, repeats=repeats)

    def simulate(requests: int, repeats: int) -> Cost:
        # A child's peak memory starts at its parent's, so this process must stay small.
        with ProcessPoolExecutor(1) as apart:
            traffic = apart.submit(write_traffic, folder / "traffic.json", requests).result()
        return ours("simulate --patch all", traffic, status=0, shows="No property is violated", repeats=repeats)

    bare = measure([sys.executable, "-c", BARE_PYTHON], folder, 0, "", repeats=9)
    one = ours("check", HERE.parent / "examples" / "consumer-drift", status=1, shows="consumer-drift", repeats=9)
    yield Row("`check`, one model", one, "bare Python", bare, 3)
    for library in USES:
        repository = write_model_with(library, folder / f"with-{library}")
        beside = ours("check", repository, status=1, shows="call-cycle", repeats=3)
        yield Row(f"`check`, a model with a copy of {library}", beside, "one model", one, 12)
    for state, flags, rule in (("on", LIMITER_ON, "-deadlock"), ("off", "", "consumer-drift")):
        hundreds, thousands = check(200, flags, rule, repeats=3), check(2_000, flags, rule, repeats=1)
        yield Row(f"`check`, 200 models, limiter {state}", hundreds, "one model", one, 10)
        yield Row(f"`check`, 2,000 models, limiter {state}", thousands, "200 models", hundreds, 12, 500)
    yield Row("`simulate`, 100,000 requests", simulate(100_000, 1), "10,000 requests", simulate(10_000, 3), 12)

    consumers, counted = spin("consumers.pml", "-m7000000", folder, 3), spin("counted.pml", "", folder, 3)
    protocol = ours(f"{PROTOCOL} protocol", status=0, shows="exhausted", repeats=5)
    yield Row("Consumer protocol, 12 instances", protocol, "SPIN, `consumers.pml`", consumers, 0.01)
    yield Row("The same", protocol, "SPIN, `counted.pml`", counted, 2)
    implementation = ours(f"{PROTOCOL} implementation", status=0, shows="exhausted")
    yield Row("Implementation, 12 instances", implementation, "SPIN, `consumers.pml`", consumers, 1, 1_000)
    whole = ours("verify", status=0, shows="proved", repeats=3)
    yield Row("`verify`, no flags", whole, "SPIN, `consumers.pml`", consumers, 1)


def main() -> int:
    if not (shutil.which("spin") and shutil.which("cc")):
        sys.exit("The peer is SPIN, which needs a C compiler. On Debian: apt-get install spin gcc")
    print("| Work | stallproof | Peer | Peer's cost | Ratio of times | Target | Met |", "|---" * 7 + "|", sep="\n")
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        for row in rows(Path(folder)):
            print(row, flush=True)
            missed += not row.met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
