"""Times whole processes, on one core. A run counts only if it ends with the right answer."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
FIRST_RELEASE = "f682f9d"
# An installed package has its bytecode. In a checkout, the first run writes it.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
Argument = str | Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    peer_name: str
    peer: str
    ratio: float
    target: str = ""  # a row without one is only for comparison
    met: bool = True

    HEADER = "| Work | stallproof | Peer | Peer's figure | Ratio | Target | Met |\n" + "|---" * 7 + "|"

    def __str__(self) -> str:
        met = ("yes" if self.met else "NO") if self.target else ""
        cells = (self.work, self.ours, self.peer_name, self.peer, f"{self.ratio:.3g}", self.target, met)
        return f"| {' | '.join(cells)} |"


def time_row(work: str, ours: Cost, peer_name: str, peer: Cost, most: float, megabytes: float = inf) -> Row:
    ratio = ours.seconds / peer.seconds
    target = f"at most {most:.3g}" + (f", under {megabytes:,.0f} MB" if megabytes < inf else "")
    return Row(work, str(ours), peer_name, str(peer), ratio, target, ratio <= most and ours.megabytes < megabytes)


class Stopwatch:
    """Runs commands in a scratch folder, and measures each peer once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def measure(
        self,
        command: Sequence[Argument],
        status: int,
        shows: str,
        repeats: int = 1,
        environment: Mapping[str, str] = ENVIRONMENT,
    ) -> Cost:
        """The median times and the peak memory."""
        costs = [self._once(command, status, shows, environment) for _ in range(repeats)]
        seconds = statistics.median(cost.seconds for cost in costs)
        cpu_seconds = statistics.median(cost.cpu_seconds for cost in costs)
        return Cost(seconds, cpu_seconds, max(cost.megabytes for cost in costs), costs[0].output)

    def _once(self, command: Sequence[Argument], status: int, shows: str, environment: Mapping[str, str]) -> Cost:
        with tempfile.TemporaryFile("w+") as output:
            started = time.perf_counter()
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=environment,
                stdout=output,
                stderr=subprocess.STDOUT,
                preexec_fn=lambda: os.sched_setaffinity(0, {max(os.sched_getaffinity(0))}),
            )
            _, ending, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(ending)
            output.seek(0)
            text = output.read(2**20)  # a child's peak memory starts at its parent's, so this process stays small
        if process.returncode != status or shows not in text or "too small" in text:
            sys.exit(f"{shlex.join(map(str, command))} gave exit {process.returncode}:\n{text[-2000:]}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, text)

    def ours(self, arguments: str, *paths: Path, status: int, shows: str, repeats: int = 1) -> Cost:
        return self.measure([sys.executable, "-m", "stallproof", *arguments.split(), *paths], status, shows, repeats)

    def first_release(self, arguments: str, *paths: Path, status: int, shows: str, repeats: int = 1) -> Cost:
        command = [sys.executable, "-m", "stallproof", *arguments.split(), *paths]
        return self.measure(command, status, shows, repeats, {**ENVIRONMENT, "PYTHONPATH": str(self._first_source)})

    @cached_property
    def _first_source(self) -> Path:
        archive, tree = self.folder / "first.tar", self.folder / "first"
        subprocess.run(["git", "archive", "--output", archive, FIRST_RELEASE], cwd=ROOT, check=True)
        tree.mkdir()
        subprocess.run(["tar", "-xf", archive, "-C", tree], check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", "-x", "tests", tree], check=True)
        return tree / "src"

    @cached_property
    def one_model(self) -> Cost:
        return self.ours("check", ROOT / "examples" / "consumer-drift", status=1, shows="consumer-drift", repeats=9)

    def spin(self, model: str, depth: str = "", repeats: int = 1) -> Cost:
        """From source to verdict."""
        if not (shutil.which("spin") and shutil.which("cc")):
            sys.exit("The peer is SPIN, which needs a C compiler. On Debian: apt-get install spin gcc")
        shutil.copy(HERE / model, self.folder)
        steps = f"spin -DN=12 -DCREDIT_MERGES=1 -a {model} && cc -O2 -DSAFETY -o pan pan.c && ./pan {depth}"
        return self.measure(["sh", "-c", steps], 0, "errors: 0", repeats)
