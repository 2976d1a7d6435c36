"""`simulate` on many requests, and on many instances."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.measuring import FIRST_RELEASE, Cost, Row, Stopwatch, time_row
from benchmarks.workloads import write_busy_instances, write_traffic


def rows(watch: Stopwatch) -> Iterator[Row]:
    def simulate(file: Path, repeats: int) -> Cost:
        return watch.ours("simulate --patch all", file, status=0, shows="No property is violated", repeats=repeats)

    with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts at its parent's
        few, many = (apart.submit(write_traffic, watch.folder / f"{n}.json", n).result() for n in (10_000, 100_000))
    yield time_row("`simulate`, 100,000 requests", simulate(many, 1), "10,000 requests", simulate(few, 3), 12)

    as_json = "simulate --patch all --format json"
    ours, first = (run(as_json, many, status=0, shows='"observed"') for run in (watch.ours, watch.first_release))
    yield time_row("The same, as JSON", ours, FIRST_RELEASE, first, 1 / 3)

    small, large = (simulate(write_busy_instances(watch.folder / f"{n}.json", n), 3) for n in (1_024, 4_096))
    yield time_row("`simulate`, 4,096 instances", large, "1,024 instances", small, 6)
