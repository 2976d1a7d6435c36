"""Generated traffic, and the series that Triton would export for it."""

from dataclasses import dataclass, replace
from functools import partial

from stallproof.checks.queries.trials.timing import Timing
from stallproof.spec.inputs.monitoring import (
    EXECUTIONS,
    FAILURES,
    ITEMS,
    PENDING,
    QUEUE_TIME,
    REQUEST_TIME,
    SUCCESSES,
    SUMMARY_TWINS,
)

HEAVY = 10_000_000  # requests a scrape, at which no constant in a denominator shows
USUAL_WAIT_US = 1000


@dataclass(frozen=True)
class Stream:
    """The requests to one model on one pod. Counts and waits are multiples of those of the whole traffic."""

    pod: int = 0
    model: int = 0
    count: int = 1
    wait: float = 1
    labels: tuple[tuple[str, str], ...] = ()  # in place of those that the query would choose
    counted: bool = True  # whether its waits belong in the true mean
    note: str = ""
    earlier_wait: float = 1  # long ago, as a multiple of its wait now
    restarts: bool = False  # just before the newest scrape
    surge: int = 1  # multiplies the requests since the scrape before that
    items: int = 1  # a request
    batch: int = 1  # requests an execution
    failures: int = 0  # a success
    compute_us: float = 2000
    pending: int = 3


BUSY = Stream()
SLOWED = Stream(earlier_wait=0.1, note="once waited a tenth of this")


@dataclass(frozen=True)
class Traffic:
    streams: tuple[Stream, ...] = (BUSY,)
    count: int = HEAVY  # requests that complete together...
    period: int = 1  # ...once in this many scrapes
    wait_us: float = USUAL_WAIT_US
    uneven: bool = False  # gives each further part of the query more requests

    def with_first(self, **changes: object) -> "Traffic":
        return replace(self, streams=(replace(self.streams[0], **changes), *self.streams[1:]))  # type: ignore[arg-type]


def beside_a_quiet(second: Stream, wait: float) -> Traffic:
    """A stream with three times the requests of `second`, whose wait is `wait` times the first one's."""
    return Traffic((Stream(count=3), replace(second, wait=wait)))


@dataclass(frozen=True)
class Source:
    """A stream in absolute figures, with its labels."""

    stream: Stream
    labels: dict[str, str]
    count: int
    period: int
    wait_us: float

    def requests_in_window(self, timing: Timing) -> int:
        return self.count * (max(1, timing.window // timing.scrape // self.period) + self.stream.surge - 1)

    def sampler(self, metric: str, timing: Timing) -> "partial[float]":
        return partial(self._sample, SUMMARY_TWINS.get(metric, metric), timing)

    def _sample(self, metric: str, timing: Timing, scrape: int) -> float:
        stream = self.stream
        rounds, old_rounds = scrape // self.period, min(scrape, timing.long_ago) // self.period
        if scrape >= timing.newest_read:
            rounds += stream.surge - 1
            if stream.restarts:
                rounds, old_rounds = 1 + (scrape - timing.newest_read) // self.period, 0
        requests = self.count * rounds
        waited = self.count * self.wait_us * (rounds + old_rounds * (stream.earlier_wait - 1))
        values = {
            SUCCESSES: requests,
            QUEUE_TIME: waited,
            ITEMS: requests * stream.items,
            EXECUTIONS: requests // stream.batch,
            FAILURES: requests * stream.failures,
            REQUEST_TIME: waited + 3 * requests * stream.compute_us,
            PENDING: stream.pending if self.count else 0,
        }
        return float(values.get(metric, requests * stream.compute_us))
