"""What a forecast is given: the traffic, how long executions take, and the latency that is asked for."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

from stallproof.spec.errors import InputError

# Each number's least and greatest value. It is whole where its least is.
LOAD_LIMITS: Mapping[str, tuple[float, int]] = {
    "rate": (0.001, 10_000_000),
    "concurrency": (1, 10_000),
    "sequence_length": (1, 10_000),
    "shapes": (1, 1_000_000),
    "p99_ms": (0.001, 86_400_000),
}


@dataclass(frozen=True)
class Load:
    """Steady traffic of one item a request. It has either a rate or a concurrency."""

    rate: float | None = None  # requests a second, at random moments, whether or not earlier ones are answered
    concurrency: int | None = None  # clients that each wait for an answer before they send again
    sequence_length: int | None = None  # a sequence's requests, each sent when the last is answered
    shapes: int = 1  # how many shapes a variable-size input takes, each as often as the others


def check_load(load: Load, p99_ms: float | None, spelt: Callable[[str], str]) -> None:
    """`spelt` gives a name as the user writes it: as a flag, or as a key."""
    if (load.rate is None) == (load.concurrency is None):
        raise InputError(
            f"give one load: {spelt('rate')}, the requests a second, or {spelt('concurrency')}, the clients that each "
            "wait for their answer"
        )
    for name, value in {**asdict(load), "p99_ms": p99_ms}.items():
        least, most = LOAD_LIMITS[name]
        kind, kinds = ("a whole number", int) if isinstance(least, int) else ("a number", int | float)
        if value is not None and not (isinstance(value, kinds) and least <= value <= most):
            raise InputError(f"{spelt(name)} is {value!r}: give {kind} from {least:,} to {most:,}")


class MeasuredTime(NamedTuple):
    batch_size: int
    ms: float
    executions: int = 1  # how many the mean was taken over


@dataclass(frozen=True)
class RunTimes:
    """How long one model's execution takes, by the size of its batch.

    Between two measured sizes the time lies on the straight line that joins them. Beyond them it goes on at the slope
    of the line that best fits all the measurements. One measurement has no slope, so the worst is assumed: a larger
    batch takes longer in proportion, and a smaller one is no quicker.
    """

    measured: tuple[MeasuredTime, ...]  # the smallest batch first

    def ms(self, batch_size: int) -> float:
        smallest, largest = self.measured[0], self.measured[-1]
        if batch_size >= largest.batch_size:
            slope = self._slope if len(self.measured) > 1 else largest.ms / largest.batch_size
            return largest.ms + slope * (batch_size - largest.batch_size)
        if batch_size <= smallest.batch_size:
            in_proportion = smallest.ms * batch_size / smallest.batch_size
            return max(in_proportion, smallest.ms - self._slope * (smallest.batch_size - batch_size))
        index = bisect_left(self.measured, batch_size, key=lambda each: each.batch_size)
        below, above = self.measured[index - 1 : index + 1]
        share = (batch_size - below.batch_size) / (above.batch_size - below.batch_size)
        return below.ms + share * (above.ms - below.ms)

    def covers(self, batch_size: int) -> bool:
        return self.measured[0].batch_size <= batch_size <= self.measured[-1].batch_size

    @cached_property
    def _slope(self) -> float:
        """By least squares, with each size weighted by its executions, so that one slow outlier counts for little."""
        executions = sum(each.executions for each in self.measured)
        mean_size = sum(each.batch_size * each.executions for each in self.measured) / executions
        spread = sum(each.executions * (each.batch_size - mean_size) ** 2 for each in self.measured)
        together = sum(each.executions * (each.batch_size - mean_size) * each.ms for each in self.measured)
        return max(0.0, together / spread) if spread else 0.0


@dataclass(frozen=True)
class ExecutionTimes:
    """The run times of some models."""

    given: Mapping[str, RunTimes]  # each leaves out the time that its model waits for calls
    measured: Mapping[str, RunTimes]  # from a server's statistics, which include that time
    answer_ms: Mapping[str, float]  # from the same statistics: a model's mean time from arrival to answer
    source: str = ""  # where the statistics are from


@dataclass(frozen=True)
class Objective:
    """One `[[objective]]` of the settings: under this load, 99 requests in 100 are answered within `p99_ms`."""

    model: str
    load: Load
    p99_ms: float
    times: ExecutionTimes
    file: str
    line: int | None = None
