"""When generated series are scraped, and when a query is asked about them. All in milliseconds."""

import math
from dataclasses import dataclass
from itertools import combinations

from stallproof.checks.queries.promql.functions import DIFFERENCES
from stallproof.checks.queries.promql.syntax import (
    Expr,
    FunctionCall,
    Selector,
    Subquery,
    UnsupportedError,
    children,
    selectors,
    walk,
)
from stallproof.spec.inputs.monitoring import EXPORTED, PENDING

USUAL_SCRAPES_A_WINDOW = 4
_MAX_SCRAPES_A_WINDOW = 240
_MAX_SCRAPES = 500_000


def windows_of(expr: Expr) -> list[int]:
    """The spans over which a query takes the counters' change, shortest first."""
    counters = [s for s in selectors(expr) if s.name != PENDING and any(map(s.reads, EXPORTED))]
    spans = {selector.window for selector in counters if selector.window}
    for node in walk(expr):
        if isinstance(node, FunctionCall) and node.function in DIFFERENCES and isinstance(node.args[0], Subquery):
            spans.add(node.args[0].window)
    offsets = {selector.offset for selector in counters if not selector.window}
    return sorted(spans | {abs(a - b) for a, b in combinations(offsets, 2)})


def starved_subquery(expr: Expr) -> Subquery | None:
    """One whose change is taken, though its window may hold only one of its steps."""
    spans = (node.args[0] for node in walk(expr) if isinstance(node, FunctionCall) and node.function in DIFFERENCES)
    return next((span for span in spans if isinstance(span, Subquery) and span.window < 2 * span.step), None)


def _reach(expr: Expr) -> int:
    own = (expr.window or 0) + expr.offset if isinstance(expr, Selector | Subquery) else 0
    return own + max(map(_reach, children(expr)), default=0)


def _lag(expr: Expr) -> int:
    own = expr.offset if isinstance(expr, Selector | Subquery) else 0
    return own + min((_lag(child) for child in children(expr) if selectors(child)), default=0)


@dataclass(frozen=True)
class Timing:
    scrape: int
    window: int
    last: int  # the index of the last scrape; this and the two below count scrapes
    newest_read: int  # the last one that the query sees
    long_ago: int  # one that is older than anything the query sees

    @classmethod
    def of(cls, expr: Expr, scrape: int) -> "Timing":
        window = min(windows_of(expr), default=USUAL_SCRAPES_A_WINDOW * scrape)
        steps = [node.step for node in walk(expr) if isinstance(node, Subquery)]
        if not steps:
            scrape *= math.ceil(window / scrape / _MAX_SCRAPES_A_WINDOW)
        reach = math.ceil(max(_reach(expr), window) / scrape) + 1
        # Correct queries misread young counters. And the last scrape must fall on a step of every subquery.
        aligned = math.lcm(scrape, *steps) // scrape
        last = math.ceil(6 * reach / aligned) * aligned
        if last > _MAX_SCRAPES:
            raise UnsupportedError(f"it needs over {_MAX_SCRAPES:,} scrapes of history")
        return cls(scrape, window, last, last - math.ceil(_lag(expr) / scrape), last - 2 * reach)

    @property
    def asked_at(self) -> int:
        """Just before the next scrape, when a window holds the fewest samples.

        No sample lies on a window's edge then, which is where Prometheus 2 and 3 differ.
        """
        return (self.last + 1) * self.scrape - min(500, self.scrape // 2)
