"""The wait-for graph of a deadlock, in the order in which a reader follows it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from stallproof.reports.document.words import counted
from stallproof.spec.results.run import Wait

MOST_WAITS = 8


@dataclass(frozen=True)
class WaitGraph:
    cycle: tuple[Wait, ...]
    others: tuple[Wait, ...]

    @property
    def title(self) -> str:
        if not self.cycle:
            return "Who waits for whom"
        names = [wait.waiter for wait in self.cycle]
        if len(names) > MOST_WAITS:
            names = [*names[: MOST_WAITS - 1], f"({len(names) - MOST_WAITS + 1} more)"]
        return f"Wait-for cycle: {' -> '.join([*names, names[0]])}"

    def lines(self) -> list[str]:
        waits = (*self.cycle, *self.others)[: max(min(len(self.cycle), MOST_WAITS), MOST_WAITS // 2)]
        left_out = len(self.cycle) + len(self.others) - len(waits)
        return [*map(wait_text, waits), *([f"and {counted(left_out, 'more wait')}"] if left_out else [])]


def wait_text(wait: Wait) -> str:
    return f"{wait.waiter} -> {wait.holder}: {wait.reason}"


def wait_graph(waits: Sequence[Wait]) -> WaitGraph:
    cycle = _first_cycle(waits)
    on_cycle = set(cycle)
    return WaitGraph(cycle, tuple(wait for wait in waits if wait not in on_cycle))


def _first_cycle(waits: Sequence[Wait]) -> tuple[Wait, ...]:
    """Depth-first search. Importing networkx for it would take longer than a whole `check`."""
    untried: dict[str, list[Wait]] = defaultdict(list)
    for wait in reversed(waits):
        untried[wait.waiter].append(wait)
    for start in (wait.waiter for wait in waits):
        path: list[Wait] = []
        depth_of = {start: 0}
        while untried[node := path[-1].holder if path else start] or path:
            if not untried[node]:
                del depth_of[path.pop().holder]
                continue
            path.append(untried[node].pop())
            if path[-1].holder in depth_of:
                return tuple(path[depth_of[path[-1].holder] :])
            depth_of[path[-1].holder] = len(path)
    return ()
