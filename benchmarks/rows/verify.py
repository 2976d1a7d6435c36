"""`verify` and its explorer, beside SPIN and the first release."""

import json
import re
from collections.abc import Iterator

from benchmarks.measuring import FIRST_RELEASE, Cost, Row, Stopwatch, time_row

CONSUMERS = "verify --patch all --property consumer-count --engine explorer --instances 12 --format json --subject"
SPIN = "SPIN, `consumers.pml`"


def rows(watch: Stopwatch) -> Iterator[Row]:
    consumers, counted = watch.spin("consumers.pml", "-m7000000"), watch.spin("counted.pml", repeats=3)
    protocol = watch.ours(f"{CONSUMERS} protocol", status=0, shows="exhausted", repeats=5)
    yield time_row("Consumer protocol, 12 instances", protocol, SPIN, consumers, 0.01)
    yield time_row("The same", protocol, "SPIN, `counted.pml`", counted, 2)
    implementation = watch.ours(f"{CONSUMERS} implementation", status=0, shows="exhausted")
    yield time_row("Implementation, 12 instances", implementation, SPIN, consumers, 1, 1_000)

    first = watch.first_release(f"{CONSUMERS} implementation", status=0, shows="exhausted")
    ours = sum(result["states"] for result in json.loads(implementation.output)["results"]) / implementation.cpu_seconds
    for name, peer, least in (
        (FIRST_RELEASE, _states_a_second(first, r"([0-9,]+) states"), 4),
        (SPIN, _states_a_second(consumers, r"([0-9]+) states, stored"), 0),
    ):
        target = f"at least {least}" if least else ""
        yield Row(
            "The same, in states a CPU second",
            f"{ours:,.0f}",
            name,
            f"{peer:,.0f}",
            ours / peer,
            target,
            ours >= least * peer,
        )
    yield time_row("`verify`, no flags", watch.ours("verify", status=0, shows="proved"), SPIN, consumers, 1)


def _states_a_second(cost: Cost, count: str) -> float:
    """Neither peer gives its states as a field."""
    return sum(int(number.replace(",", "")) for number in re.findall(count, cost.output)) / cost.cpu_seconds
