"""The small systems on which the implementation is explored. Each file defines `BENCHES`, and is found by listing."""

from dataclasses import replace

from stallproof.checks.engines.explorer.benches._bench import (
    DEFAULT_INSTANCES,
    DELAY_US,
    TIMEOUT_US,
    Bench,
    BenchFamily,
    Reduction,
)
from stallproof.checks.engines.explorer.benches.batchers import bound_payloads, consumers, wakeups
from stallproof.checks.engines.explorer.benches.limiters import head_of_line, limited, starvation, unequal_needs
from stallproof.spec.catalogue.listing import defined_in

__all__ = [
    "DELAY_US",
    "TIMEOUT_US",
    "Bench",
    "BenchFamily",
    "Reduction",
    "all_benches",
    "bound_payloads",
    "consumers",
    "head_of_line",
    "limited",
    "starvation",
    "unequal_needs",
    "wakeups",
]


def all_benches(instances: int | None = None, requests: int | None = None) -> list[Bench]:
    """`requests` is the bound of each bench that counts them."""
    families = defined_in(__name__, "BENCHES", BenchFamily)
    benches = [bench for family in families for bench in family.benches(instances or DEFAULT_INSTANCES)]
    return [with_requests(bench, requests) if requests and bench.requests else bench for bench in benches]


def with_requests(bench: Bench, requests: int) -> Bench:
    return replace(bench, requests=min(requests, len(bench.sends)) if bench.in_order else requests)
